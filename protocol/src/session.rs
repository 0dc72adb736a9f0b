//! Between a client and the session that lives in the job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::action::{Breakpoint, BreakpointChange, BreakpointId, Motion, Query, Setting};
use crate::answer::Answer;
use crate::comms::{CommsRequest, Communicator, Timeline};
use crate::job::{Mode, Need, Options, Provisions};
use crate::packed::{self, Packed};
use crate::state::{SourceCopy, State};
use crate::tunnel::Parcel;
use crate::waits::Verdict;
use crate::{Groups, Rank, RankSet};

pub type RequestId = u64;
pub type WatchId = u32;

#[derive(Debug, Serialize, Deserialize)]
pub enum ToSession {
    /// Starts the job if it waits, and makes this link a client of it.
    Accept(Acceptance),
    Decline,
    /// Before `Accept`: from here on, the link carries the tether of this name, and that the messages.
    Tether {
        name: String,
        is_new: bool,
    },
    /// Before `Accept`: another command, or another number of ranks. Answered by `Revised`.
    Revise {
        command: Option<Vec<String>>,
        ranks: Option<u32>,
    },
    Request(Request),
    /// Stops waiting for ranks: the request is answered with what there is.
    Cancel(RequestId),
    /// Output up to this number has been shown, so more may be sent.
    Seen(u64),
    /// From now on, each report also answers these.
    Foresee(Vec<Query>),
    Provide(Provisions),
    Tunnel(Parcel),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Acceptance {
    /// What the user has settled on at the desktop, in place of all other options.
    pub choices: Option<Options>,
    /// The profile's options. Those of the job's own command line come first.
    pub defaults: Options,
    /// The profile's set-up lines. They prepare the debugger's environment, not the program's.
    pub setup: Vec<String>,
    pub mode: Mode,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub ranks: RankSet,
    pub command: Command,
    /// How long to wait for further ranks to stop, once one has.
    pub settle: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Resume {
        motion: Motion,
        count: u32,
        background: bool,
    },
    Pause,
    Wait,
    Ranks,
    /// Of the whole job, by so many looks at it.
    Why {
        samples: u32,
        with_stacks: bool,
    },
    Comms(CommsRequest),
    Ask(Query),
    /// A file that is named as in the debug information. Its content comes only if `whole` is set.
    Source {
        file: String,
        whole: bool,
    },
    AddBreakpoint(Breakpoint),
    /// An empty list means all of them.
    ChangeBreakpoints(Vec<BreakpointId>, BreakpointChange),
    ListBreakpoints,
    /// Adds an expression to those shown at every stop. Without one, shows them now.
    AddWatch(Option<Query>),
    /// An empty list means all of them.
    RemoveWatches(Vec<WatchId>),
    Set(Setting),
    Restart,
    Detach,
    Kill,
    /// Ends a launched job, lets an attached one go, and ends the session.
    Quit,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromSession {
    /// The command and its number of ranks; or why it stays as it was.
    Revised(Result<(String, Option<u32>), String>),
    Starting {
        ready: u32,
        size: Option<u32>,
    },
    /// Reports every rank, once all are there. `rejoined` is false for the client that started the job.
    Ready {
        attached: bool,
        rejoined: bool,
        report: Report,
    },
    Reply(RequestId, Reply),
    /// The answers so far, while some ranks are slow. The reply repeats them.
    Partial(RequestId, #[serde(with = "packed")] Groups<Answer>),
    /// Ranks stopped or ended while no request of this client waited for them.
    Changed(Report),
    /// Numbered, so that a client that rejoins gets what it missed.
    Output(u64, Output),
    /// So many bytes of output were left out, because no client took them in time.
    Dropped(u64),
    Notice(String),
    /// On ranks that have waited for long.
    Verdict(Verdict),
    TimelineChanged,
    /// Until the scheduler ends the job. It is repeated more often as that nears.
    TimeLeft(Duration),
    /// To the client that watches an unattended job: whether a user has joined it.
    Attended(bool),
    /// Answered by `Provide`.
    Needs(Need),
    /// A rank's TPC simulator waits for a debugger. `index` is the rank's position among those that have one.
    Simulator {
        rank: Rank,
        index: u32,
    },
    Tunnel(Parcel),
    /// The session is over.
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done(String),
    Failed(String),
    /// Those of ranks differ in few words.
    Answers(#[serde(with = "packed")] Groups<Answer>),
    Report(Report),
    Watches(#[serde(with = "packed")] Vec<WatchValues>),
    /// With their hosts.
    Ranks(Groups<(String, State)>),
    Source(SourceCopy, #[serde(with = "packed")] Vec<u8>),
    Verdict(Verdict),
    /// Each with the ranks that have it, and the answers of ranks that cannot tell.
    Communicators(Groups<Communicator>, Groups<Answer>),
    Timeline(Timeline),
    Breakpoint(BreakpointRow, Groups<Answer>),
    Breakpoints(Vec<BreakpointRow>, Groups<Answer>),
}

/// All that a front end shows at a stop, so that a step costs one round trip.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub states: Groups<State>,
    /// Why some ranks did not move, where others did.
    pub refusals: Groups<Answer>,
    pub watches: Vec<WatchValues>,
    /// Ranks at a fault that this client has not been told of before.
    pub faults: RankSet,
    /// The launcher's status, once the whole job has ended.
    pub status: Option<i32>,
    /// The answers of the ranks that have stopped to what the client foresees.
    pub foreseen: Option<Packed<Foreseen>>,
}

pub type Foreseen = Vec<(Query, Groups<Answer>)>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchValues {
    pub id: WatchId,
    pub expression: String,
    pub values: Groups<Answer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BreakpointRow {
    pub id: BreakpointId,
    pub ranks: RankSet,
    pub breakpoint: Breakpoint,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub origin: Origin,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Stdout(Rank),
    Stderr(Rank),
    LogPoint(Rank),
    Launcher,
}

impl Origin {
    /// The rank, and the stream's name.
    pub fn parts(self) -> (Option<Rank>, &'static str) {
        match self {
            Self::Stdout(rank) => (Some(rank), "stdout"),
            Self::Stderr(rank) => (Some(rank), "stderr"),
            Self::LogPoint(rank) => (Some(rank), "log"),
            Self::Launcher => (None, "launcher"),
        }
    }
}
