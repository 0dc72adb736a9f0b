//! Between the session and the agent of a node.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::answer::Answer;
use crate::comms::Step;
use crate::job::{Attach, Mode, Need, Options, Provisions};
use crate::session::{Output, RequestId};
use crate::state::State;
use crate::tunnel::Parcel;
use crate::waits::Books;
use crate::{Groups, Rank, RankSet};

/// An agent stops reading its ranks' output while this many bytes of it are unacknowledged.
/// That bounds how long a stop can queue behind output.
pub const OUTPUT_WINDOW: u64 = 256 << 10;

/// No process takes states and answers from more agents than this. Further ones form a tree.
pub const FAN_OUT: usize = 64;

/// The first message of whoever dials a session.
#[derive(Debug, Serialize, Deserialize)]
pub enum Caller {
    /// `run` counts restarts, so that a late agent of an earlier run is told apart.
    Agent { run: u32, host: String },
    /// Gets an `Offer`, and may then pass a client through.
    Relay,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    /// The first message.
    Setup(NodeSetup),
    Act(RequestId, RankSet, Action),
    /// Acknowledges so many bytes of output.
    Credit(u64),
    Provide(Provisions),
    Tunnel(Parcel),
    Tree(ToBranch),
    /// The job is about to be killed: halts the ranks, and restores the node while the agent still can.
    Vacate,
    /// Kills the ranks or lets them go. The agent then closes the link.
    End {
        kill: bool,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeSetup {
    pub options: Options,
    pub provisions: Provisions,
    /// What the profile's set-up lines changed.
    pub debugger_variables: Vec<(OsString, OsString)>,
    pub attach: Option<Attach>,
    pub mode: Mode,
    /// Of the run, when the agent joined.
    pub age: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromAgent {
    /// A launched rank, and the size of the job if the launcher tells it.
    Arrived {
        rank: Rank,
        size: Option<u32>,
    },
    /// All of this node's ranks in a job to attach to.
    Found(RankSet),
    /// Sent before the answers that follow from them.
    States(Groups<State>),
    Answers(RequestId, Groups<Answer>),
    /// All states, of which the session may know some.
    Retold(Groups<State>),
    Output(Output),
    /// Something to tell the user about these ranks or, if there are none, about the node.
    Remark(RankSet, String),
    Needs(Need),
    Log(String),
    /// At every `HEARTBEAT`.
    Alive,
    /// Some thread has waited for the deadlock timeout, or has ended while another had.
    Stalled,
    /// To add to the timeline.
    Steps(Vec<(u64, Step)>),
    /// Of a rank that exits without `MPI_Finalize`.
    LastBooks(Rank, Books),
    /// Whether the node has a GPU switch that is yet to be restored.
    Switched(bool),
    /// The rank runs a TPC simulator, which waits for a debugger if this is true.
    Simulator(Rank, bool),
    Tunnel(Parcel),
    Tree(FromBranch),
    /// The job cannot start.
    Failed(String),
}

/// Every agent keeps its own link to the session. Only actions, states and answers take the tree.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToBranch {
    /// Asks for a door for its children.
    Open,
    /// The parent's invitation, and the ranks of this agent and of all below it.
    Join(String, RankSet),
    /// An action for this agent and those below it.
    Spread(RequestId, RankSet, Action),
    /// Answers `FromBranch::Mark`.
    Marked,
    /// Back to the direct links. Each agent tells its states again, and the session repeats what is unanswered.
    Dissolve,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromBranch {
    Opened(String),
    /// A child's first message to its parent: its ranks, with those below it.
    Child(RankSet),
    /// A parent has taken in a child.
    Joined,
    States(Groups<State>),
    Answers(RequestId, Groups<Answer>),
    /// Asks whether all that went by the direct link has arrived, so that a stop cannot overtake its output.
    Mark,
    Broken,
}
