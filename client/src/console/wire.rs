//! The console's messages from the session, and the signals that can cut a wait short.

use anyhow::{Result, anyhow, bail};
use dbg_protocol::RankSet;
use dbg_protocol::session::{Command, FromSession, Reply, ToSession};
use tokio::sync::mpsc::UnboundedReceiver;

use super::Console;
use super::gpus::{FromPort, Ports};
use crate::hub::{Hub, ToConsole};
use crate::platform::{self, HangUp, Termination};
use crate::show::{self, Shown};
use crate::terminal::Interrupts;

const HUNG_UP: &str = "the terminal has hung up";
const NOT_RUN: &str = "the link is cut, and this command may not have run";

pub struct Wire {
    messages: UnboundedReceiver<ToConsole>,
    /// Numbers of output.
    shown: u64,
    acknowledged: u64,
    interrupts: Interrupts,
    hang_up: HangUp,
    terminate: Termination,
    /// The ranks whose part of the last reply was shown ahead of it.
    pub shown_early: RankSet,
    pub ports: Ports,
}

pub enum Wake {
    Message(FromSession),
    Port(FromPort),
    Interrupt,
}

impl Wire {
    pub fn new(messages: UnboundedReceiver<ToConsole>) -> Result<Self> {
        Ok(Self {
            messages,
            shown: 0,
            acknowledged: 0,
            interrupts: Interrupts::new()?,
            hang_up: platform::hang_ups()?,
            terminate: platform::terminations()?,
            shown_early: RankSet::default(),
            ports: Ports::new(),
        })
    }
}

impl Console {
    pub fn acknowledge(&mut self) {
        if std::mem::replace(&mut self.wire.acknowledged, self.wire.shown) != self.wire.shown {
            self.hub.send(ToSession::Seen(self.wire.shown));
        }
    }

    /// Can be cancelled without loss.
    pub async fn wake(&mut self) -> Result<Wake> {
        let cause = loop {
            // A burst of output is written in one piece.
            if self.screen.is_full() || self.wire.messages.is_empty() {
                self.screen.flush();
                self.acknowledge();
            }
            let Wire { messages, interrupts, hang_up, terminate, ports, .. } = &mut self.wire;
            tokio::select! {
                biased;
                () = std::future::ready(()), if self.screen.broken => break "standard output was closed",
                () = interrupts.next() => return Ok(Wake::Interrupt),
                _ = hang_up.recv() => break HUNG_UP,
                _ = terminate.recv() => break "terminated",
                Some(news) = ports.news.recv() => return Ok(Wake::Port(news)),
                message = messages.recv() => match message {
                    Some(ToConsole::Session(message)) => return Ok(Wake::Message(message)),
                    Some(ToConsole::Focus(ranks)) => {
                        self.screen.notice(format!("The focus is now {}.", ranks.named()));
                        (self.focus, self.listing) = (ranks, None);
                        self.typing.set_prompt(self.prompt());
                    }
                    None => break "the link to the job is lost",
                },
            }
        };
        Err(self.left_behind(cause))
    }

    /// For a wait on the hub, which lasts for as long as the link is cut. Messages keep their turn.
    pub async fn unless_left<T>(&mut self, wait: impl AsyncFnOnce(&Hub) -> T) -> Result<T> {
        let hub = self.hub.clone();
        let mut wait = std::pin::pin!(wait(&hub));
        let cause = loop {
            tokio::select! {
                biased;
                result = &mut wait => return Ok(result),
                () = self.wire.interrupts.next() => match hub.picture().is_cut {
                    true => break NOT_RUN,
                    false => self.interrupted = !self.interactive,
                },
                _ = self.wire.hang_up.recv() => break HUNG_UP,
                _ = self.wire.terminate.recv() => break "terminated",
            }
        };
        Err(self.left_behind(cause))
    }

    fn left_behind(&self, cause: &str) -> anyhow::Error {
        match &self.rejoin {
            Some(command) => anyhow!("{cause}. If the job still runs, it is left as it is: rejoin it with `{command}`"),
            None => anyhow!("{cause}"),
        }
    }

    /// Shows events until the reply is there. Ctrl-C makes the session answer early.
    pub async fn request(&mut self, ranks: RankSet, command: Command) -> Result<Reply> {
        self.wire.shown_early = RankSet::default();
        let id = self.hub.start_for_console(ranks, command, self.settle);
        loop {
            match self.wake().await? {
                Wake::Message(FromSession::Reply(answered, reply)) if answered == id => {
                    self.screen.started();
                    return Ok(reply);
                }
                Wake::Message(message) => self.on_event(message).await?,
                Wake::Port(news) => self.on_port(news),
                Wake::Interrupt if self.hub.picture().is_cut => {
                    return Err(self.left_behind(NOT_RUN));
                }
                Wake::Interrupt => {
                    self.interrupted = !self.interactive;
                    self.screen.say("");
                    self.hub.send(ToSession::Cancel(id));
                }
            }
        }
    }

    pub async fn on_event(&mut self, message: FromSession) -> Result<()> {
        match message {
            FromSession::Output(number, output) => {
                self.screen.output(output);
                self.wire.shown = number;
            }
            FromSession::Changed(report) => {
                let shown = self.absorb(&report);
                self.typing.set_prompt(self.prompt());
                self.screen.stopped(shown);
                self.screen.tell_end(report.status);
            }
            FromSession::Partial(_, answers) => {
                self.wire.shown_early |= &answers.ranks();
                let note = Some("Waiting for the other ranks; Ctrl-C gives up on them.".into());
                self.screen.event("partial", &Shown { note, ..show::answers(&answers, None) });
            }
            FromSession::Starting { ready, size } => self.screen.starting(ready, size),
            FromSession::Dropped(bytes) => {
                self.screen.notice(format!("{bytes} bytes of output are left out here. The job's own output has them."))
            }
            FromSession::Notice(text) => self.screen.notice(text),
            FromSession::TimeLeft(left) => {
                self.deadline = std::time::Instant::now().checked_add(left);
                if let Some(left) = self.short_time() {
                    self.screen.notice(format!("The scheduler ends the job in {left}."));
                    self.typing.set_prompt(self.prompt());
                }
            }
            FromSession::Verdict(verdict) => self.screen.verdict(&verdict),
            FromSession::Needs(need) => self.provide(need).await,
            FromSession::Simulator { rank, index } => self.on_simulator(rank, index).await,
            FromSession::Tunnel(parcel) => self.wire.ports.deliver(parcel),
            FromSession::Failed(cause) => bail!("{cause}"),
            FromSession::Ready { .. }
            | FromSession::Reply(..)
            | FromSession::Attended(_)
            | FromSession::Revised(_)
            | FromSession::TimelineChanged => {}
        }
        Ok(())
    }
}
