//! The native engine: the agent traces its ranks itself.
//!
//! A tracer is a thread, so each rank has one. It sleeps in `waitpid` or on its mailbox, and a slow rank holds up no other.

mod assistance;
mod breakpoints;
pub(super) mod cpu;
mod hooks;
mod lists;
mod locations;
mod mishaps;
mod motion;
mod queries;
mod rank;
mod start;
mod steps;
mod stops;
mod stub;
pub(super) mod tracee;
mod values;
mod variables;
mod vigil;
mod watchpoints;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use dbg_protocol::action::Action;
use dbg_protocol::agent::NodeSetup;
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::{Rank, RankSet};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::gdb::Assistants;
use super::observer::Observer;
use super::{Debugger, Engine, Event, Origin};
use crate::sys::bell::Bell;
use crate::sys::process::Handle;

/// After this, a pause gives up a function that a condition has called.
const PAUSE_PATIENCE: Duration = Duration::from_secs(1);

pub struct NativeEngine {
    events: UnboundedSender<Event>,
    assistants: Arc<Assistants>,
    observer: Arc<Observer>,
    ranks: HashMap<Rank, Tracer>,
}

struct Tracer {
    process: Handle,
    mailbox: mpsc::Sender<(RequestId, Action)>,
    summons: Arc<Summons>,
    ended: oneshot::Receiver<()>,
}

/// Gets the attention of a rank's thread.
#[derive(Default)]
struct Summons {
    bell: Bell,
    /// Counts the requests to give up what is under way.
    abandons: AtomicU32,
    /// Those that it has not heard yet.
    pauses: AtomicU32,
}

impl Summons {
    fn call(&self, abandon: bool) {
        self.abandons.fetch_add(abandon.into(), Ordering::Relaxed);
        self.bell.ring();
    }
}

impl NativeEngine {
    pub fn new(setup: &NodeSetup, events: UnboundedSender<Event>, observer: Arc<Observer>) -> Self {
        Self { events, observer, assistants: Arc::new(Assistants::new(setup)), ranks: HashMap::new() }
    }
}

impl Engine for NativeEngine {
    fn adopt(&mut self, rank: Rank, pid: i32, origin: Origin, debugger: Arc<Debugger>) {
        let Some(process) = Handle::of(pid) else {
            return drop(self.events.send(Event::Failed(rank, "it ended before the debugger could attach".into())));
        };
        let ((mailbox, mail), (alive, ended), summons) =
            (mpsc::channel(), oneshot::channel(), Arc::<Summons>::default());
        let post = rank::Post {
            rank,
            mail,
            summons: summons.clone(),
            events: self.events.clone(),
            assistants: self.assistants.clone(),
            observer: self.observer.clone(),
            debugger,
            backlog: Default::default(),
        };
        let serve = move || {
            rank::serve(post, process, origin);
            drop(alive);
        };
        match std::thread::Builder::new().spawn(serve) {
            Ok(_) => drop(self.ranks.insert(rank, Tracer { process, mailbox, summons, ended })),
            Err(error) => {
                process.signal(rustix::process::Signal::CONT);
                let _ = self
                    .events
                    .send(Event::Failed(rank, format!("dbg needs a thread for each rank: {error}; raise `ulimit -u`")));
            }
        }
    }

    fn act(&mut self, id: RequestId, ranks: &RankSet, action: &Action) {
        if *action == Action::Pause {
            let all: Vec<_> =
                ranks.iter().filter_map(|rank| self.ranks.get(&rank)).map(|tracer| tracer.summons.clone()).collect();
            all.iter().for_each(|summons| _ = summons.pauses.fetch_add(1, Ordering::Relaxed));
            tokio::spawn(async move {
                tokio::time::sleep(PAUSE_PATIENCE).await;
                all.iter()
                    .filter(|summons| summons.pauses.load(Ordering::Relaxed) > 0)
                    .for_each(|summons| summons.call(true));
            });
        }
        for rank in ranks.iter() {
            match self.ranks.get(&rank).filter(|tracer| tracer.mailbox.send((id, action.clone())).is_ok()) {
                Some(tracer) => tracer.summons.call(matches!(action, Action::Abandon | Action::Kill | Action::Detach)),
                None => drop(self.events.send(Event::Answered(id, rank, Answer::Unavailable("ended".into())))),
            }
        }
    }

    fn freeze(&mut self) {
        self.ranks.values().for_each(|tracer| tracer.process.signal(rustix::process::Signal::STOP));
    }

    fn end(self: Box<Self>, kill: bool) -> BoxFuture<'static, ()> {
        // A thread lets its rank go when its mailbox closes.
        let close = |Tracer { process, mailbox, summons, ended }| {
            if kill {
                process.kill();
            }
            drop(mailbox);
            summons.call(true);
            ended
        };
        let threads = futures_util::future::join_all(self.ranks.into_values().map(close));
        Box::pin(async { drop(threads.await) })
    }
}
