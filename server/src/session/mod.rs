//! The session: the process in the job that owns all that must outlive a lost link.
//!
//! Its state is one `Job` value. Tasks for clients, agents and the launcher change it,
//! and wait for each other's changes.

mod breakpoints;
mod client;
mod commands;
mod comms;
mod control;
mod deadline;
mod findings;
mod gpus;
mod job;
mod launch;
mod nodes;
mod output;
mod run;
mod sources;
mod stall;
mod tethers;
mod tree;
mod unattended;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use dbg_protocol::agent::Caller;
use dbg_protocol::frame::{self, Pipe};
use dbg_protocol::job::{Attach, Offer, Options};
use dbg_protocol::session::{FromSession, ToSession};
use futures_util::future::OptionFuture;
use futures_util::{FutureExt, SinkExt};
use job::{Job, Phase};
use launch::Plan;
use output::OutputLog;
use rustix::process::Signal;
use tokio::signal::unix::SignalKind;
use tokio::sync::watch;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
pub use unattended::NotStarted;

use crate::Locked;
use crate::net::card::{self, Folder, Kind};
use crate::net::door::Door;
use crate::records::Records;
use crate::{environment, sys};

pub enum Work {
    Launch(Launch),
    Attach(Attach),
}

#[derive(Clone)]
pub struct Launch {
    pub command: Vec<OsString>,
    pub program: Option<String>,
    pub setup: Vec<String>,
    pub stdin: Option<PathBuf>,
    /// Whether this node stands for those of the ranks, so that the programs are checked here.
    pub checked: bool,
}

pub enum Front {
    /// One client, in this process. `terminal` tells whether it shows output on one.
    Local { client: Pipe, terminal: bool },
    /// Offered to the user's desktops. It has an id already if one of them has launched it.
    Connect { id: Option<String> },
    /// As `Connect`, but a client in this process may start it, and then watches it. Without `invites`, that is at once.
    Unattended { watchman: Pipe, invites: bool },
    /// One client on a desktop, for which a relay started this session.
    Remote { client: Pipe, id: String },
}

struct Session {
    /// It can be revised until a client accepts it.
    plan: Mutex<Arc<Plan>>,
    offer: Offer,
    local: bool,
    job: watch::Sender<Job>,
    output: OutputLog,
    sources: sources::Sources,
    clients: TaskTracker,
    tunnels: Mutex<gpus::Tunnels>,
    /// Keeps the debugger host alive.
    claim: tokio::sync::Mutex<Option<Pipe>>,
    /// Taken to examine the ranks, since the halts of one examination would spoil the evidence of another.
    examination: tokio::sync::Mutex<()>,
}

/// Returns the status to exit with: the launcher's, if the program ran to its end.
pub async fn serve(work: Work, options: Options, mut front: Front) -> Result<i32> {
    let local = matches!(front, Front::Local { .. });
    let connect = matches!(front, Front::Connect { .. } | Front::Unattended { .. });
    let invites = !matches!(front, Front::Unattended { invites: false, .. });
    let given_id = match &front {
        Front::Connect { id } => id.clone(),
        Front::Remote { id, .. } => Some(id.clone()),
        Front::Local { .. } | Front::Unattended { .. } => None,
    };
    given_id.iter().for_each(|id| Records::start_log(id));
    // In the client's process, signals are the console's.
    let mut termination = if local { std::future::pending().boxed() } else { sys::process::termination()?.boxed() };
    let is_watched = matches!(front, Front::Unattended { .. });
    let mut forwarded = is_watched.then(|| tokio::signal::unix::signal(SignalKind::user_defined2())).transpose()?;
    let prepare = async {
        let mut plan = Plan::prepare(work, connect, matches!(front, Front::Local { terminal: true, .. })).await?;
        let (door, folder) = (Door::open(plan.reach(connect)).await?, Folder::locate(None)?);
        let card = folder.post(if connect { Kind::Job } else { Kind::Local }, &door.invitation)?;
        plan.address(&card, &door.invitation);
        anyhow::Ok((plan, door, folder, card))
    };
    let (plan, mut door, folder, card) = match (prepare.await, &mut front) {
        (Ok(prepared), _) => prepared,
        (Err(error), Front::Connect { .. }) => return Err(error).inspect_err(|error| tracing::warn!("{error:#}")),
        (Err(error), Front::Unattended { .. }) => return Err(error.context(NotStarted)),
        (Err(error), Front::Local { client, .. } | Front::Remote { client, .. }) => {
            tracing::warn!("{error:#}");
            let mut link = frame::link::<ToSession, _>(std::mem::replace(client, Box::new(tokio::io::empty())));
            frame::receive(&mut link).await?;
            link.send(FromSession::Failed(format!("{error:#}"))).await?;
            return Err(error);
        }
    };
    let id = given_id.clone().unwrap_or_else(|| card::name(&door.invitation).into());
    if !local && given_id.is_none() {
        Records::start_log(&id);
    }
    tracing::info!("session {id} runs on {}, in {:?}", environment::host_name(), crate::scheduler::allocation());
    let offer = Offer {
        id,
        card: card::name(&door.invitation).into(),
        user: environment::user_name(),
        host: environment::host_name(),
        command: plan.description(),
        folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into(),
        ranks: plan.count(),
        options,
        allocation: crate::scheduler::allocation(),
        launched: given_id.is_some(),
        started: false,
        attended: false,
        unattended: false,
        held: false,
        invites,
    };
    let (job, output) = (watch::Sender::new(Job::default()), OutputLog::new(local));
    let session = Arc::new(Session {
        plan: Mutex::new(Arc::new(plan)),
        offer,
        local,
        job,
        output,
        sources: Default::default(),
        clients: TaskTracker::new(),
        tunnels: Default::default(),
        claim: Default::default(),
        examination: Default::default(),
    });
    match front {
        Front::Local { client, .. } | Front::Remote { client, .. } => {
            let session = session.clone();
            session.clients.clone().spawn(async move {
                client::serve(&session, frame::link(client), false).await;
                // Nobody else can join, so nobody would ever end the job.
                session.quit().await;
            });
        }
        Front::Unattended { watchman, .. } => drop(tokio::spawn(session.clone().serve_watchman(watchman))),
        Front::Connect { .. } => {}
    }
    if connect && invites && given_id.is_none() {
        eprintln!(
            "dbg: waiting for a desktop; run `dbg listen PROFILE` there. They meet in {}.",
            folder.base().display()
        );
    }
    let _clock = AbortOnDropHandle::new(tokio::spawn(session.clone().follow_deadline()));

    let (mut poll, mut called, mut signal) = (tokio::time::interval(card::POLL_INTERVAL), HashSet::new(), None);
    let mut was_held = false;
    loop {
        tokio::select! {
            pipe = door.accept() => drop(tokio::spawn(answer(session.clone(), pipe))),
            _ = poll.tick(), if connect && session.job.borrow().is_sought() => {
                if session.job.borrow().is_unattended() {
                    poll.reset_after(unattended::POLL_INTERVAL);
                }
                // A crash outdates the offers that relays have, and they may be unable to call.
                let is_held = session.job.borrow().is_held();
                if !std::mem::replace(&mut was_held, is_held) && is_held && !invites {
                    called.clear();
                }
                for card in folder.list(Kind::Relay).into_iter().filter(|card| called.insert(card.clone())) {
                    tokio::spawn(call_relay(session.clone(), card));
                }
            }
            number = &mut termination, if signal.is_none() => {
                signal = Some(number);
                let (session, cause) = (session.clone(), format!("the job was ended by {}", sys::process::signal_name(number)));
                tokio::spawn(async move {
                    let is_unattended = session.job.borrow().is_unattended();
                    if is_unattended { session.pass_on(number).await } else { session.fail(cause).await }
                });
            }
            Some(_) = OptionFuture::from(forwarded.as_mut().map(|own| own.recv())) => session.job.borrow().run.signal_launchers(Signal::USR2),
            () = session.until(Job::is_over) => break,
        }
    }
    drop(card);
    sys::process::restore_descriptor_limit();
    session.change(|job| job.phase = Phase::Over);
    session.release_debugger_host().await;
    session.clients.close();
    let _ = tokio::time::timeout(Duration::from_secs(5), session.clients.wait()).await;
    let job = session.job.borrow();
    match (&job.failure, signal) {
        _ if job.is_unattended()
            && let Some(status) = job.run.status =>
        {
            Ok(status.max(job.run.cut_short.into()))
        }
        (_, Some(number)) => Ok(128 + number),
        (Some(cause), _) => bail!("{cause}"),
        _ => Ok(job.run.natural_status().unwrap_or(0)),
    }
}

async fn answer(session: Arc<Session>, pipe: Pipe) {
    let mut link = frame::link::<Caller, ()>(pipe);
    match frame::receive(&mut link).await {
        Ok(Caller::Agent { run, host }) => nodes::serve(&session, frame::relink(link), run, host).await,
        Ok(Caller::Relay) => client::offer(session, frame::relink(link)).await,
        Err(_) => {}
    }
}

/// A relay dials every job too, so a failure here matters only if that fails as well; the relay reports it.
async fn call_relay(session: Arc<Session>, card: PathBuf) {
    if let Ok(pipe) = async { card::read(&card)?.dial().await }.await {
        client::offer(session, frame::link(pipe)).await;
    }
}

impl Session {
    fn plan(&self) -> Arc<Plan> {
        self.plan.locked().clone()
    }

    async fn revise(&self, command: Option<Vec<String>>, ranks: Option<u32>) -> Result<(String, Option<u32>)> {
        let plan = self.plan().revised(command, ranks).await?;
        anyhow::ensure!(self.job.borrow().phase == Phase::Offered, "the job has been started meanwhile");
        let summary = (plan.description(), plan.count());
        *self.plan.locked() = Arc::new(plan);
        Ok(summary)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Job) -> T) -> T {
        let mut result = None;
        self.job.send_modify(|job| result = Some(change(job)));
        result.expect("the closure has run")
    }

    async fn until(&self, condition: impl FnMut(&Job) -> bool) {
        let _ = self.job.subscribe().wait_for(condition).await;
    }

    /// Tells whether the condition came true in time.
    async fn within(&self, patience: Duration, condition: impl FnMut(&Job) -> bool) -> bool {
        tokio::time::timeout(patience, self.until(condition)).await.is_ok()
    }

    async fn fail(&self, cause: String) {
        tracing::warn!("{cause}");
        self.change(|job| job.failure = job.failure.take().or(Some(cause)));
        self.end_run().await;
        self.change(|job| job.phase = Phase::Over);
    }

    /// Ranks that the user has let go run to their end.
    async fn quit(&self) {
        if self.plan().is_launch() && self.job.borrow().run.is_detached() {
            return self.until(|job| job.run.status.is_some()).await;
        }
        self.end_run().await;
        self.change(|job| job.phase = Phase::Over);
    }
}
