//! Finds out what ranks wait for, whichever engine has them, or none.

mod history;
pub mod hold;
mod ledger;
mod library;
mod locks;
mod operations;
pub mod preload;
mod stack;
mod task;
mod threads;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use dbg_protocol::Rank;
use dbg_protocol::action::Observation;
use dbg_protocol::agent::{FromAgent, NodeSetup};
use dbg_protocol::answer::Answer;
use dbg_protocol::job::Mode;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::{Reason, State};
use dbg_protocol::waits::Sample;
use ledger::Reader;
use tokio::sync::mpsc::{UnboundedSender, WeakUnboundedSender};

use super::Event;
use super::native::tracee::{Memory, Tracee};
use crate::Locked;

pub struct Observer {
    subjects: Mutex<BTreeMap<Rank, Arc<Subject>>>,
    events: UnboundedSender<Event>,
    /// A stalled thread must not keep the link open.
    news: WeakUnboundedSender<FromAgent>,
    /// When the run began, by the monotonic clock.
    epoch: Duration,
}

struct Subject {
    pid: i32,
    /// Its address, once the rank has loaded it.
    ledger: OnceLock<u64>,
    ages: Mutex<watch::Ages>,
    history: Mutex<history::Position>,
    /// Taken for a `Hold`, since the end of one would end another.
    turn: Mutex<()>,
}

impl Subject {
    /// The main thread tells nothing of the process once it has ended.
    fn live_thread(&self) -> i32 {
        let is_alive = |tid: &i32| std::fs::read_link(format!("/proc/{tid}/exe")).is_ok();
        Some(self.pid)
            .filter(is_alive)
            .or_else(|| crate::sys::process::threads(self.pid).ok()?.into_iter().find(is_alive))
            .unwrap_or(self.pid)
    }

    fn ledger<'a>(&self, memory: &'a Memory) -> Option<Reader<'a>> {
        self.ledger.get().is_none().then(|| Tracee::peek(self.live_thread()).map(|tracee| self.find_ledger(&tracee)));
        Reader::open(memory, *self.ledger.get()?)
    }

    fn find_ledger(&self, tracee: &Tracee) -> Option<u64> {
        self.ledger.get().copied().or_else(|| ledger::locate(tracee).inspect(|&address| _ = self.ledger.set(address)))
    }
}

impl Observer {
    pub fn start(setup: &NodeSetup, events: UnboundedSender<Event>, news: &UnboundedSender<FromAgent>) -> Arc<Self> {
        let epoch = history::now().saturating_sub(setup.age);
        let observer = Arc::new(Self { subjects: Mutex::default(), events, news: news.downgrade(), epoch });
        if setup.mode != Mode::Observing {
            let (own, patience) = (Arc::downgrade(&observer), setup.options.patience());
            std::thread::spawn(move || watch::keep(&own, patience));
        }
        observer
    }

    pub fn add(&self, rank: Rank, pid: i32) {
        let (ledger, ages, history, turn) = Default::default();
        self.subjects.locked().insert(rank, Arc::new(Subject { pid, ledger, ages, history, turn }));
    }

    fn tell(&self, news: FromAgent) {
        self.news.upgrade().map(|session| session.send(news));
    }

    fn subject(&self, rank: Rank) -> Option<Arc<Subject>> {
        self.subjects.locked().get(&rank).cloned()
    }

    /// Before the session hears of it, so that a rank is still held at its exit.
    pub fn on_change(&self, rank: Rank, state: &State) {
        let Some(subject) = self.subject(rank) else { return };
        subject.ages.locked().set_running(state.is_running());
        if let Some(Reason::Exiting { .. }) = state.reason()
            && let Ok(memory) = Memory::of(subject.live_thread())
            && let Some(ledger) = subject.ledger(&memory)
        {
            self.collect(&subject, &ledger);
            if let Some(books) = ledger.books(None).filter(|books| !books.is_finalizing) {
                self.tell(FromAgent::LastBooks(rank, books));
            }
        } else if !state.is_alive() {
            self.subjects.locked().remove(&rank);
        }
    }

    /// Whether the rank has started MPI, and not begun to end it.
    pub(super) fn owes_finalize(&self, rank: Rank, tracee: &Tracee) -> bool {
        let ledger = self.subject(rank).and_then(|subject| Reader::open(&tracee.memory, subject.find_ledger(tracee)?));
        ledger.is_some_and(|ledger| ledger.head.has_started != 0 && ledger.head.finalize == 0)
    }

    /// By the rank's tracer, or with a `Tracee::peek`.
    pub(super) fn answer(&self, rank: Rank, observation: &Observation, tracee: &mut Tracee) -> Result<Answer> {
        let subject = self.subject(rank).context("ended")?;
        let was_brief = std::mem::replace(&mut tracee.is_brief, true);
        let answer = self.observe(&subject, observation, tracee);
        tracee.is_brief = was_brief;
        answer
    }

    fn observe(&self, subject: &Subject, observation: &Observation, tracee: &mut Tracee) -> Result<Answer> {
        let ledger = subject.find_ledger(tracee).and_then(|address| Reader::open(&tracee.memory, address));
        let absent = || {
            Answer::Unavailable(
                "its MPI calls are not observed; that needs a launch by dbg, with its interposer".into(),
            )
        };
        Ok(match (observation, ledger) {
            (Observation::Survey(survey), ledger) => {
                // The books come first: they hold for a thread that is seen afterwards to be in the same wait as before.
                let books = ledger.and_then(|ledger| ledger.books(Some(survey)));
                Answer::Sample(Sample { books, threads: threads::sample(subject, survey, tracee)? }.into())
            }
            (_, None) => absent(),
            (Observation::Communicators, Some(ledger)) => {
                self.collect(subject, &ledger);
                Answer::Communicators(history::alive(&ledger, tracee))
            }
            (&Observation::Collect(is_on), Some(ledger)) => {
                let address = ledger.switch_address();
                tracee.memory.write(address, &u32::from(!is_on).to_ne_bytes())?;
                Answer::Done
            }
        })
    }

    /// For a rank that the native engine does not have. Each gets a thread, which may stall with it.
    pub fn answer_from_outside(self: &Arc<Self>, id: RequestId, rank: Rank, observation: &Observation) {
        let (own, observation) = (self.clone(), observation.clone());
        let work = move || {
            let answer = match own.subject(rank).map(|subject| Tracee::peek(subject.live_thread())) {
                Some(Ok(mut tracee)) => own.answer(rank, &observation, &mut tracee),
                Some(Err(error)) if error.kind() == std::io::ErrorKind::PermissionDenied => Err(anyhow::anyhow!(
                    crate::program::refusal::why_untraceable(own.subject(rank).map_or(0, |subject| subject.pid))
                )),
                _ => Ok(Answer::Unavailable("ended".into())),
            };
            let _ = own.events.send(Event::Answered(
                id,
                rank,
                answer.unwrap_or_else(|error| Answer::Failed(format!("{error:#}"))),
            ));
        };
        if let Err(error) = std::thread::Builder::new().spawn(work) {
            let _ = self.events.send(Event::Answered(
                id,
                rank,
                Answer::Failed(format!("dbg has no thread for it: {error}")),
            ));
        }
    }
}
