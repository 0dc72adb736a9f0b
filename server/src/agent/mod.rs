//! The agent: one process a node. It takes in the node's ranks, passes the session's
//! requests to an engine, and merges what comes back.

mod batch;
mod branch;
mod cores;
mod discover;
mod intake;
mod output;

use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use batch::Batch;
pub use branch::Uplink;
use dbg_protocol::agent::{Caller, FromAgent, NodeSetup, ToAgent};
use dbg_protocol::frame;
use dbg_protocol::job::{Attach, Mode};
use dbg_protocol::session::{Origin, Output};
use dbg_protocol::state::{Reason, State};
use dbg_protocol::tether::HEARTBEAT;
use dbg_protocol::{Groups, Rank, RankSet};
use futures_util::SinkExt;
use intake::{Intake, Porter};
use output::Pumps;
use rustix::thread::{CpuSet, sched_setaffinity};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::MissedTickBehavior;

use crate::engine::observer::Observer;
use crate::engine::observer::preload::Preloader;
use crate::engine::{Engine, Engines, Event, Origin as Start};
use crate::environment::host_name;
use crate::gpu::choice::Chooser;
use crate::gpu::tpc;
use crate::net::card;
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
    // A rank takes up to ten, with a gdb of its own.
    sys::process::raise_descriptor_limit();
    Ok(())
}

pub async fn run(ticket: &OsStr) -> Result<()> {
    let ticket = Ticket::decode(ticket)?;
    let (link, setup) = match connect(&ticket, host_name()).await {
        Ok(connected) => connected,
        Err(error) => {
            intake::refuse_all(format!("{error:#}")).await;
            return Err(error);
        }
    };
    let Uplink { mut incoming, outgoing, flushed } = link;
    let (engine_events, mut events) = unbounded_channel();
    let (intake_events, mut arrivals) = unbounded_channel();
    // The node is restored after the session has gone, so what is told of that has a queue of its own.
    let (node_news, mut from_node) = unbounded_channel();
    let log = node_news.clone();
    dbg_protocol::log::send_to(move |line| drop(log.send(FromAgent::Log(line.into()))));
    tracing::info!("runs on {}", host_name());
    let observer = Observer::start(&setup, engine_events.clone(), &outgoing);
    let mut heartbeat = tokio::time::interval(HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut agent = Agent {
        engine: Box::new(Engines::new(&setup, engine_events, observer.clone())),
        observer,
        mode: setup.mode,
        chooser: Arc::new(Chooser::new(&setup, node_news)),
        pumps: Pumps::new(outgoing.clone()),
        batch: Batch::new(outgoing.clone()),
        session: outgoing,
        roots: Vec::new(),
        unfinished: RankSet::default(),
    };
    match &setup.attach {
        Some(Attach::Cores { files, program }) => agent.open_cores(files, program.as_deref()),
        Some(target) => agent.attach(target, intake_events),
        None => {
            let preloader = (!setup.options.no_interposer).then(|| Preloader::of(&ticket));
            let (chooser, is_unattended) = (agent.chooser.clone(), setup.mode.is_unattended());
            intake::accept_all(Porter { events: intake_events, chooser, preloader, is_unattended });
        }
    }
    let (mut termination, mut poll) = (sys::process::termination()?, tokio::time::interval(tpc::POLL_INTERVAL));
    poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // A scheduler sends these to every process of a job.
    let _ignored = [SignalKind::user_defined1(), SignalKind::user_defined2()].map(signal);
    let mut session_killed = std::pin::pin!(end_of_neighbour(ticket.card.as_ref()));
    let kill = loop {
        tokio::select! {
            biased;
            Some(news) = from_node.recv() => agent.send(news),
            Some(arrival) = arrivals.recv() => agent.on_intake(arrival),
            message = incoming.recv() => match message {
                Some(ToAgent::End { kill }) => break kill,
                Some(message) => agent.on_message(message).await,
                // Without a session, the job is worth more running on than ended.
                _ => break false,
            },
            _ = &mut termination => break false,
            () = &mut session_killed => break false,
            _ = heartbeat.tick() => agent.send(FromAgent::Alive),
            () = agent.batch.due() => agent.batch.flush(),
            _ = poll.tick(), if agent.chooser.simulators().any_to_come() => agent.chooser.simulators().poll(),
            Some(event) = events.recv() => agent.on_event(event).await,
        }
    };

    drop(arrivals);
    let (chooser, own) = (agent.chooser.clone(), agent.own_processes());
    if kill {
        agent.roots.iter().for_each(|root| root.kill());
    }
    let _ = tokio::time::timeout(RELEASE_TIMEOUT, agent.engine.end(kill)).await;
    agent.pumps.drain_all().await;
    let passing_on = agent.pumps.stop_copying();
    if kill || setup.attach.is_some() {
        // An attached job runs on, and so counts as work that a reset would hit.
        chooser.restore(if kill { &own } else { &[] }).await;
    }
    std::iter::from_fn(|| from_node.try_recv().ok()).for_each(|news| drop(agent.session.send(news)));
    drop((agent.batch, agent.session));
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, flushed).await;
    // Ranks that were let go still write into our pipes.
    let patience = if kill { Duration::from_secs(1) } else { Duration::MAX };
    let _ = tokio::time::timeout(patience, passing_on).await;
    chooser.restore(&[]).await;
    Ok(())
}

/// The link to a session that was killed only falls silent. On its own node, that can be seen sooner.
async fn end_of_neighbour(card: &std::path::Path) {
    let Some(session) = card::owner(card).and_then(|owner| owner.nearby()) else { return std::future::pending().await };
    while !session.has_ended() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Joins the session as the agent of this host.
pub async fn connect(ticket: &Ticket, host: String) -> Result<(Uplink, NodeSetup)> {
    let invitation = card::read_fresh(ticket.card.as_ref()).await?;
    if invitation.fingerprint != ticket.fingerprint {
        bail!("{} is not this job's card", ticket.card);
    }
    let mut link = frame::link::<(), _>(invitation.dial().await?);
    link.send(Caller::Agent { run: ticket.run, host }).await?;
    let mut link = frame::relink(link);
    match frame::receive(&mut link).await? {
        ToAgent::Setup(setup) => Ok((branch::start(link, invitation.reach()), setup)),
        _ => bail!("the job is being ended"),
    }
}

struct Agent {
    engine: Box<dyn Engine>,
    observer: Arc<Observer>,
    mode: Mode,
    chooser: Arc<Chooser>,
    pumps: Pumps,
    batch: Batch,
    session: UnboundedSender<FromAgent>,
    /// The processes that the launcher started. One may be a script that outlives its program.
    roots: Vec<sys::process::Handle>,
    /// The ranks that have not reached their exit.
    unfinished: RankSet,
}

impl Agent {
    fn attach(&mut self, target: &Attach, events: UnboundedSender<Intake>) {
        let found = match discover::ranks(target) {
            Ok(found) => found,
            Err(error) => return self.send(FromAgent::Failed(format!("{error:#}"))),
        };
        self.unfinished = found.keys().copied().collect();
        self.send(FromAgent::Found(self.unfinished.clone()));
        if self.mode == Mode::Observing {
            for (rank, pid) in found {
                self.observer.add(rank, pid);
                self.observer.on_change(rank, &State::Running);
            }
            return self.send(FromAgent::States(Groups::of(self.unfinished.clone(), State::Running)));
        }
        let chooser = self.chooser.clone();
        tokio::spawn(async move {
            for (rank, pid) in found {
                let _ = events.send(match chooser.debugger(rank, pid).await {
                    Ok(debugger) => Intake::Found(rank, pid, Start::Attached, debugger),
                    Err(error) => Intake::Failed(rank, format!("{}: {error:#}", host_name())),
                });
            }
        });
    }

    async fn on_message(&mut self, message: ToAgent) {
        match message {
            ToAgent::Act(id, ranks, action) => {
                self.batch.expect(id, ranks.clone());
                self.engine.act(id, &ranks, &action);
            }
            ToAgent::Credit(bytes) => self.pumps.credit(bytes),
            ToAgent::Provide(provisions) => drop(self.chooser.provisions.send_replace(provisions)),
            ToAgent::Tunnel(parcel) => self.chooser.simulators().deliver(parcel),
            ToAgent::Vacate => {
                self.engine.freeze();
                self.chooser.restore(&self.own_processes()).await;
            }
            ToAgent::Setup(_) | ToAgent::Tree(_) | ToAgent::End { .. } => {}
        }
    }

    fn own_processes(&self) -> Vec<i32> {
        self.roots.iter().map(|root| root.pid).collect()
    }

    fn on_intake(&mut self, intake: Intake) {
        match intake {
            Intake::Arrived(arrival, descriptors) => {
                self.send(FromAgent::Arrived { rank: arrival.rank, size: arrival.size });
                self.unfinished.insert(arrival.rank);
                self.roots.extend(sys::process::Handle::of(arrival.pid));
                self.pumps.start(arrival.rank, descriptors);
            }
            Intake::AtProgram(rank, process, debugger) => {
                let origin = match self.mode {
                    Mode::Unattended { stops_at_main } => Start::Unattended { stops_at_main },
                    _ => Start::Launched,
                };
                self.on_intake(Intake::Found(rank, process.take(), origin, debugger));
            }
            Intake::Found(rank, pid, origin, debugger) => {
                tracing::info!("rank {rank} is process {pid} on {}, under {}", host_name(), debugger.program.display());
                self.observer.add(rank, pid);
                self.engine.adopt(rank, pid, origin, debugger);
            }
            Intake::Stranded(pid) => self.roots.extend(sys::process::Handle::of(pid)),
            Intake::Remark(rank, text) => self.send(FromAgent::Remark(RankSet::one(rank), text)),
            Intake::Failed(rank, cause) => self.fail(rank, cause),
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
                self.observer.on_change(rank, &state);
                if state != State::Running {
                    self.pumps.drain_in_turn(rank).await;
                }
                let exiting = matches!(state.reason(), Some(Reason::Exiting { .. }));
                if exiting || matches!(state, State::Exited(_) | State::Killed(_)) {
                    self.unfinished -= &RankSet::one(rank);
                }
                // The last rank is held until the session hears of it, and the scheduler may kill the agent with it.
                if self.unfinished.is_empty() {
                    self.chooser.restore(&self.own_processes()).await;
                }
                self.batch.changed(Groups::of(RankSet::one(rank), state));
            }
            Event::Answered(id, rank, answer) => self.batch.answered(id, Groups::of(RankSet::one(rank), answer)),
            Event::Remark(rank, text) => self.send(FromAgent::Remark(RankSet::one(rank), text)),
            Event::Logged(rank, text, backlog) => {
                self.pumps.log(Output { origin: Origin::LogPoint(rank), text }, backlog)
            }
            Event::Failed(rank, cause) => self.fail(rank, format!("rank {rank} on {}: {cause}", host_name())),
        }
    }

    fn send(&self, message: FromAgent) {
        let _ = self.session.send(message);
    }
}
