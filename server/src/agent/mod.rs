//! The agent: one process a node. It takes in the node's ranks, passes the session's
//! requests to an engine, and merges what comes back.

mod batch;
mod discover;
mod intake;
mod output;

use std::ffi::OsStr;
use std::time::Duration;

use anyhow::{Result, bail};
use batch::Batch;
use dbg_protocol::Rank;
use dbg_protocol::agent::{Caller, FromAgent, NodeSetup, ToAgent};
use dbg_protocol::frame::{self, Link};
use dbg_protocol::session::{Origin, Output};
use dbg_protocol::state::State;
use futures_util::{SinkExt, StreamExt};
use intake::Intake;
use output::Pumps;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::engine::gdb::GdbEngine;
use crate::engine::{Engine, Event, Origin as Start};
use crate::environment::host_name;
use crate::net::{self, card};
use crate::sys;
use crate::ticket::Ticket;

/// Ample for a debugger to take its breakpoints out of a rank.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// The agent is born from a rank. This sheds what it got from it, and so must precede any thread.
pub fn stand_alone() -> Result<()> {
    sys::process::close_inherited()?;
    let mut every_cpu = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| every_cpu.set(cpu));
    // The kernel narrows this to the job's CPUs. A refusal only costs speed.
    let _ = sched_setaffinity(None, &every_cpu);
    // Each rank takes about ten descriptors.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    Ok(())
}

pub async fn run(ticket: &OsStr) -> Result<()> {
    let ticket = Ticket::decode(ticket)?;
    let (link, setup) = match connect(&ticket).await {
        Ok(connected) => connected,
        Err(error) => {
            intake::refuse_all(format!("{error:#}")).await;
            return Err(error);
        }
    };
    let net::Queued { mut incoming, outgoing, flushed } = net::queued(link);
    let (engine_events, mut events) = unbounded_channel();
    let (intake_events, mut arrivals) = unbounded_channel();
    let engine = match start(&setup, engine_events, &outgoing) {
        Ok(engine) => engine,
        Err(error) => {
            let _ = outgoing.send(FromAgent::Failed(format!("{error:#}")));
            // Closing first would let the launcher's failure overtake the cause.
            incoming.next().await;
            drop(outgoing);
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, flushed).await;
            return Ok(());
        }
    };
    if setup.attach.is_none() {
        intake::accept_all(intake_events);
    }
    let mut agent = Agent {
        engine,
        pumps: Pumps::new(outgoing.clone()),
        batch: Batch::new(outgoing.clone()),
        session: outgoing,
        roots: Vec::new(),
    };
    let mut termination = sys::process::termination()?;
    let kill = loop {
        tokio::select! {
            message = incoming.next() => match message {
                Some(Ok(ToAgent::Act(id, ranks, action))) => {
                    agent.batch.expect(id, ranks.clone());
                    agent.engine.act(id, &ranks, &action);
                }
                Some(Ok(ToAgent::Credit(bytes))) => agent.pumps.credit(bytes),
                Some(Ok(ToAgent::End { kill })) => break kill,
                // Without a session, the job is worth more running on than ended.
                _ => break false,
            },
            Some(arrival) = arrivals.recv() => agent.on_intake(arrival),
            Some(event) = events.recv() => agent.on_event(event).await,
            () = agent.batch.due() => agent.batch.flush(),
            _ = &mut termination => break false,
        }
    };

    if kill {
        agent.roots.iter().for_each(|root| root.kill());
    }
    let _ = tokio::time::timeout(RELEASE_TIMEOUT, agent.engine.end(kill)).await;
    let passing_on = agent.pumps.stop_copying();
    drop((agent.batch, agent.session, arrivals));
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, flushed).await;
    // Ranks that were let go still write into our pipes.
    let patience = if kill { Duration::from_secs(1) } else { Duration::MAX };
    let _ = tokio::time::timeout(patience, passing_on).await;
    Ok(())
}

async fn connect(ticket: &Ticket) -> Result<(Link<ToAgent, FromAgent>, NodeSetup)> {
    let invitation = card::read_fresh(ticket.card.as_ref()).await?;
    if invitation.fingerprint != ticket.fingerprint {
        bail!("{} is not this job's card", ticket.card);
    }
    let mut link = frame::link::<(), _>(invitation.dial().await?);
    link.send(Caller::Agent { run: ticket.run, host: host_name() }).await?;
    let mut link = frame::relink(link);
    match frame::receive(&mut link).await? {
        ToAgent::Setup(setup) => Ok((link, setup)),
        _ => bail!("the job is being ended"),
    }
}

fn start(
    setup: &NodeSetup,
    events: UnboundedSender<Event>,
    session: &UnboundedSender<FromAgent>,
) -> Result<Box<dyn Engine>> {
    let mut engine = Box::new(GdbEngine::new(setup, events)?);
    if let Some(target) = &setup.attach {
        let found = discover::ranks(target)?;
        let _ = session.send(FromAgent::Found(found.keys().copied().collect()));
        found.into_iter().for_each(|(rank, pid)| engine.adopt(rank, pid, Start::Attached));
    }
    Ok(engine)
}

struct Agent {
    engine: Box<dyn Engine>,
    pumps: Pumps,
    batch: Batch,
    session: UnboundedSender<FromAgent>,
    /// The processes that the launcher started. One may be a script that outlives its program.
    roots: Vec<sys::process::Handle>,
}

impl Agent {
    fn on_intake(&mut self, intake: Intake) {
        match intake {
            Intake::Arrived(arrival, descriptors) => {
                self.send(FromAgent::Arrived { rank: arrival.rank, size: arrival.size });
                self.roots.extend(sys::process::Handle::of(arrival.pid));
                self.pumps.start(arrival.rank, descriptors);
            }
            Intake::AtProgram { rank, pid } => self.engine.adopt(rank, pid, Start::Launched),
            Intake::Failed { rank, cause } => self.fail(rank, format!("rank {rank} on {} {cause}", host_name())),
        }
    }

    /// The rank's output goes first, since it may hold the reason.
    fn fail(&self, rank: Rank, cause: String) {
        let (drained, session) = (self.pumps.drain(rank), self.session.clone());
        tokio::spawn(async move {
            drained.await;
            let _ = session.send(FromAgent::Failed(cause));
        });
    }

    async fn on_event(&mut self, event: Event) {
        match event {
            Event::Changed(rank, state) => {
                if state != State::Running {
                    self.pumps.drain(rank).await;
                }
                self.batch.changed(rank, state);
            }
            Event::Answered(id, rank, answer) => self.batch.answered(id, rank, answer),
            Event::Logged(rank, text) => self.pumps.copy(Output { origin: Origin::LogPoint(rank), text }),
            Event::Failed(rank, cause) => self.fail(rank, format!("rank {rank} on {}: {cause}", host_name())),
        }
    }

    fn send(&self, message: FromAgent) {
        let _ = self.session.send(message);
    }
}
