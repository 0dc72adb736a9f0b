//! Starting, restarting and leaving a job, and what its console says meanwhile.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use dbg_protocol::RankSet;
use dbg_protocol::action::Motion;
use dbg_protocol::session::{Command, Output};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};
use tokio::task::spawn_local;

use super::config::Config;
use super::{Adapter, wire};
use crate::connection::{Outcome, Place};
use crate::console::{self, Pane, Told};
use crate::show;
use crate::terminal::{self, Proxy};

thread_local! {
    /// Whether the editor shows the progress of a start.
    static SHOWS_PROGRESS: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Starting,
    /// The editor sets its breakpoints.
    Ready,
    Configured,
    Over,
}

#[derive(Default)]
pub struct Life {
    phase: watch::Sender<Phase>,
    pub config: RefCell<Rc<Config>>,
    /// The `launch` or `attach` request, until it is answered.
    request: RefCell<Option<Value>>,
    launched: Cell<bool>,
    /// Whether the job outlives this adapter.
    lasting: Cell<bool>,
    /// Whether the ranks are to run on from their start, unseen.
    goes_on: Cell<bool>,
    leaving: Cell<bool>,
    lines: RefCell<Option<UnboundedSender<String>>>,
    results: RefCell<VecDeque<oneshot::Sender<Result<String, String>>>>,
}

impl Life {
    pub fn is_configured(&self) -> bool {
        *self.phase.borrow() == Phase::Configured
    }
}

pub fn note(text: &str) {
    wire::output("console", text);
    progress(text, None);
}

fn progress(message: &str, percentage: Option<u32>) {
    if SHOWS_PROGRESS.get() {
        wire::event("progressUpdate", json!({"progressId": "start", "message": message, "percentage": percentage}));
    }
}

impl Adapter {
    pub async fn start(self: Rc<Self>, request: Value) {
        if *self.life.phase.borrow() != Phase::Idle {
            return wire::respond(&request, Err(anyhow::anyhow!("this adapter has a job already")));
        }
        self.life.phase.send_replace(Phase::Starting);
        self.life.request.replace(Some(request.clone()));
        let outcome = self.debug(&request).await;
        self.show_progress(false);
        let (unanswered, by_extension) = (self.life.request.take(), self.life.config.borrow().answers_questions);
        let failure = outcome.err().filter(|_| !self.life.leaving.get()).map(|error| format!("{error:#}"));
        if let Some(cause) = &failure {
            tracing::error!("{cause}");
            wire::event("dbg.failed", json!({"cause": cause}));
            wire::output(if by_extension || unanswered.is_some() { "console" } else { "important" }, cause);
        }
        let cause = failure.unwrap_or("the start was cancelled".into());
        match unanswered {
            Some(request) if by_extension => wire::fail_quietly(&request, &cause),
            Some(request) => wire::respond(&request, Err(anyhow::Error::msg(cause))),
            None => wire::event("terminated", Value::Null),
        }
        self.life.results.take();
        self.life.phase.send_replace(Phase::Over);
    }

    /// Returns when the session is over.
    async fn debug(self: &Rc<Self>, request: &Value) -> Result<()> {
        let (config, attach) = (Rc::new(Config::read(&request["arguments"])?), request["command"] == "attach");
        self.life.config.replace(config.clone());
        self.life.launched.set(!attach);
        Proxy::get().inspect(|proxy| proxy.set_can_ask(config.answers_questions));
        let workspace = std::env::current_dir().ok();
        if let Some(folder) = config.cwd.as_ref().filter(|_| config.profile.is_none()) {
            std::env::set_current_dir(folder).with_context(|| format!("cannot enter {folder}, which `cwd` names"))?;
        }
        self.show_progress(true);
        if !attach && let Some(simulator) = self.find_simulator(&config).await? {
            self.show_progress(false);
            self.life.request.take();
            return self.hand_over(simulator, request).await;
        }

        let Outcome::Session(mut connection) = crate::carry_out(config.command_line(attach)?).await? else {
            return Ok(());
        };
        if let Place::Remote { job, .. } = &connection.place {
            let lasting = job.is_some();
            self.life.lasting.set(lasting);
            workspace.into_iter().for_each(|folder| connection.sources.suggest(folder));
        }
        connection.script.web = config.web;
        let (adapter, (typed, lines)) = (self.clone(), unbounded_channel());
        self.life.lines.replace(Some(typed));
        let (hub, console) = console::open(
            *connection,
            Vec::new(),
            Some(Pane { lines, tell: Box::new(move |told| adapter.on_told(told)) }),
        );
        self.hub.get_or_init(|| hub.clone());
        super::frames::expect_views(&hub);
        spawn_local(self.clone().follow(hub));
        console.await.map(drop)
    }

    fn show_progress(&self, on: bool) {
        match (SHOWS_PROGRESS.replace(on && self.editor_can("supportsProgressReporting")), SHOWS_PROGRESS.get()) {
            (false, true) => wire::event(
                "progressStart",
                json!({"progressId": "start", "title": "dbg", "message": "Starting the job", "cancellable": true}),
            ),
            (true, false) => wire::event("progressEnd", json!({"progressId": "start"})),
            _ => {}
        }
    }

    fn on_told(self: &Rc<Self>, told: Told) {
        match told {
            Told::Output(Output { origin, text }) => {
                let (rank, stream) = origin.parts();
                let label = rank.map_or(stream.into(), |rank| rank.to_string());
                let category = if stream.starts_with("std") { stream } else { "console" };
                wire::output(
                    category,
                    &text.lines().map(|line| format!("[{label}] {line}")).collect::<Vec<_>>().join("\n"),
                );
            }
            Told::Note(text) => note(&text),
            Told::Alert(text) => wire::output("important", &text),
            Told::Result { text, ok } => {
                let _ = self
                    .life
                    .results
                    .borrow_mut()
                    .pop_front()
                    .map(|result| result.send(if ok { Ok(text) } else { Err(text) }));
            }
            Told::Starting { ready, size } => {
                progress(&show::progress(ready, size), size.map(|size| ready * 100 / size.max(1)))
            }
            Told::Ready { under_way } => {
                self.show_progress(false);
                self.life.goes_on.set(!under_way && !self.life.config.borrow().stops_on_entry());
                self.life.phase.send_replace(Phase::Ready);
                self.life.request.take().inspect(|request| wire::respond(request, Ok(Value::Null)));
                wire::event("initialized", Value::Null);
            }
            Told::Simulator { rank, port } => self.on_simulator(rank, port),
            Told::Ended(status) => {
                wire::event("exited", json!({"exitCode": status}));
                self.life.lines.take();
            }
        }
    }

    /// Runs a line in the console.
    pub async fn command(&self, line: &str) -> Result<String> {
        let (sender, result) = oneshot::channel();
        self.life.lines.borrow().as_ref().context("there is no job")?.send(line.into())?;
        self.life.results.borrow_mut().push_back(sender);
        result.await.ok().context("the session has ended")?.map_err(anyhow::Error::msg)
    }

    pub async fn configured(self: &Rc<Self>) -> Result<Value> {
        ensure!(*self.life.phase.borrow() == Phase::Ready, "the job is not waiting for its configuration");
        // Breakpoints that are still being set come first.
        drop(self.breakpoints.lock().await);
        let config = self.life.config.borrow().clone();
        for line in
            config.autorun.iter().map(|line| line.trim()).filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            note(&self.command(line).await.unwrap_or_else(|error| format!("{line}: {error}")));
        }
        self.life.phase.send_replace(Phase::Configured);
        let (adapter, all) = (self.clone(), self.hub()?.all());
        spawn_local(async move {
            adapter.on_stopped(&all, &RankSet::default()).await?;
            adapter.tell_of_breakpoints().await
        });
        Ok(Value::Null)
    }

    /// Lets the ranks run on from their start, unless the user is to see that. Tells whether it has.
    pub async fn go_on(&self) -> Result<bool> {
        let hub = self.hub()?;
        if !self.life.goes_on.take() {
            return Ok(false);
        }
        let moving = &hub.picture().stopped() - &self.hit_at_start().await?;
        if !moving.is_empty() {
            super::threads::report_failure(hub.resume(moving.clone(), Motion::Continue));
        }
        Ok(!moving.is_empty() && hub.picture().stopped().is_empty())
    }

    pub async fn restart(&self) -> Result<Value> {
        let hub = self.hub()?;
        ensure!(!hub.picture().attached, "dbg did not start this job, so it cannot start it again");
        self.life.goes_on.set(!self.life.config.borrow().stops_on_entry());
        self.show_progress(true);
        let restarted = hub.request(hub.all(), Command::Restart).await;
        self.show_progress(false);
        restarted.map(|_| Value::Null)
    }

    /// By default, a job ends with the editor's session only if that has launched it.
    pub async fn leave(&self, terminate: Option<bool>) {
        let (life, phase) = (&self.life, *self.life.phase.borrow());
        life.leaving.set(true);
        Proxy::get().inspect(|proxy| proxy.set_can_ask(false));
        let terminate = terminate.unwrap_or(life.launched.get());
        match (phase, self.hub.get()) {
            (Phase::Idle | Phase::Over, _) => return,
            (Phase::Starting, Some(hub)) if !terminate && life.lasting.get() => hub.close().await,
            (Phase::Ready | Phase::Configured, Some(hub)) => {
                if terminate && hub.picture().attached {
                    let _ = hub.request(hub.all(), Command::Kill).await;
                }
                if terminate || !life.lasting.get() || hub.status().is_some() {
                    let _ = hub.request(hub.all(), Command::Quit).await;
                }
                hub.close().await;
            }
            _ => terminal::interrupt(),
        }
        let _ = life.phase.subscribe().wait_for(|phase| *phase == Phase::Over).await;
    }

    /// The editor has gone without a word, which never ends a job on a cluster.
    pub async fn desert(&self) {
        if self.hub.get().is_some() {
            self.leave(Some(false)).await;
        }
    }
}
