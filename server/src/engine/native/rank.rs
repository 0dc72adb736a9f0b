//! The thread of one rank: takes it over, and then takes actions one at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, TryRecvError};
use std::time::Duration;

use anyhow::Result;
use dbg_protocol::Rank;
use dbg_protocol::action::{Action, Setting};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::{Reason, State};
use rustix::process::Signal;
use tokio::sync::mpsc::UnboundedSender;

use super::Summons;
use super::breakpoints::Breakpoints;
use super::hooks::Hooks;
use super::stops::{Halt, Run, Selection};
use super::tracee::Tracee;
use super::vigil::Vigil;
use crate::engine::gdb::Assistants;
use crate::engine::observer::Observer;
use crate::engine::{Backlog, Debugger, Event, Origin};
use crate::sys::process::Handle;

/// A launcher cannot reap a stopped rank that it has killed until its tracer has.
const DEATH_POLL: Duration = Duration::from_secs(1);

pub struct Post {
    pub backlog: Backlog,
    pub rank: Rank,
    pub mail: Receiver<(RequestId, Action)>,
    pub summons: Arc<Summons>,
    pub events: UnboundedSender<Event>,
    pub assistants: Arc<Assistants>,
    pub observer: Arc<Observer>,
    pub debugger: Arc<Debugger>,
}

impl Post {
    /// Waits while the reader is far behind, unless there is mail.
    pub fn log(&self, text: String) {
        self.tell(Event::Logged(self.rank, text, self.backlog.clone()));
        let nap = || {
            std::thread::sleep(Backlog::POLL);
            Ok(Some(()))
        };
        while self.backlog.is_full() {
            if !matches!(self.summons.bell.during(nap), Ok(Some(()))) {
                return self.summons.bell.ring();
            }
        }
    }

    pub fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    pub fn answer(&self, id: RequestId, result: Result<Answer>) {
        self.tell(Event::Answered(id, self.rank, result.unwrap_or_else(|error| Answer::Failed(format!("{error:#}")))));
    }
}

pub struct Debuggee<'a> {
    pub post: &'a Post,
    pub process: Handle,
    pub tracee: Tracee,
    pub state: State,
    pub selection: Selection,
    pub breakpoints: Breakpoints,
    pub hooks: Hooks,
    /// The fatal signal that it has last stopped at.
    pub last_fault: Option<i32>,
    /// By thread, the instruction whose floating-point exception the user has seen.
    pub shown_mishaps: HashMap<i32, u64>,
    /// Only for an unattended rank.
    pub vigil: Option<Vigil>,
    /// It was found suspended, and the user expects it to run when it is resumed.
    pub needs_waking: bool,
}

pub fn serve(post: Post, process: Handle, origin: Origin) {
    let is_unattended = matches!(origin, Origin::Unattended { .. });
    let work = || match Debuggee::start(&post, process, origin) {
        Ok(mut debuggee) => debuggee.serve(),
        Err(error) => {
            is_unattended.then(|| process.signal(Signal::CONT));
            post.tell(Event::Failed(post.rank, format!("{error:#}")));
        }
    };
    // The rank has been let go by then.
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err() {
        post.tell(Event::Changed(post.rank, State::Lost("dbg's engine has failed; `--engine gdb` is another".into())));
    }
    post.mail.try_iter().for_each(|(id, _)| post.answer(id, Ok(Answer::Unavailable("ended".into()))));
}

impl Debuggee<'_> {
    pub fn wake(&mut self) {
        if std::mem::take(&mut self.needs_waking) {
            self.process.signal(Signal::CONT);
        }
    }

    fn serve(&mut self) {
        while self.state.is_alive() {
            match self.post.mail.recv_timeout(DEATH_POLL) {
                Ok((id, Action::Resume(motion))) => self.resume(id, &motion),
                Ok((id, Action::Ask(query))) => {
                    let answer = self.answer(&query);
                    self.post.answer(id, answer);
                }
                Ok((id, action)) => self.act(id, action).unwrap_or_else(|halt| self.conclude(halt)),
                Err(RecvTimeoutError::Timeout) => self.tracee.check_for_end(),
                Err(RecvTimeoutError::Disconnected) => return self.let_go(),
            }
            if let Some(end) = self.tracee.end.clone().filter(|_| self.state.is_alive()) {
                self.enter(end);
            }
        }
    }

    /// While the rank runs.
    pub fn take_mail(&mut self) -> Run<()> {
        loop {
            match self.post.mail.try_recv() {
                Ok((id, action)) => self.act(id, action)?,
                Err(TryRecvError::Empty) => return Ok(()),
                Err(TryRecvError::Disconnected) => {
                    self.let_go();
                    return Err(Halt::Told);
                }
            }
        }
    }

    pub fn let_go(&mut self) {
        self.tracee.release();
        self.enter(self.tracee.end.clone().unwrap_or(State::Detached));
    }

    /// An answer follows the changes of state that its action makes.
    fn act(&mut self, id: RequestId, action: Action) -> Run<()> {
        let was_running = self.state.is_running();
        self.post.summons.pauses.fetch_sub((action == Action::Pause).into(), Ordering::Relaxed);
        let answer = match action {
            Action::Ask(_) => Ok(Answer::Unavailable("running".into())),
            Action::Pause if was_running => {
                self.conclude(Halt::InUserCode(self.selection.tid, Reason::Paused));
                Ok(Answer::Done)
            }
            Action::Pause | Action::Abandon | Action::Resume(_) => Ok(Answer::Done),
            Action::Observe(observation) => {
                // Threads that the last action has halted would seem to be held by someone else.
                if was_running {
                    self.tracee.resume();
                }
                self.post.observer.answer(self.post.rank, &observation, &mut self.tracee)
            }
            Action::ListBreakpoints => Ok(self.breakpoints.list()),
            Action::Set(Setting::Signal(rule)) => self.tracee.signals.handle(&rule).map(Answer::Text),
            Action::Set(Setting::Cuda { .. }) => Ok(crate::engine::words::without_cuda()),
            Action::AddBreakpoint(own, breakpoint) => self.add_breakpoint(own, breakpoint),
            Action::ChangeBreakpoint(own, change) => self.change_breakpoint(own, change),
            Action::Detach => {
                self.let_go();
                Ok(Answer::Done)
            }
            Action::Kill => {
                self.process.kill();
                self.enter(State::Killed("SIGKILL".into()));
                self.tracee.wait_for_end();
                Ok(Answer::Done)
            }
        };
        self.post.answer(id, answer);
        if was_running == self.state.is_running() { Ok(()) } else { Err(Halt::Told) }
    }

    pub fn enter(&mut self, state: State) {
        self.state = state.clone();
        self.post.tell(Event::Changed(self.post.rank, state));
    }
}
