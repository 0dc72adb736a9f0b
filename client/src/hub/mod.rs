//! The desktop's end of the link to a session. All front ends share it, and so stay in step.

mod answers;
mod picture;
mod replies;
mod sources;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use dbg_protocol::action::{Motion, Query};
use dbg_protocol::answer::Answer;
use dbg_protocol::frame::Link;
use dbg_protocol::queue::{Queued, queued};
use dbg_protocol::session::{Command, FromSession, Output, Reply, Request, RequestId, ToSession};
use dbg_protocol::state::State;
use dbg_protocol::{Groups, RankSet};
use futures_util::StreamExt;
pub use picture::{Picture, Placed};
pub use sources::Whereabouts;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::sources::Sources;

/// A front end with buttons shows a stop soon, and ranks that stop later as they do.
const BUTTON_SETTLE: Duration = Duration::from_millis(300);
const KEPT_OUTPUT: usize = 2000;

#[derive(Clone)]
pub struct Hub(Arc<Mutex<Shared>>);

/// Every session has a console, if only one without a terminal. It gets all that is not another front end's reply.
#[expect(clippy::large_enum_variant, reason = "nearly all are the large one")]
pub enum ToConsole {
    Session(FromSession),
    /// Another front end has moved the focus.
    Focus(RankSet),
}

/// For the front ends that show the job's present state.
#[derive(Clone)]
pub enum Change {
    Resumed(RankSet),
    /// Or ended.
    Stopped {
        ranks: RankSet,
        faults: RankSet,
    },
    /// Of ranks, a thread or a frame.
    Selection,
    Values,
    Breakpoints,
    /// A verdict, the timeline of communicators, or the state of the link.
    Findings,
}

/// The latest output, and how many pieces there have been.
#[derive(Default)]
pub struct RecentOutput {
    pub pieces: VecDeque<Output>,
    pub count: usize,
}

struct Shared {
    /// `None` once the link is closed.
    outgoing: Option<UnboundedSender<ToSession>>,
    flushed: Option<JoinHandle<()>>,
    console: Option<UnboundedSender<ToConsole>>,
    followers: Vec<UnboundedSender<Change>>,
    output: watch::Sender<RecentOutput>,
    last_request: RequestId,
    pending: HashMap<RequestId, Pending>,
    picture: Picture,
    answers: answers::Answers,
    sources: Sources,
}

struct Pending {
    command: Command,
    /// Of the ranks that it sets running.
    before: Groups<State>,
    frames_before: Groups<dbg_protocol::state::Place>,
    /// `None` for the console's, whose replies keep their place among the output.
    reply: Option<oneshot::Sender<Reply>>,
}

impl Hub {
    pub fn new(link: Link<FromSession, ToSession>, sources: Sources) -> (Self, UnboundedReceiver<ToConsole>) {
        let (Queued { mut incoming, outgoing, flushed }, (console, messages)) = (queued(link), unbounded_channel());
        let (followers, output, last_request, pending, picture, answers) = Default::default();
        let (outgoing, flushed, console) = (Some(outgoing), Some(flushed), Some(console));
        let shared =
            Shared { outgoing, flushed, console, followers, output, last_request, pending, picture, answers, sources };
        let hub = Self(Arc::new(shared.into()));
        let pump = hub.clone();
        tokio::spawn(async move {
            while let Some(Ok(message)) = incoming.next().await {
                pump.lock().on_message(message);
            }
            pump.lock().end();
        });
        (hub, messages)
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().expect("nothing panics under this lock")
    }

    /// If the link is lost, the receivers say so, after what did arrive.
    pub fn send(&self, message: ToSession) {
        self.lock().send(message);
    }

    pub async fn close(&self) {
        let flushed = {
            let mut shared = self.lock();
            shared.end();
            shared.flushed.take()
        };
        if let Some(flushed) = flushed {
            let _ = tokio::time::timeout(Duration::from_secs(1), flushed).await;
        }
    }

    pub fn notice(&self, text: String) {
        self.lock().tell_console(ToConsole::Session(FromSession::Notice(text)));
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.notice(match is_cut {
            true => "The link to the job is cut. The job stays as it is, and commands wait until dbg has rejoined it."
                .into(),
            false => "The link to the job is back.".into(),
        });
        let mut shared = self.lock();
        shared.picture.is_cut = is_cut;
        shared.notify(Change::Findings);
    }

    pub fn picture(&self) -> Picture {
        self.lock().picture.clone()
    }

    pub fn all(&self) -> RankSet {
        self.lock().picture.all.clone()
    }

    pub fn focus(&self) -> RankSet {
        self.lock().picture.focus.clone()
    }

    pub fn status(&self) -> Option<i32> {
        self.lock().picture.status
    }

    /// Ends with the link.
    pub fn follow(&self) -> UnboundedReceiver<Change> {
        let (mut shared, (follower, changes)) = (self.lock(), unbounded_channel());
        let is_open = shared.outgoing.is_some();
        shared.followers.extend(is_open.then_some(follower));
        changes
    }

    pub fn output(&self) -> watch::Receiver<RecentOutput> {
        self.lock().output.subscribe()
    }

    pub fn set_focus(&self, ranks: RankSet, by_console: bool) {
        let mut shared = self.lock();
        if !by_console && ranks != shared.picture.focus {
            shared.tell_console(ToConsole::Focus(ranks.clone()));
        }
        shared.picture.focus = ranks;
        shared.notify(Change::Selection);
    }

    pub fn start_for_console(&self, ranks: RankSet, command: Command, settle: Duration) -> RequestId {
        self.lock().start(ranks, command, settle, None)
    }

    /// The request goes out at once, and so in the order of the calls.
    pub fn request(&self, ranks: RankSet, command: Command) -> impl Future<Output = Result<Reply>> + use<> {
        let (sender, reply) = oneshot::channel();
        self.lock().start(ranks, command, BUTTON_SETTLE, Some(sender));
        async {
            match reply.await.ok().context("the link to the job is lost")? {
                Reply::Failed(cause) => bail!("{cause}"),
                reply => Ok(reply),
            }
        }
    }

    /// For a button. An error is why no rank has moved, or why some have not.
    pub fn resume(&self, ranks: RankSet, motion: Motion) -> impl Future<Output = Result<()>> + use<> {
        let reply = self.request(ranks, Command::Resume { motion, count: 1, background: false });
        async {
            match reply.await? {
                Reply::Answers(refusals) => refusal(&refusals),
                Reply::Report(report) => refusal(&report.refusals),
                _ => Ok(()),
            }
        }
    }

    /// Also gives up on slow questions, such as a call that does not return.
    pub fn pause(&self, ranks: RankSet) -> impl Future<Output = Result<Reply>> + use<> {
        let shared = self.lock();
        let slow = shared
            .pending
            .iter()
            .filter(|(_, pending)| matches!(&pending.command, Command::Ask(query) if query.may_act()));
        slow.for_each(|(&id, _)| shared.send(ToSession::Cancel(id)));
        drop(shared);
        self.request(ranks, Command::Pause)
    }

    pub fn ask(&self, ranks: RankSet, query: Query) -> impl Future<Output = Result<Groups<Answer>>> + use<> {
        let reply = self.request(ranks, Command::Ask(query));
        async {
            let Reply::Answers(answers) = reply.await? else { bail!("the job gave no answers") };
            Ok(answers)
        }
    }
}

/// The first failure among answers, with its ranks if others have none.
pub fn refusal(answers: &Groups<Answer>) -> Result<()> {
    match answers.iter().find(|(_, answer)| matches!(answer, Answer::Failed(_))) {
        Some((_, Answer::Failed(cause))) if answers.len() == 1 => bail!("{cause}"),
        Some((ranks, Answer::Failed(cause))) => bail!("[{ranks}] {cause}"),
        _ => Ok(()),
    }
}

impl Shared {
    fn send(&self, message: ToSession) {
        self.outgoing.as_ref().inspect(|outgoing| drop(outgoing.send(message)));
    }

    fn tell_console(&self, message: ToConsole) {
        self.console.as_ref().inspect(|console| drop(console.send(message)));
    }

    fn notify(&mut self, change: Change) {
        self.followers.retain(|follower| follower.send(change.clone()).is_ok());
    }

    fn end(&mut self) {
        (self.outgoing, self.console, self.followers, self.pending) = Default::default();
    }

    fn start(
        &mut self,
        ranks: RankSet,
        command: Command,
        settle: Duration,
        reply: Option<oneshot::Sender<Reply>>,
    ) -> RequestId {
        let moving = match &command {
            Command::Resume { .. } => &ranks & &self.picture.stopped(),
            Command::Restart => self.picture.all.clone(),
            _ => RankSet::default(),
        };
        let (before, frames_before) = (self.picture.states.only(&moving), self.picture.frames.only(&moving));
        if !moving.is_empty() {
            self.answers.before_step().into_iter().for_each(|queries| self.send(ToSession::Foresee(queries)));
            self.answers.forget(&moving);
            self.picture.update(Groups::of(moving.clone(), State::Running));
            self.notify(Change::Resumed(moving));
        }
        self.last_request += 1;
        let id = self.last_request;
        if self.outgoing.is_some() {
            self.pending.insert(id, Pending { command: command.clone(), before, frames_before, reply });
        }
        self.send(ToSession::Request(Request { id, ranks, command, settle }));
        id
    }
}
