//! The console's link to the session, and the signals that can cut a wait short.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use dbg_protocol::RankSet;
use dbg_protocol::frame::Link;
use dbg_protocol::session::{Command, FromSession, Reply, Request, RequestId, ToSession};
use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Console;
use super::gpus::{FromPort, Ports};
use super::show::{self, Shown};

pub struct Wire {
    link: Link<FromSession, ToSession>,
    last_request: RequestId,
    /// Numbers of output.
    shown: u64,
    acknowledged: u64,
    interrupt: Signal,
    hang_up: Signal,
    terminate: Signal,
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
    pub fn new(link: Link<FromSession, ToSession>) -> Result<Self> {
        let (interrupt, hang_up, terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
        Ok(Self {
            link,
            last_request: 0,
            shown: 0,
            acknowledged: 0,
            interrupt,
            hang_up,
            terminate,
            shown_early: RankSet::default(),
            ports: Ports::new(),
        })
    }

    /// If the link is lost, the next read says so, after the messages that did arrive.
    async fn acknowledge(&mut self) {
        if std::mem::replace(&mut self.acknowledged, self.shown) != self.shown {
            let _ = self.link.send(ToSession::Seen(self.shown)).await;
        }
    }

    pub async fn close(&mut self) {
        let close = async {
            self.acknowledge().await;
            self.link.close().await
        };
        let _ = tokio::time::timeout(Duration::from_secs(1), close).await;
    }
}

impl Console {
    pub async fn send(&mut self, message: ToSession) -> Result<()> {
        self.wire.link.send(message).await.map_err(|_| self.left_behind("the link to the job is lost"))
    }

    /// Can be cancelled without loss.
    pub async fn wake(&mut self) -> Result<Wake> {
        // A burst of output is written in one piece.
        if let Some(Some(Ok(message))) =
            (!self.screen.is_full()).then(|| self.wire.link.next().now_or_never()).flatten()
        {
            return Ok(Wake::Message(message));
        }
        self.screen.flush();
        self.wire.acknowledge().await;
        let Wire { link, interrupt, hang_up, terminate, ports, .. } = &mut self.wire;
        let cause = tokio::select! {
            biased;
            () = std::future::ready(()), if self.screen.broken => "standard output was closed",
            _ = interrupt.recv() => return Ok(Wake::Interrupt),
            _ = hang_up.recv() => "the terminal has hung up",
            _ = terminate.recv() => "terminated",
            Some(news) = ports.news.recv() => return Ok(Wake::Port(news)),
            message = link.next() => match message {
                Some(Ok(message)) => return Ok(Wake::Message(message)),
                _ => "the link to the job is lost",
            },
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
        self.wire.last_request += 1;
        self.wire.shown_early = RankSet::default();
        let id = self.wire.last_request;
        self.send(ToSession::Request(Request { id, ranks, command, settle: self.settle })).await?;
        loop {
            match self.wake().await? {
                Wake::Message(FromSession::Reply(answered, reply)) if answered == id => {
                    self.screen.started();
                    return Ok(reply);
                }
                Wake::Message(message) => self.on_event(message).await?,
                Wake::Port(news) => self.on_port(news).await?,
                Wake::Interrupt => {
                    self.interrupted = !self.interactive;
                    self.screen.say("");
                    self.send(ToSession::Cancel(id)).await?;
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
            FromSession::Changed(mut report) => {
                self.review_report(&mut report);
                self.tell_of_sources();
                let shown = self.absorb(&report);
                self.screen.event("stopped", &shown);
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
            FromSession::Needs(need) => self.provide(need).await?,
            FromSession::Simulator { rank, index } => self.on_simulator(rank, index).await,
            FromSession::Tunnel(parcel) => self.wire.ports.deliver(parcel),
            FromSession::Failed(cause) => bail!("{cause}"),
            FromSession::Ready { .. } | FromSession::Reply(..) | FromSession::Revised(_) => {}
        }
        Ok(())
    }
}
