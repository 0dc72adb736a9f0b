//! The gdb engine: one gdb process a rank, spoken to over MI.

mod arrays;
mod assistant;
mod assistants;
mod breakpoints;
mod cuda;
mod formats;
mod fortran;
mod libraries;
mod mi;
mod motion;
mod node;
mod oneapi;
mod pages;
mod process;
mod rank;
mod silent;
mod stacks;
mod start;
mod stops;
mod threads;
mod tree;
mod values;

use std::collections::HashMap;
use std::sync::Arc;

pub use assistant::{Errand, Visit};
pub use assistants::{Assistants, Heard};
use dbg_protocol::action::Action;
use dbg_protocol::agent::NodeSetup;
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::{Rank, RankSet};
use futures_util::future::BoxFuture;
use node::Node;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;

use super::{Debugger, Engine, Event, Origin};
use crate::sys::process::Handle;

pub struct GdbEngine {
    node: Arc<Node>,
    ranks: HashMap<Rank, Task>,
}

/// Each rank has a task, so that a slow gdb holds up no other.
struct Task {
    process: Handle,
    mailbox: UnboundedSender<(RequestId, Action)>,
    abandon: Arc<Notify>,
    running: AbortOnDropHandle<()>,
}

impl GdbEngine {
    pub fn new(setup: &NodeSetup, events: UnboundedSender<Event>) -> Self {
        Self { node: Arc::new(Node::new(setup, events)), ranks: HashMap::new() }
    }
}

impl Engine for GdbEngine {
    fn adopt(&mut self, rank: Rank, pid: i32, origin: Origin, debugger: Arc<Debugger>) {
        let Some(process) = Handle::of(pid) else {
            return self.node.tell(Event::Failed(rank, "it ended before the debugger could attach".into()));
        };
        let (mailbox, mail) = unbounded_channel();
        let abandon = Arc::new(Notify::new());
        let running =
            tokio::spawn(rank::serve(self.node.clone(), rank, process, origin, debugger, mail, abandon.clone()));
        self.ranks.insert(rank, Task { process, mailbox, abandon, running: AbortOnDropHandle::new(running) });
    }

    fn act(&mut self, id: RequestId, ranks: &RankSet, action: &Action) {
        for rank in ranks.iter() {
            let task = self.ranks.get(&rank);
            if let (Some(task), Action::Abandon | Action::Kill | Action::Detach) = (task, action) {
                task.abandon.notify_waiters();
            }
            if task.is_none_or(|task| task.mailbox.send((id, action.clone())).is_err()) {
                self.node.tell(Event::Answered(id, rank, Answer::Unavailable("ended".into())));
            }
        }
    }

    fn freeze(&mut self) {
        for task in self.ranks.values() {
            task.process.signal(rustix::process::Signal::STOP);
            task.running.abort();
        }
    }

    fn end(self: Box<Self>, kill: bool) -> BoxFuture<'static, ()> {
        // A task lets its rank go when its mailbox closes. Aborting it kills its gdb.
        let close = |task: Task| {
            if kill {
                task.process.kill();
                task.running.abort();
            }
            task.abandon.notify_waiters();
            task.running
        };
        let tasks = futures_util::future::join_all(self.ranks.into_values().map(close));
        Box::pin(async { drop(tasks.await) })
    }
}
