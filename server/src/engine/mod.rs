//! Engines control the ranks of one node. They never see the network, and all of them
//! give values and frames in the forms of `dbg_protocol`.

mod code;
pub mod gdb;

use dbg_protocol::action::Action;
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::State;
use dbg_protocol::{Rank, RankSet};
use futures_util::future::BoxFuture;

pub trait Engine {
    /// Takes over a process. Its first `Event::Changed` says that it is ready.
    fn adopt(&mut self, rank: Rank, pid: i32, origin: Origin);

    /// Each rank gives one `Event::Answered`, after the changes of state that the action makes at once.
    fn act(&mut self, id: RequestId, ranks: &RankSet, action: &Action);

    /// Kills the ranks, or else lets them go with no trap left in them.
    fn end(self: Box<Self>, kill: bool) -> BoxFuture<'static, ()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Stopped by SIGSTOP before its first instruction; to be run to its main program.
    Launched,
    /// Running; to be paused where it is.
    Attached,
}

pub enum Event {
    Changed(Rank, State),
    Answered(RequestId, Rank, Answer),
    /// A log point was hit.
    Logged(Rank, String),
    /// The rank could not be taken over.
    Failed(Rank, String),
}
