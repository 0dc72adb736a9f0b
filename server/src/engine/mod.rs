//! Engines control the ranks of one node. They never see the network, and all of them
//! give values and frames in the forms of `dbg_protocol`.

mod arrays;
mod code;
pub mod gdb;
mod native;
pub mod observer;
mod outline;
pub mod selection;
mod shape;
mod words;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dbg_protocol::action::Action;
use dbg_protocol::agent::NodeSetup;
use dbg_protocol::answer::Answer;
use dbg_protocol::job::Attach;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::State;
use dbg_protocol::{Rank, RankSet};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::UnboundedSender;

use crate::debuggers::Host;
use crate::program::core::Dump;
pub use code::is_runtime_library;
use observer::Observer;

/// The member of gdb's family that a rank gets.
pub struct Debugger {
    pub program: PathBuf,
    pub family: Family,
}

impl Debugger {
    fn is_for_cpu(&self) -> bool {
        matches!(self.family, Family::Cpu | Family::Native { .. })
    }
}

pub enum Family {
    /// It only assists the native engine. `lack` tells why there is none, if so.
    Native {
        lack: Option<String>,
    },
    Cpu,
    /// `host` runs cuda-gdb, if the node lacks it.
    Cuda {
        server: PathBuf,
        host: Option<Host>,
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

/// One job may mix them, rank by rank.
pub struct Engines {
    all: [(Box<dyn Engine>, RankSet); 2],
    observer: Arc<Observer>,
    /// Only for core files, which take nothing but questions.
    refusals: Option<UnboundedSender<Event>>,
}

impl Engines {
    pub fn new(setup: &NodeSetup, events: UnboundedSender<Event>, observer: Arc<Observer>) -> Self {
        let native = Box::new(native::NativeEngine::new(setup, events.clone(), observer.clone()));
        Self {
            refusals: matches!(setup.attach, Some(Attach::Cores { .. })).then(|| events.clone()),
            all: [(Box::new(gdb::GdbEngine::new(setup, events)), RankSet::default()), (native, RankSet::default())],
            observer,
        }
    }
}

impl Engine for Engines {
    fn adopt(&mut self, rank: Rank, pid: i32, origin: Origin, debugger: Arc<Debugger>) {
        let (engine, ranks) = &mut self.all[usize::from(matches!(debugger.family, Family::Native { .. }))];
        ranks.insert(rank);
        engine.adopt(rank, pid, origin, debugger);
    }

    fn act(&mut self, id: RequestId, ranks: &RankSet, action: &Action) {
        if let Some(events) = &self.refusals
            && !matches!(action, Action::Ask(_) | Action::Pause | Action::Abandon | Action::ListBreakpoints)
        {
            let refusal = || Answer::Failed("a core file cannot run; `bt`, `print` and `odd` look into it".into());
            return ranks.iter().for_each(|rank| drop(events.send(Event::Answered(id, rank, refusal()))));
        }
        let [(gdb, _), (native, own)] = &mut self.all;
        native.act(id, &(ranks & own), action);
        match action {
            Action::Observe(observation) => {
                (ranks - own).iter().for_each(|rank| self.observer.answer_from_outside(id, rank, observation))
            }
            _ => gdb.act(id, &(ranks - own), action),
        }
    }

    fn freeze(&mut self) {
        self.all.iter_mut().for_each(|(engine, _)| engine.freeze());
    }

    fn end(self: Box<Self>, kill: bool) -> BoxFuture<'static, ()> {
        let ends = futures_util::future::join_all(self.all.map(|(engine, _)| engine.end(kill)));
        Box::pin(async { drop(ends.await) })
    }
}

pub enum Origin {
    /// Stopped by SIGSTOP before its first instruction; to be run to its main program.
    Launched,
    /// Running; to be paused where it is.
    Attached,
    /// Stopped likewise; to be watched for its death. Only the native engine can.
    Unattended { stops_at_main: bool },
    /// The process that comes with it is the agent itself.
    Dumped(Dump),
}

pub enum Event {
    Changed(Rank, State),
    Answered(RequestId, Rank, Answer),
    Remark(Rank, String),
    /// A log point was hit.
    Logged(Rank, String, Backlog),
    /// The rank could not be taken over.
    Failed(Rank, String),
}

/// Each line of a rank's log points holds a copy until the session has room for it. With too many, the rank waits.
#[derive(Clone, Default)]
pub struct Backlog(Arc<()>);

impl Backlog {
    const POLL: Duration = Duration::from_millis(10);

    fn is_full(&self) -> bool {
        Arc::strong_count(&self.0) > 1000
    }
}
