//! What a rank answers. Equal answers merge, so none holds what differs for no reason,
//! such as process ids.

use serde::{Deserialize, Serialize};

use crate::action::BreakpointId;
use crate::array::Summary;
use crate::comms::Communicator;
use crate::ranks::ThreadSet;
use crate::state::{Frame, Place};
use crate::variable::Variable;
use crate::waits::Sample;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Failed(String),
    /// The rank is in no state to answer: it runs, or has ended.
    Unavailable(String),
    Text(String),
    /// A value. If it is cut short, `more` is the position at which the next page starts.
    Value {
        text: String,
        more: Option<u64>,
    },
    /// Names and values.
    Variables(Vec<(String, String)>),
    Memory {
        address: u64,
        bytes: Vec<u8>,
    },
    Instructions(Vec<Instruction>),
    Stack(Stack),
    Stacks(Vec<(ThreadSet, Stack)>),
    FullStack(Stack, Vec<Vec<(String, String)>>),
    Threads {
        selected: u32,
        threads: Vec<(ThreadSet, Thread)>,
    },
    Place {
        place: Box<Place>,
        address: u64,
    },
    Bindings(Vec<Binding>),
    Table(Table),
    /// `more` if further parts follow these.
    Tree {
        variables: Vec<Variable>,
        more: bool,
    },
    Addresses(Vec<u64>),
    Mebibytes(u64),
    Summary(Box<Summary>),
    Sample(Box<Sample>),
    Communicators(Vec<Communicator>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The position of the first of these rows among all, and the number of all.
    pub first: u64,
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Whether there are more callers than were asked for.
    pub truncated: bool,
    /// The level of the frame that a stop is reported in: the user's, below any library calls.
    pub home: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread {
    pub name: String,
    /// `None` while it runs.
    pub frame: Option<Frame>,
    /// The active lanes, for a thread of a GPU.
    pub gpu: Option<ThreadSet>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Instruction {
    pub address: u64,
    /// Such as `main+4`.
    pub symbol: Option<String>,
    pub text: String,
    pub current: bool,
}

/// A breakpoint as one rank has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binding {
    pub id: BreakpointId,
    /// Empty for a watchpoint, and while it is pending.
    pub locations: Vec<Frame>,
    pub hits: u32,
}
