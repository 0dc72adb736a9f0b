//! The console: reads commands from a person, a script or an editor, and decides how the session ends.

mod editor;
mod gpus;
mod listing;
mod orders;
pub mod parse;
mod screen;
pub mod table;
mod wire;

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use dbg_protocol::RankSet;
use dbg_protocol::action::Query;
use dbg_protocol::job::Mode;
use dbg_protocol::session::{Acceptance, Command, FromSession, ToSession};
use dbg_protocol::state::SourceLine;
use editor::{Reader, Typed, Typing};
use screen::Screen;
pub use screen::Told;
use tokio::sync::mpsc::UnboundedReceiver;
use wire::{Wake, Wire};

use crate::connection::{Cluster, Connection};
use crate::hub::{Hub, ToConsole};
use crate::{cli, terminal, web};

/// A step of a tour: what to say, and the command to suggest.
pub struct Lesson {
    pub text: String,
    pub command: String,
}

/// The debug console of an editor, in place of the terminal.
pub struct Pane {
    pub lines: UnboundedReceiver<String>,
    pub tell: Box<dyn FnMut(Told)>,
}

struct Console {
    hub: Hub,
    wire: Wire,
    screen: Screen,
    typing: Typing,
    /// `None` for a session that ends with its client.
    rejoin: Option<String>,
    cluster: Option<Cluster>,
    page: Option<web::Server>,
    interactive: bool,
    settle: Duration,
    /// As the user of the console knows it.
    focus: RankSet,
    /// Where `list` and `more` go on.
    listing: Option<SourceLine>,
    paging: Option<Query>,
    /// When the scheduler ends the job.
    deadline: Option<Instant>,
    at_start: bool,
    failed: bool,
    left: bool,
    /// Ctrl-C has ended a script.
    interrupted: bool,
}

/// Returns the status to exit with.
pub async fn run(connection: Connection, tour: Vec<Lesson>) -> Result<i32> {
    open(connection, tour, None).1.await
}

/// The session starts when the future is awaited.
pub fn open(connection: Connection, tour: Vec<Lesson>, pane: Option<Pane>) -> (Hub, impl Future<Output = Result<i32>>) {
    let Connection { link, acceptance, place, sources, script } = connection;
    let (rejoin, cluster) = (place.rejoin_command(), place.cluster());
    let (hub, messages, closing) = place.open(link, sources);
    let own = hub.clone();
    let run = async move {
        let outcome = Console::run(own, messages, (rejoin, cluster), acceptance, script, tour, pane).await;
        closing.await;
        outcome
    };
    (hub, run)
}

impl Console {
    async fn run(
        hub: Hub,
        messages: UnboundedReceiver<ToConsole>,
        (rejoin, cluster): (Option<String>, Option<Cluster>),
        acceptance: Acceptance,
        script: cli::Script,
        tour: Vec<Lesson>,
        pane: Option<Pane>,
    ) -> Result<i32> {
        let interactive =
            !script.batch && !script.json && std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let _modes = interactive.then(terminal::Modes::save);
        let (typing, (lines, tell)) = (Typing::default(), pane.map(|pane| (pane.lines, pane.tell)).unzip());
        let mut console = Console {
            hub,
            wire: Wire::new(messages)?,
            screen: Screen::new(script.json, typing.clone(), tell),
            typing,
            rejoin,
            cluster,
            page: None,
            interactive,
            settle: script.settle.unwrap_or(Duration::from_secs(if interactive || lines.is_some() { 2 } else { 30 })),
            focus: RankSet::default(),
            listing: None,
            paging: None,
            deadline: None,
            at_start: false,
            failed: false,
            left: false,
            interrupted: false,
        };
        let outcome = console.converse(acceptance, script, tour.into(), lines).await;
        if let Err(error) = &outcome {
            console.screen.failure(format!("{error:#}"));
        }
        console.screen.flush();
        console.acknowledge();
        outcome?;
        Ok(if console.interrupted { 130 } else { i32::from(console.failed && !interactive) })
    }

    async fn converse(
        &mut self,
        acceptance: Acceptance,
        script: cli::Script,
        mut tour: VecDeque<Lesson>,
        lines: Option<UnboundedReceiver<String>>,
    ) -> Result<()> {
        let Some(owner) = self.join(acceptance).await? else { return Ok(()) };
        if let Some(samples) = script.samples {
            let shown = self.exchange(self.hub.all(), Command::Why { samples, with_stacks: true }, None).await?;
            self.failed = !shown.is_ok();
            self.screen.result("why", &shown);
            self.screen.flush();
        }
        let mut given = VecDeque::from(script.ex);
        if script.web {
            let shown = self.open_page(true).await;
            self.screen.event("web", &shown);
        }
        let own = || (!script.batch).then(|| Reader::start(self.interactive.then(|| self.typing.clone())));
        let mut reader = lines.map(Reader::Pane).or_else(own);
        let (mut repeat, mut taught) = (String::new(), false);
        while !self.left && !self.interrupted {
            if let Some(lesson) = tour.front().filter(|_| !std::mem::replace(&mut taught, true)) {
                self.screen.say(&format!("\n{}", console::style(&lesson.text).cyan()));
            }
            let suggestion = tour.front().map(|lesson| lesson.command.clone());
            let line = match (given.pop_front(), &mut reader, &suggestion) {
                (Some(line), ..) => line,
                (None, None, None) => break,
                (None, None, Some(command)) => {
                    self.screen.say(&format!("{}{command}", self.prompt()));
                    command.clone()
                }
                (None, Some(reader), _) => match self.read(reader, self.prompt(), suggestion.clone()).await? {
                    Typed::Line(line) if line.trim().is_empty() && self.interactive => repeat.clone(),
                    Typed::Line(line) => line,
                    Typed::Interrupt if self.interactive => {
                        self.pause_if_running().await?;
                        continue;
                    }
                    Typed::End if self.interactive => self.ask_how_to_leave(reader).await?,
                    Typed::Interrupt | Typed::End => break,
                },
            };
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            repeat = self.execute(line).await?.unwrap_or_default();
            if suggestion.as_deref() == Some(line) {
                taught = tour.pop_front().is_none();
            }
        }
        if !self.left && owner {
            self.request(self.hub.all(), Command::Quit).await?;
        }
        Ok(())
    }

    /// Waits until the ranks are ready. Tells whether the job ends with this client's script.
    async fn join(&mut self, acceptance: Acceptance) -> Result<Option<bool>> {
        let only_observes = acceptance.mode == Mode::Observing;
        self.hub.send(ToSession::Accept(acceptance));
        loop {
            match self.wake().await? {
                Wake::Message(FromSession::Ready { attached, rejoined, mut report }) => {
                    tracing::info!("{} are ready", report.states.ranks().named());
                    self.focus = report.states.ranks();
                    self.screen.started();
                    self.unless_left(async |hub| hub.welcome(&mut report).await).await??;
                    let shown = self.absorb(&report);
                    if !only_observes {
                        self.screen.ready(&shown, attached || rejoined);
                    }
                    return Ok(Some(attached || !rejoined));
                }
                Wake::Message(FromSession::Starting { .. }) if only_observes && self.screen.json => {}
                Wake::Message(message) => self.on_event(message).await?,
                Wake::Port(news) => self.on_port(news),
                Wake::Interrupt => {
                    self.interrupted = true;
                    return self.request(RankSet::default(), Command::Quit).await.map(|_| None);
                }
            }
        }
    }

    fn prompt(&self) -> String {
        format!("dbg [{}]{}> ", self.focus, self.short_time().map(|left| format!(" {left} left")).unwrap_or_default())
    }

    /// The job's time that is left, once that is short.
    fn short_time(&self) -> Option<String> {
        match self.deadline?.saturating_duration_since(Instant::now()).as_secs() {
            seconds @ ..120 => Some(format!("{seconds} s")),
            seconds @ ..=900 => Some(format!("{} min", seconds / 60)),
            _ => None,
        }
    }

    /// Shows events until a line is there.
    async fn read(&mut self, reader: &mut Reader, prompt: String, initial: Option<String>) -> Result<Typed> {
        self.screen.flush();
        reader.request(prompt, initial.unwrap_or_default());
        loop {
            let wake = tokio::select! {
                typed = reader.next() => return Ok(typed),
                wake = self.wake() => wake?,
            };
            match wake {
                Wake::Message(message) => self.on_event(message).await?,
                Wake::Port(news) => self.on_port(news),
                // At a terminal the editor has the keyboard, and reports Ctrl-C itself.
                Wake::Interrupt if self.interactive => {}
                Wake::Interrupt => {
                    self.interrupted = true;
                    return Ok(Typed::Interrupt);
                }
            }
        }
    }

    /// The command that Ctrl-D stands for; empty if the user stays.
    async fn ask_how_to_leave(&mut self, reader: &mut Reader) -> Result<String> {
        let choices = match self.rejoin {
            Some(_) => "[q]uit and end the job, [d]isconnect and leave it as it is, or [s]tay? ",
            None => "[q]uit or [s]tay? ",
        };
        Ok(match self.read(reader, choices.into(), None).await? {
            Typed::Line(line) if line.trim().starts_with(['q', 'y']) => "quit",
            Typed::Line(line) if line.trim().starts_with('d') => "disconnect",
            // A terminal that is gone gives nothing but ends.
            Typed::End if self.rejoin.is_some() => "disconnect",
            Typed::End => "quit",
            _ => "",
        }
        .into())
    }
}
