//! What ranks wait for, and the verdict on that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::answer::{Answer, Stack};
use crate::comms::CommId;
use crate::state::Frame;
use crate::{Groups, Rank, RankSet};

/// A look at a rank, which leaves it running or stopped as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    /// Otherwise a stack may end at the user's innermost frame.
    pub whole_stacks: bool,
    /// What an earlier look has shown to matter.
    pub questions: Option<Questions>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Questions {
    pub communicators: BTreeSet<CommId>,
    /// For each receiver, the senders and a bit for each bin.
    pub channels: BTreeMap<Rank, (RankSet, u64)>,
}

macro_rules! answers {
    ($($item:item)*) => { $(#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)] $item)* };
}

answers! {
    pub struct Sample {
        pub threads: Vec<ThreadSample>,
        /// `None` without the interposer, and before `MPI_Init`.
        pub books: Option<Books>,
    }

    pub struct ThreadSample {
        pub number: u32,
        pub tid: i32,
        pub stack: Stack,
        pub activity: Activity,
        /// How often it has gone to sleep.
        pub sleeps: u64,
        /// By this look, which adds to its sleeps.
        pub was_interrupted: bool,
        /// The library's function that the user's code is in, and the file that this works on.
        pub call: Option<String>,
        pub file: Option<String>,
        /// It runs no code of the user's.
        pub is_library: bool,
        /// But it may come to.
        pub may_call_back: bool,
        pub wait: Option<Wait>,
    }

    #[derive(Copy)]
    pub enum Activity {
        Running,
        Asleep,
        /// In a sleep that no signal ends.
        InKernel,
        /// By a debugger or a scheduler.
        Halted,
    }

    pub struct Wait {
        pub call: String,
        pub cause: Cause,
        /// Tells one wait of a thread from its next.
        pub stamp: Stamp,
        /// For how long it has been seen, while the rank ran.
        pub lasted: Duration,
    }

    #[derive(Copy)]
    pub enum Stamp {
        /// By the interposer.
        Counted(u64),
        /// It is the same wait only if the thread has not woken.
        Futex(u64),
    }

    pub enum Cause {
        AllOf(Vec<Operation>),
        AnyOf(Vec<Operation>),
        Finalize,
        Lock { name: Option<String>, holder: Holder },
        /// The end of this thread.
        Join(u32),
        /// Whatever another thread of the rank may do.
        Threads,
    }

    #[derive(Copy)]
    pub enum Holder {
        Thread(u32),
        Ended,
        Unknown,
    }

    pub struct Operation {
        pub call: String,
        pub communicator: CommId,
        pub communicator_name: String,
        pub need: Need,
    }

    /// Ranks are those of the world.
    pub enum Need {
        Unknown,
        /// `is_held` unless MPI may complete it before its receive.
        Send { to: Rank, tag: i32, is_held: bool },
        /// `from` is the peer or, for a wildcard, all that could be.
        Receive { from: RankSet, is_any: bool, tag: Option<i32>, is_probe: bool },
        /// It cannot end without those that are `needed`.
        Collective { turn: u32, root: Option<Rank>, members: RankSet, needed: RankSet },
    }

    /// What the interposer has counted. The lists hold only what was asked about.
    #[derive(Default)]
    pub struct Books {
        /// Of the world.
        pub size: u32,
        /// While one thread is in MPI, no other may call it.
        pub is_serial: bool,
        pub is_finalizing: bool,
        pub has_finalized: bool,
        /// Some call may have gone uncounted.
        pub is_incomplete: bool,
        /// Those of requests. `None` unless all are known.
        pub receives: Option<Vec<Operation>>,
        /// By peer and bin. The counts wrap.
        pub sent: Vec<(Rank, u8, u16)>,
        pub received: Vec<(Rank, u8, u16)>,
        pub turns: BTreeMap<CommId, Turns>,
    }

    /// A rank's collective calls on one communicator.
    pub struct Turns {
        pub begun: u32,
        /// With their roots, the latest first.
        pub recent: Vec<(String, Option<Rank>)>,
    }
}

impl ThreadSample {
    /// The user's innermost frame.
    pub fn place(&self) -> Option<&Frame> {
        self.stack.frames.get(self.stack.home as usize)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Only if one is proven.
    pub is_deadlock: bool,
    pub headline: String,
    pub rows: Vec<Row>,
    /// What is proven, and what is only likely.
    pub note: Option<String>,
    /// Only if they were asked for.
    pub stacks: Groups<Answer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub ranks: RankSet,
    pub text: String,
    pub place: Option<Frame>,
    /// Whether it is a cause, rather than held up by one.
    pub is_cause: bool,
    /// The rows that it waits for.
    pub awaits: BTreeSet<usize>,
}
