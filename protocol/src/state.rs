//! Where a rank is, and why.

use serde::{Deserialize, Serialize};

use crate::action::{BreakpointId, Mishap};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    Running,
    Stopped(Box<Stop>),
    /// The status is unknown for a rank that had to be let go before its end.
    Exited(Option<i32>),
    /// By the signal of this name.
    Killed(String),
    Detached,
    /// dbg can no longer reach it, for this reason.
    Lost(String),
}

impl State {
    pub fn is_running(&self) -> bool {
        *self == State::Running
    }

    pub fn is_stopped(&self) -> bool {
        self.reason().is_some()
    }

    /// Whether dbg still has the rank.
    pub fn is_alive(&self) -> bool {
        self.is_running() || self.is_stopped()
    }

    pub fn is_fault(&self) -> bool {
        self.reason().is_some_and(Reason::is_fault)
    }

    pub fn reason(&self) -> Option<&Reason> {
        self.stop().map(|stop| &stop.reason)
    }

    pub fn stop(&self) -> Option<&Stop> {
        if let State::Stopped(stop) = self { Some(stop) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stop {
    pub reason: Reason,
    pub place: Place,
    /// The library call that the user's frame is in, where a stop was below that frame.
    pub inside: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    Start,
    Step,
    Paused,
    KernelLaunch,
    /// As a report or a core file tells it.
    Recorded(String),
    Returned(Option<String>),
    Breakpoint(BreakpointId),
    /// The instruction has not run yet.
    Arithmetic(BreakpointId, Mishap),
    /// A condition or a log point could not be evaluated.
    Failed(String),
    Watchpoint {
        id: BreakpointId,
        old: Option<String>,
        new: String,
    },
    WatchpointOutOfScope(BreakpointId),
    /// `fatal` if the program is at fault, as with SIGSEGV.
    Signal {
        name: String,
        meaning: String,
        fatal: bool,
    },
    /// A failed assertion, an uncaught exception, `MPI_Abort` or a sanitizer's report.
    Fault(String),
    /// Held at its exit, because the launcher may end the other ranks once this one is gone.
    Exiting {
        status: i32,
        finalized: bool,
    },
}

impl Reason {
    pub fn is_fault(&self) -> bool {
        match self {
            Reason::Signal { fatal, .. } => *fatal,
            Reason::Exiting { status, finalized } => *status != 0 || !finalized,
            Reason::Fault(_) | Reason::Arithmetic(..) => true,
            _ => false,
        }
    }
}

/// The selected frame of the selected thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// Counted from 1, the main thread. A CUDA thread has no number, and so 0.
    pub thread: u32,
    /// Where on a GPU, such as `block (1,0,0) thread (5,0,0)` or `lane 3`.
    pub gpu: Option<String>,
    /// `None` at a stop, so that ranks at one line merge whatever the depth of the calls below it.
    pub level: Option<u32>,
    pub frame: Frame,
    /// The source line or, for a frame without one, the instruction.
    pub text: Option<String>,
    /// When the frame's program or library was built, in seconds since 1970.
    pub built: Option<u64>,
    /// The source file where the job runs, if it is there.
    pub copy: Option<SourceCopy>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceCopy {
    pub sha256: [u8; 32],
    /// In seconds since 1970.
    pub modified: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub source: Option<SourceLine>,
    /// The file name of the library, if there is no source.
    pub library: Option<String>,
    /// Only where nothing else tells the place, or the user steps by instruction.
    pub address: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceLine {
    /// Absolute, if the debug information allows.
    pub path: String,
    pub line: u32,
    /// How many of its folders a front end shows, to tell it from another file of its name.
    #[serde(skip)]
    pub folders: usize,
}
