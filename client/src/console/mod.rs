//! The console: reads commands from a person or a script, and decides how the session ends.

mod editor;
mod gpus;
mod listing;
mod orders;
mod parse;
mod screen;
mod show;
mod table;
mod wire;

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use dbg_protocol::RankSet;
use dbg_protocol::action::Query;
use dbg_protocol::frame::Link;
use dbg_protocol::session::{Acceptance, Command, FromSession, ToSession};
use dbg_protocol::state::SourceLine;
use editor::{Reader, Typed, Typing};
use screen::Screen;
use wire::{Wake, Wire};

use crate::profile::Profile;
use crate::sources::Sources;
use crate::{cli, terminal};

/// Where the session is, which decides what leaving it means.
pub enum Place {
    /// It ends with this process.
    Local,
    /// On the cluster of this profile. `lasting` if it outlives its client.
    Remote { name: String, profile: Box<Profile>, lasting: bool },
}

/// A step of a tour: what to say, and the command to suggest.
pub struct Lesson {
    pub text: String,
    pub command: String,
}

struct Console {
    wire: Wire,
    screen: Screen,
    typing: Typing,
    /// `None` for a session that ends with its client.
    rejoin: Option<String>,
    cluster: Option<(String, Profile)>,
    sources: Sources,
    interactive: bool,
    settle: Duration,
    all: RankSet,
    focus: RankSet,
    /// Where `list` and `more` go on.
    listing: Option<SourceLine>,
    paging: Option<Query>,
    at_start: bool,
    failed: bool,
    left: bool,
    /// Ctrl-C has ended a script.
    interrupted: bool,
}

/// Returns the status to exit with.
pub async fn run(
    link: Link<FromSession, ToSession>,
    acceptance: Acceptance,
    place: Place,
    script: cli::Script,
    sources: Sources,
    tour: Vec<Lesson>,
) -> Result<i32> {
    let interactive =
        !script.batch && !script.json && std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let _modes = interactive.then(terminal::Modes::save);
    let (rejoin, cluster) = match place {
        Place::Local => (None, None),
        Place::Remote { name, profile, lasting } => {
            (lasting.then(|| format!("dbg listen {name}")), Some((name, *profile)))
        }
    };
    let typing = Typing::default();
    let mut console = Console {
        wire: Wire::new(link)?,
        screen: Screen::new(script.json, typing.clone()),
        typing,
        rejoin,
        cluster,
        sources,
        interactive,
        settle: script.settle.unwrap_or(Duration::from_secs(if interactive { 2 } else { 30 })),
        all: RankSet::default(),
        focus: RankSet::default(),
        listing: None,
        paging: None,
        at_start: false,
        failed: false,
        left: false,
        interrupted: false,
    };
    let outcome = console.converse(acceptance, script, tour.into()).await;
    if let Err(error) = &outcome {
        console.screen.failure(format!("{error:#}"));
    }
    console.screen.flush();
    console.wire.close().await;
    outcome?;
    Ok(if console.interrupted { 130 } else { i32::from(console.failed && !interactive) })
}

impl Console {
    async fn converse(
        &mut self,
        acceptance: Acceptance,
        script: cli::Script,
        mut tour: VecDeque<Lesson>,
    ) -> Result<()> {
        let Some(owner) = self.join(acceptance).await? else { return Ok(()) };
        let mut given = VecDeque::from(script.ex);
        let mut reader = (!script.batch).then(|| Reader::start(self.interactive.then(|| self.typing.clone())));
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
            self.request(self.all.clone(), Command::Quit).await?;
        }
        Ok(())
    }

    /// Waits until the ranks are ready. Tells whether the job ends with this client's script.
    async fn join(&mut self, acceptance: Acceptance) -> Result<Option<bool>> {
        self.send(ToSession::Accept(acceptance)).await?;
        loop {
            match self.wake().await? {
                Wake::Message(FromSession::Ready { attached, rejoined, mut report }) => {
                    tracing::info!("{} are ready", report.states.ranks().named());
                    (self.all, self.focus) = (report.states.ranks(), report.states.ranks());
                    self.screen.started();
                    self.match_checkouts(&report).await?;
                    self.review_report(&mut report);
                    self.tell_of_sources();
                    let shown = self.absorb(&report);
                    self.screen.event("ready", &shown);
                    return Ok(Some(attached || !rejoined));
                }
                Wake::Message(message) => self.on_event(message).await?,
                Wake::Port(news) => self.on_port(news).await?,
                Wake::Interrupt => {
                    self.interrupted = true;
                    return self.request(RankSet::default(), Command::Quit).await.map(|_| None);
                }
            }
        }
    }

    fn prompt(&self) -> String {
        format!("dbg [{}]> ", self.focus)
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
                Wake::Port(news) => self.on_port(news).await?,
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
