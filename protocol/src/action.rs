//! What can be done to a rank, in terms that every engine shares.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::View;
use crate::ranks::ThreadSet;
use crate::variable::{Inspection, may_act};
use crate::waits::Survey;

pub type BreakpointId = u32;

/// Longer expressions and conditions are refused.
pub const MAX_EXPRESSION: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Resume(Motion),
    Pause,
    /// Gives up a slow query, such as a function call that does not return.
    Abandon,
    Ask(Query),
    AddBreakpoint(BreakpointId, Breakpoint),
    ChangeBreakpoint(BreakpointId, BreakpointChange),
    /// Answered by `Answer::Bindings`.
    ListBreakpoints,
    Set(Setting),
    /// Also for a rank that runs.
    Observe(Observation),
    Detach,
    Kill,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Observation {
    /// It is shared, since it grows with the job and goes to every rank.
    Survey(Arc<Survey>),
    Communicators,
    Collect(bool),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Motion {
    Continue,
    Next,
    Step,
    NextInstruction,
    StepInstruction,
    Finish,
    /// To the location or, without one, to a later line; in any case no further than the frame's end.
    Until(Option<Location>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Location {
    /// Without a file, in that of the selected frame.
    Line {
        file: Option<String>,
        line: u32,
    },
    Function {
        file: Option<String>,
        name: String,
    },
    /// An expression.
    Address(String),
    /// Where the selected frame is.
    Here,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Query {
    /// `format` is one of gdb's letters, such as `x`.
    Evaluate {
        expression: String,
        format: Option<char>,
    },
    /// The elements of an array or container from this position, counted from 0.
    Page {
        expression: String,
        format: Option<char>,
        first: u64,
    },
    TypeOf {
        expression: String,
        expand: bool,
    },
    /// Of an array, a slice of one, or `*pointer@length`.
    Summary {
        expression: String,
        view: View,
    },
    Variables(Scope),
    Registers(Vec<String>),
    Memory {
        address: String,
        length: u32,
    },
    /// From an address or, without one, from where the selected frame is.
    Instructions {
        address: Option<String>,
        count: u32,
    },
    /// The innermost `depth` frames of the selected thread, or of all.
    Stack {
        depth: u32,
        all_threads: bool,
    },
    /// The innermost `depth` frames of the selected thread, each with its variables.
    FullStack {
        depth: u32,
    },
    /// What `printf` would print. `format` is the text between the quotes.
    Format {
        format: String,
        arguments: Vec<String>,
    },
    Libraries,
    /// The paths of the source files, one a line.
    SourceFiles,
    Threads,
    /// With one of its SIMD lanes, for a thread of an Intel GPU.
    SelectThread(u32, Option<u32>),
    SelectLane(u32),
    /// Coordinates such as `block 1 thread (5,0,0)`. Without any, the CUDA thread that is selected.
    SelectCudaThread(String),
    /// A page of `info cuda NAME`, from this row on. `filter` holds coordinates.
    CudaTable {
        name: String,
        filter: String,
        first: u64,
    },
    SelectFrame(FrameChoice),
    /// The source line that a location stands for.
    Resolve(Location),
    Inspect(Inspection),
    /// Where each of the innermost `depth` frames is.
    Addresses {
        depth: u32,
    },
    /// As `Stack`, but with the outermost frames too. One frame stands for those between.
    StackEnds {
        depth: u32,
    },
    /// The rank's resident memory, to two digits.
    Footprint,
    /// As `Variables`, but for a report: see `Veil`.
    VeiledVariables(Scope),
    /// Asks elsewhere than in the selected frame, which stays selected.
    At(Scene, Box<Query>),
}

/// A frame that means the same on ranks whose library calls differ in depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scene {
    /// By default, the selected one.
    pub thread: Option<u32>,
    /// Counted from the thread's home frame, towards its callers.
    pub frame: i32,
}

impl Query {
    pub fn at(self, scene: Scene) -> Self {
        Self::At(scene, self.into())
    }

    /// Without its scene.
    pub fn bare(&self) -> &Self {
        if let Self::At(_, query) = self { query.bare() } else { self }
    }

    /// Whether it might change a value in the program.
    pub fn may_act(&self) -> bool {
        match self.bare() {
            Self::Evaluate { expression, .. }
            | Self::Memory { address: expression, .. }
            | Self::Summary { expression, .. }
            | Self::Inspect(Inspection::Expression(expression)) => may_act(expression),
            Self::Format { arguments, .. } => arguments.iter().any(|argument| may_act(argument)),
            Self::Inspect(Inspection::Assign { .. }) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Locals,
    Arguments,
    /// Variables of the program outside any function, whose names contain this.
    Globals(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameChoice {
    Level(u32),
    /// Positive numbers lead to callers.
    Relative(i32),
    /// As in a `Scene`.
    FromHome(i32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breakpoint {
    pub trigger: Trigger,
    pub condition: Option<String>,
    /// Stops when a rank has had this many hits, or more. A hit counts if the condition holds.
    pub hits: u32,
    pub threads: Option<ThreadSet>,
    pub temporary: bool,
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    Code(Location),
    /// Prints as `printf` does, and goes on. `format` is the text between the quotes; `%V` in it takes any value.
    Log {
        location: Location,
        format: String,
        arguments: Vec<String>,
    },
    Data {
        expression: String,
        access: Access,
        /// Watches the memory that the expression means now, whichever frame it was found from.
        pinned: bool,
    },
    /// Where a C++ exception is thrown.
    Throw,
    /// At an instruction that has one of these results.
    Arithmetic(Vec<Mishap>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mishap {
    Nan,
    DivisionByZero,
    Overflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Write,
    Read,
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BreakpointChange {
    Enable(bool),
    Condition(Option<String>),
    Hits(u32),
    /// Passes over this many further hits.
    Ignore(u32),
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setting {
    Signal(SignalRule),
    /// One of cuda-gdb's own, such as `break_on_launch`.
    Cuda {
        name: String,
        value: String,
    },
}

/// What is `None` stays as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalRule {
    /// A name such as `SIGUSR1`, or `all`.
    pub signal: String,
    pub stop: Option<bool>,
    pub pass: Option<bool>,
}
