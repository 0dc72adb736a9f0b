//! Starting and ending a run.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use dbg_protocol::RankSet;
use dbg_protocol::agent::{NodeSetup, ToAgent};
use dbg_protocol::job::{Attach, Engine, Mode};
use dbg_protocol::session::{Acceptance, Origin, Output};
use dbg_protocol::state::State;
use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::Child;
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use super::job::{Job, Phase};
use super::launch::Target;
use crate::Locked;
use crate::environment;
use crate::sys::process::{Handle, raise_descriptor_limit, restore_descriptor_limit};

/// Where nothing tells the size of a job, it is complete when no rank has come for this long.
const QUIET: Duration = Duration::from_secs(2);
/// How long a launcher gets to tidy up after each request to end.
const GRACE: Duration = Duration::from_secs(5);
/// How much longer than the launcher its streams and its agents' news may take.
const STRAGGLERS: Duration = Duration::from_secs(1);
const NO_RANKS: &str = "the job has no ranks at the moment; it may be before or after its parallel part";
const LAST_WORDS: usize = 40;

pub type Tail = Arc<Mutex<VecDeque<String>>>;

impl Session {
    pub async fn begin(self: Arc<Self>, acceptance: Acceptance) {
        let (mode, plan) = (self.job.borrow().node_setup.mode, self.plan());
        let options = acceptance.choices.unwrap_or(self.offer.options.clone().or(acceptance.defaults));
        let mut node_setup = NodeSetup { options, mode, ..NodeSetup::default() };
        if let Target::Attach(target, _) = &plan.target {
            node_setup.attach = Some(target.clone());
        }
        if mode.is_unattended() || matches!(node_setup.attach, Some(Attach::Cores { .. })) {
            let options = &mut node_setup.options;
            (options.engine, options.gpu_ranks, options.aslr) = (Some(Engine::Native), None, true);
        }
        match environment::after_setup(&acceptance.setup).await {
            Ok(variables) => {
                node_setup.debugger_variables = variables
                    .into_iter()
                    .filter(|(name, value)| std::env::var_os(name).as_ref() != Some(value))
                    .collect()
            }
            Err(error) => self.change(|job| {
                job.notices.push(format!("The debugger starts without the profile's set-up lines: {error:#}"))
            }),
        }
        self.change(|job| job.node_setup = node_setup);
        if mode.is_unattended() {
            return self.begin_unattended().await;
        }
        match self.start_run().await {
            Ok(()) => {
                self.run_to_simulators().await;
                self.change(|job| job.phase = Phase::Ready);
            }
            Err(_) if self.job.borrow().run.cut_short => {}
            Err(error) => self.fail(format!("{error:#}")).await,
        }
    }

    /// Returns when every rank is ready.
    pub async fn start_run(self: &Arc<Self>) -> Result<()> {
        let commands = {
            let job = self.job.borrow();
            anyhow::ensure!(!job.run.cut_short, "the job is being ended");
            self.plan().commands(&job.node_setup, job.run.number)?
        };
        let spawn = |command: std::process::Command| {
            let name = command.get_program().to_owned();
            tracing::info!("starts {}", name.display());
            tokio::process::Command::from(command).spawn().with_context(|| format!("cannot start {}", name.display()))
        };
        // Each node may take a descriptor or two, and the user's launcher must get the user's limit.
        if self.plan().is_launch() {
            restore_descriptor_limit()
        } else {
            raise_descriptor_limit()
        }
        let children = commands.into_iter().map(spawn).collect::<Result<Vec<_>>>()?;
        raise_descriptor_limit();
        self.change(|job| {
            job.run.launchers = children.iter().filter_map(|child| Handle::of(child.id()? as i32)).collect();
            job.run.findings.start = std::time::Instant::now();
        });
        let (plan, tail) = (self.plan(), Tail::default());
        tokio::spawn(self.clone().supervise(children, tail.clone()));
        if self.job.borrow().node_setup.mode == Mode::Observing {
            return self.gather_observers().await;
        }
        tokio::spawn(self.clone().watch_for_stalls());
        let is_attended = !self.job.borrow().is_unattended();
        let _reporter = is_attended.then(|| AbortOnDropHandle::new(tokio::spawn(self.clone().report_stalls(tail))));

        let is_complete = |job: &Job| match &plan.target {
            Target::Launch { line, .. } => job.run.size.or(line.count).map(|size| job.run.arrived.len() >= size),
            Target::Attach(_, nodes) => {
                Some(job.run.nodes.iter().filter(|node| node.searched).count() == nodes.count())
            }
        };
        let has_failed = |job: &Job| job.failure.is_some() || job.run.status.is_some();
        loop {
            let guessed =
                |job: &Job| !job.run.arrived.is_empty() && job.run.arrived == RankSet::all(job.run.arrived.len());
            self.until(|job| {
                has_failed(job) || (job.run.all_ready() && is_complete(job).unwrap_or_else(|| guessed(job)))
            })
            .await;
            let (known, seen) = (is_complete(&self.job.borrow()).is_some(), self.job.borrow().run.arrived.len());
            if known || has_failed(&self.job.borrow()) || !self.within(QUIET, |job| job.run.arrived.len() > seen).await
            {
                break;
            }
        }

        if !has_failed(&self.job.borrow()) {
            self.grow_tree().await;
        }
        self.change(Job::publish_remarks);
        let has_ended = self.job.borrow().run.status.is_some();
        let absent = if has_ended { self.absentees().await } else { None }
            .map(|absent| format!("; {absent}"))
            .unwrap_or_default();
        let (job, command) = (self.job.borrow(), plan.description());
        let ready = job.run.states.ranks();
        let unknown = job.node_setup.options.gpu_ranks.as_ref().filter(|ranks| (&ranks.0 & &ready).is_empty());
        match (&job.failure, job.run.status) {
            (Some(cause), _) => Err(anyhow!("{cause}{absent}")),
            (_, Some(status)) if ready.is_empty() => {
                bail!("the launcher ended with status {status} before any rank was ready{absent}. It was `{command}`")
            }
            (_, Some(status)) if !job.run.all_ready() || is_complete(&job) == Some(false) => {
                bail!(
                    "the launcher ended with status {status} when only {} had started{absent}. It was `{command}`",
                    ready.named()
                )
            }
            _ if ready.is_empty() => {
                bail!(NO_RANKS)
            }
            _ => unknown.map_or(Ok(()), |ranks| {
                bail!("--gpu-ranks names {}, but the job has {}", ranks.0.named(), ready.named())
            }),
        }
    }

    /// A node that does not answer is a finding, and so no failure.
    async fn gather_observers(&self) -> Result<()> {
        let plan = self.plan();
        let Target::Attach(_, nodes) = &plan.target else { return Ok(()) };
        let heard = |job: &Job| job.run.nodes.iter().filter(|node| node.searched).count();
        let is_ready = |job: &Job| job.run.all_ready();
        loop {
            let count = heard(&self.job.borrow());
            let is_over = |job: &Job| {
                job.failure.is_some() || job.run.launcher_ended || heard(job) == nodes.count() && is_ready(job)
            };
            let has_news =
                self.within(if count == 0 { GRACE * 4 } else { GRACE }, |job| is_over(job) || heard(job) > count).await;
            if !has_news || is_over(&self.job.borrow()) {
                break;
            }
        }
        let is_whole = heard(&self.job.borrow()) == nodes.count();
        let hosts = if is_whole { Vec::new() } else { nodes.hosts().await };
        self.change(|job| {
            job.failure.clone().map_or(Ok(()), |cause| Err(anyhow!(cause)))?;
            job.run.findings.silent_hosts = job.run.unheard(hosts);
            anyhow::ensure!(!job.run.arrived.is_empty() || !job.run.findings.silent_hosts.is_empty(), NO_RANKS);
            Ok(())
        })
    }

    async fn supervise(self: Arc<Self>, children: Vec<Child>, tail: Tail) {
        let watch = async |mut child: Child| {
            let mut readers = tokio::task::JoinSet::new();
            child.stdout.take().map(|stream| readers.spawn(self.clone().listen(stream, tail.clone())));
            child.stderr.take().map(|stream| readers.spawn(self.clone().listen(stream, tail.clone())));
            let status = child
                .wait()
                .await
                .map_or(1, |status| status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1));
            let _ = tokio::time::timeout(STRAGGLERS, readers.join_all()).await;
            if status != 0 && !self.plan().is_launch() {
                // The agents of the other nodes would wait for ever.
                self.change(|job| {
                    if job.phase == Phase::Starting && job.node_setup.mode != Mode::Observing {
                        job.failure
                            .get_or_insert(format!("dbg's agent could not be started on every node (status {status})"));
                    }
                });
            }
            status
        };
        let status = join_all(children.into_iter().map(watch)).await.into_iter().max().unwrap_or(0);
        tracing::info!("the launcher has ended with status {status}");
        self.change(|job| job.run.launcher_ended = true);
        let all_told = |job: &Job| job.failure.is_some() || job.run.all_ready();
        self.within(STRAGGLERS, |job| job.run.alive().is_empty() && all_told(job)).await;
        self.change(|job| {
            job.give_up(State::Lost("the launcher has ended".into()));
        });
        self.dismiss_agents().await;
        if status != 0 && !self.job.borrow().run.cut_short {
            let lines = std::mem::take(&mut *tail.locked());
            self.output.push_unless_repeated(lines);
        }
        self.close_tunnels(|_, _| true);
        self.change(Job::publish_remarks);
        self.sweep().await;
        self.change(|job| job.run.status = Some(status));
    }

    /// Once ranks run, a launcher's streams also carry their output, of which the client gets
    /// a labelled copy. So from then on, lines are only kept in case the launcher fails.
    async fn listen(self: Arc<Self>, stream: impl AsyncRead + Unpin, tail: Tail) {
        let (mut stream, mut stderr, mut line) = (BufReader::new(stream), tokio::io::stderr(), Vec::new());
        while let Ok(bytes @ [_, ..]) = stream.fill_buf().await {
            if self.plan().shares_streams {
                let _ = stderr.write_all(bytes).await;
                let _ = stderr.flush().await;
            }
            let mut lines = Vec::new();
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.extend(piece.iter().take(4096usize.saturating_sub(line.len())));
                if piece.ends_with(b"\n") {
                    lines.push(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned());
                }
            }
            let length = bytes.len();
            stream.consume(length);
            if self.job.borrow().run.arrived.is_empty() {
                for text in lines {
                    tracing::info!("the launcher says: {text}");
                    self.note_queued_job(&text);
                    self.output.push(Output { origin: Origin::Launcher, text });
                }
            } else {
                let mut tail = tail.locked();
                tail.extend(lines);
                let excess = tail.len().saturating_sub(LAST_WORDS);
                tail.drain(..excess);
            }
        }
    }

    async fn dismiss_agents(&self) {
        let is_left = self.job.borrow().is_unattended() && !self.job.borrow().run.cut_short;
        self.job.borrow().run.tell_all(|| ToAgent::End { kill: self.plan().is_launch() && !is_left });
        // A scheduler kills the agents with the job, and then their links just fall silent.
        let patience = if self.plan().is_launch() || self.job.borrow().node_setup.mode == Mode::Observing {
            STRAGGLERS
        } else {
            GRACE * 5
        };
        self.within(patience, |job| job.run.nodes.iter().all(|node| node.agent.is_none())).await;
    }

    /// Ends a launched job, lets an attached one go, and returns when the launcher is gone.
    pub async fn end_run(&self) {
        let has_ended = |job: &Job| job.run.status.is_some() || job.run.launchers.is_empty();
        let ending_by_itself =
            |job: &Job| job.phase == Phase::Ready && job.run.alive().is_empty() && !job.run.is_detached();
        if self.plan().is_launch() && ending_by_itself(&self.job.borrow()) {
            // It may be writing the last of the output.
            self.within(GRACE * 6, has_ended).await;
        }
        self.change(|job| {
            job.run.cut_short |= job.run.status.is_none();
            let end = if self.plan().is_launch() { State::Killed("SIGKILL".into()) } else { State::Detached };
            job.give_up(end);
        });
        let signal_launchers = |signal| self.job.borrow().run.signal_launchers(signal);
        // Told first, a launcher takes the end of its ranks quietly.
        if self.plan().is_launch() {
            self.vacate().await;
            signal_launchers(Signal::TERM);
        }
        self.dismiss_agents().await;
        if !self.job.borrow().run.findings.silent_hosts.is_empty() {
            signal_launchers(Signal::TERM);
            self.within(STRAGGLERS, |job| job.run.launcher_ended).await;
            signal_launchers(Signal::KILL);
        }
        // A launcher that has to be forced leaves its helpers, such as ssh, which hold the job's streams open.
        let mut helpers = Vec::new();
        for signal in [Signal::TERM, Signal::KILL] {
            if !self.within(GRACE, |job| has_ended(job) || job.run.launcher_ended).await {
                helpers.extend(self.job.borrow().run.launchers.iter().flat_map(Handle::descendants));
                signal_launchers(signal);
            }
        }
        helpers.iter().filter(|_| self.plan().is_launch()).for_each(Handle::kill);
        if self.within(GRACE, |job| has_ended(job) || job.run.launcher_ended).await {
            self.until(has_ended).await;
        }
    }
}
