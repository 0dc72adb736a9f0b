//! Engines control the ranks of one node. They never see the network, and all of them
//! give values and frames in the forms of `dbg_protocol`.

mod code;
pub mod gdb;
mod outline;
mod shape;

use std::path::PathBuf;
use std::sync::Arc;

use dbg_protocol::action::Action;
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::State;
use dbg_protocol::{Rank, RankSet};
use futures_util::future::BoxFuture;

use crate::net::door::Invitation;

/// The member of gdb's family that a rank gets.
pub struct Debugger {
    pub program: PathBuf,
    pub family: Family,
}

pub enum Family {
    Cpu,
    /// `host` runs cuda-gdb, if the node lacks it.
    Cuda {
        server: PathBuf,
        host: Option<Invitation>,
    },
    /// cuda-gdb on its own, for a program that forks.
    CudaDirect,
    Oneapi,
}

pub trait Engine {
    /// Takes over a process. Its first `Event::Changed` says that it is ready.
    fn adopt(&mut self, rank: Rank, pid: i32, origin: Origin, debugger: Arc<Debugger>);

    /// Each rank gives one `Event::Answered`, after the changes of state that the action makes at once.
    fn act(&mut self, id: RequestId, ranks: &RankSet, action: &Action);

    /// Halts the ranks and drops their debuggers. Only `end` may follow.
    fn freeze(&mut self);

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
