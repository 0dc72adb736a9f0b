//! Carries out a client's request. Each runs as a task of its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use dbg_protocol::action::{Action, Motion, Query};
use dbg_protocol::answer::Answer;
use dbg_protocol::packed::Packed;
use dbg_protocol::session::{Command, Foreseen, FromSession, Reply, Report, RequestId, WatchValues};
use dbg_protocol::state::{Reason, State};
use dbg_protocol::{Groups, RankSet};
use futures_util::future::join_all;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Session;
use super::job::{ClientId, Job, Phase};

/// The settling time after a fault: the other ranks are likely to wait for the faulty one for ever.
const FAULT_SETTLE: Duration = Duration::from_secs(2);
/// After this long, the answers so far are passed on.
const SLOW: Duration = Duration::from_secs(1);
/// The least time that ranks get to follow others in answering or pausing. Reading symbols can take seconds.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Context {
    pub session: Arc<Session>,
    pub client: ClientId,
    pub request: RequestId,
    pub results: UnboundedSender<FromSession>,
    pub settle: Duration,
    pub cancel: CancellationToken,
}

impl Context {
    pub async fn execute(&self, ranks: RankSet, command: Command) -> Result<Reply> {
        let session = &self.session;
        ensure!(command == Command::Quit || session.job.borrow().phase == Phase::Ready, "the job is not ready yet");
        let ranks = &ranks & &session.job.borrow().run.arrived;
        Ok(match command {
            Command::Resume { motion, count, background } => {
                return self.resume(&ranks, motion, count, background).await;
            }
            Command::Pause => {
                self.pause(&ranks).await;
                Reply::Report(self.report(&ranks).await)
            }
            Command::Wait => {
                self.settle(&ranks, None, false).await;
                Reply::Report(self.report(&ranks).await)
            }
            Command::Ranks => {
                let job = session.job.borrow();
                let on_node = |node: &super::run::Node| {
                    job.run.states.only(&node.ranks).map(|state| (node.host.clone(), state.clone()))
                };
                Reply::Ranks(job.run.nodes.iter().flat_map(on_node).collect())
            }
            Command::Why { samples, with_stacks } => {
                match self.cancel.run_until_cancelled(session.examine(samples, with_stacks)).await {
                    Some(finding) => Reply::Verdict(finding.verdict),
                    None => bail!("interrupted"),
                }
            }
            Command::Comms(request) => self.comms(request).await,
            Command::Ask(query) => {
                Reply::Answers(self.ask_openly(&ranks, Action::Ask(query)).await.map(|answer| self.illustrated(answer)))
            }
            Command::Source { file, whole } => {
                let file = session.sources.file(&file)?;
                Reply::Source(file.0.clone(), if whole { file.1.bytes.clone() } else { Vec::new() })
            }
            Command::AddBreakpoint(breakpoint) => return self.add_breakpoint(&ranks, breakpoint).await,
            Command::ChangeBreakpoints(ids, change) => return self.change_breakpoints(ids, change).await,
            Command::ListBreakpoints => self.list_breakpoints().await,
            Command::AddWatch(query) => {
                session.change(|job| {
                    job.last_watch += u32::from(query.is_some());
                    job.watches.extend(query.map(|query| (job.last_watch, (ranks.clone(), query))));
                });
                Reply::Watches(self.watches(&ranks).await)
            }
            Command::RemoveWatches(ids) => session.change(|job| {
                if let Some(id) = ids.iter().find(|id| !job.watches.contains_key(id)) {
                    bail!("there is no display {id}; `display` lists them");
                }
                job.watches.retain(|id, _| !ids.is_empty() && !ids.contains(id));
                Ok(Reply::Done(String::new()))
            })?,
            Command::Set(setting) => {
                let answers = self.ask(&ranks, Action::Set(setting.clone())).await;
                let accepted = &ranks - &answers.ranks_where(|answer| matches!(answer, Answer::Failed(_)));
                session.change(|job| job.settings.push((accepted, setting)));
                Reply::Answers(answers)
            }
            Command::Restart => return self.restart().await,
            Command::Detach => {
                let answers = self.ask(&ranks, Action::Detach).await;
                if failure(&answers).is_some() {
                    Reply::Answers(answers)
                } else {
                    Reply::Report(self.report(&ranks).await)
                }
            }
            Command::Kill => {
                let all = session.job.borrow().run.arrived.clone();
                // Unlike `quit`, this also ends a job that was attached to.
                if !session.plan().is_launch() {
                    self.ask(&all, Action::Kill).await;
                }
                session.end_run().await;
                Reply::Report(self.report(&all).await)
            }
            Command::Quit => self.quit().await,
        })
    }

    pub async fn ask(&self, ranks: &RankSet, action: Action) -> Groups<Answer> {
        self.gather(ranks, action, false).await
    }

    /// Also shows the client the answers of quick ranks while slow ones are waited for.
    async fn ask_openly(&self, ranks: &RankSet, action: Action) -> Groups<Answer> {
        self.gather(ranks, action, true).await
    }

    async fn gather(&self, ranks: &RankSet, action: Action, openly: bool) -> Groups<Answer> {
        let mut parts = self.session.change(|job| job.run.send(ranks, &action));
        let (mut answers, mut unshown, mut waiting) = (Groups::default(), Groups::default(), ranks.clone());
        let mut overtaken = false;
        while !waiting.is_empty() {
            tokio::select! {
                biased;
                part = parts.recv() => {
                    let Some(part) = part.map(|part| part.only(&waiting)) else { break };
                    overtaken |= part.iter().any(|(_, answer)| !matches!(answer, Answer::Unavailable(_)));
                    waiting -= &part.ranks();
                    unshown.extend(part);
                }
                () = sleep(SLOW), if openly && !unshown.is_empty() => {
                    let _ = self.results.send(FromSession::Partial(self.request, unshown.map(|answer| self.illustrated(answer))));
                    answers.extend(std::mem::take(&mut unshown));
                }
                () = sleep(self.settle.max(PATIENCE)), if overtaken => break,
                // Other actions must end alike on all ranks.
                () = self.cancel.cancelled(), if openly => break,
            }
        }
        if !waiting.is_empty() {
            self.session.change(|job| job.run.send(&waiting, &Action::Abandon));
        }
        answers.extend(unshown);
        answers.add(&waiting, Answer::Failed("no answer in time".into()));
        answers
    }

    fn illustrated(&self, answer: &Answer) -> Answer {
        let mut answer = answer.clone();
        if let Answer::Place { place, .. } = &mut answer {
            self.session.sources.add_text(place);
        }
        answer
    }

    async fn resume(&self, ranks: &RankSet, motion: Motion, count: u32, background: bool) -> Result<Reply> {
        let mut moving = ranks & &self.session.job.borrow().run.alive();
        ensure!(
            !moving.is_empty(),
            "{} no longer under the debugger; `ranks` shows the others, and `restart` runs the job again",
            match ranks.len() {
                1 => format!("{} is", ranks.named()),
                _ => format!("{} are", ranks.named()),
            }
        );
        let mut refusals = Groups::default();
        for _ in 0..count {
            let others_stopped = self.session.change(|job| {
                let faulty = &moving & &job.run.states.ranks_where(State::is_fault);
                job.run.doomed |= &faulty;
                // Lets those go that are held at their exit.
                job.update(Groups::default());
                job.clients.values_mut().for_each(|untold| *untold -= &moving);
                !(&job.run.states.ranks_where(State::is_stopped) - ranks).is_empty()
            });
            let answers = self.ask(&moving, Action::Resume(motion.clone())).await;
            let mut refused = answers.ranks_where(|answer| matches!(answer, Answer::Failed(_)));
            refused |= &self.session.job.borrow().run.silent.ranks();
            refusals = answers.only(&refused);
            if refusals.ranks() == moving {
                return Ok(Reply::Answers(refusals));
            }
            if background {
                return Ok(Reply::Report(Report {
                    states: Groups::of(&moving - &refusals.ranks(), State::Running),
                    refusals,
                    ..Report::default()
                }));
            }
            // A step may wait in MPI for a rank that the user keeps stopped.
            self.settle(&moving, Some(self.settle), others_stopped && motion != Motion::Continue).await;
            let states = self.session.job.borrow().run.states.only(&moving);
            moving = states.ranks_where(|state| state.reason() == Some(&Reason::Step));
            if moving != states.ranks() || !refusals.is_empty() {
                break;
            }
        }
        Ok(Reply::Report(Report { refusals, ..self.report(ranks).await }))
    }

    async fn pause(&self, ranks: &RankSet) {
        self.ask(ranks, Action::Pause).await;
        self.session.within(PATIENCE, |job| running(job, ranks).is_empty()).await;
    }

    /// Waits until none of the ranks runs or, once one has stopped, until `settle` passes with no further stop.
    async fn settle(&self, ranks: &RankSet, settle: Option<Duration>, mut one_stopped: bool) {
        loop {
            let progress = |job: &Job| (running(job, ranks), job.untold(self.client, State::is_fault));
            let before = progress(&self.session.job.borrow());
            if before.0.is_empty() {
                break;
            }
            one_stopped |= !(ranks & &self.session.job.borrow().untold(self.client, State::is_stopped)).is_empty();
            let patience =
                if before.1.is_empty() { settle.filter(|_| one_stopped) } else { Some(self.settle.min(FAULT_SETTLE)) };
            tokio::select! {
                changed = self.session.within(patience.unwrap_or(Duration::MAX), |job| progress(job) != before) => if !changed {
                    return;
                },
                () = self.cancel.cancelled() => return self.pause(ranks).await,
            }
        }
        // The launcher's status belongs in the same reply.
        let has_ended = |job: &Job| job.run.status.is_some() || !job.run.alive().is_empty() || job.run.is_detached();
        if self.session.plan().is_launch() {
            self.cancel.run_until_cancelled(self.session.within(PATIENCE, has_ended)).await;
        }
    }

    async fn report(&self, ranks: &RankSet) -> Report {
        let mut ranks = ranks.clone();
        ranks |= &self.session.job.borrow().untold(self.client, State::is_fault);
        self.with_watches(self.take_states(&ranks)).await
    }

    /// The states of these ranks, which the client is from now on taken to know.
    pub fn take_states(&self, ranks: &RankSet) -> Report {
        self.session.change(|job| {
            let faults = ranks & &job.untold(self.client, State::is_fault);
            job.clients.entry(self.client).and_modify(|untold| *untold -= ranks);
            let status = job.run.natural_status().filter(|_| self.session.plan().is_launch());
            Report { states: job.run.states.only(ranks), faults, status, ..Report::default() }
        })
    }

    pub async fn with_watches(&self, report: Report) -> Report {
        let watches = self.watches(&report.states.ranks_where(State::is_stopped)).await;
        Report { watches, foreseen: self.foreseen(&report.states).await, ..report }
    }

    async fn foreseen(&self, states: &Groups<State>) -> Option<Packed<Foreseen>> {
        let queries = self.session.job.borrow().foresight.get(&self.client).cloned()?;
        let (stopped, mut leaders) = (states.ranks_where(State::is_stopped), RankSet::default());
        states.only(&stopped).iter().filter_map(|(ranks, _)| ranks.first()).for_each(|rank| leaders.insert(rank));
        let ask = async |query: Query| {
            // Addresses need not merge, and an editor shows those of one rank at each place.
            let ranks = if matches!(query.bare(), Query::Addresses { .. }) { &leaders } else { &stopped };
            (query.clone(), self.ask(ranks, Action::Ask(query)).await)
        };
        Some(Packed::new(&join_all(queries.into_iter().map(ask)).await))
    }

    async fn watches(&self, ranks: &RankSet) -> Vec<WatchValues> {
        let watches = self.session.job.borrow().watches.clone();
        let mut all = Vec::new();
        for (id, (own, query)) in watches {
            if let (share, Query::Evaluate { expression, .. }) = (&own & ranks, query.clone())
                && !share.is_empty()
            {
                all.push(WatchValues { id, expression, values: self.ask(&share, Action::Ask(query)).await });
            }
        }
        all
    }

    async fn restart(&self) -> Result<Reply> {
        let session = &self.session;
        ensure!(session.plan().is_launch(), "dbg did not start this job, so it cannot start it again");
        session.change(|job| job.phase = Phase::Starting);
        session.end_run().await;
        session.sources.forget();
        session.change(|job| {
            if std::mem::take(&mut job.node_setup.mode).is_unattended() {
                job.node_setup.options = session.offer.options.clone();
            }
            job.run = job.run.next();
        });
        let started = self.cancel.run_until_cancelled(session.start_run()).await;
        if let Err(error) = started.unwrap_or_else(|| bail!("the start was interrupted; `restart` tries again")) {
            // The allocation is worth keeping: the user may only have to finish a build.
            session.end_run().await;
            session.change(|job| {
                if job.phase != Phase::Over {
                    (job.phase, job.failure, job.run.status) = (Phase::Ready, None, job.run.status.or(Some(1)))
                }
            });
            return Err(error);
        }
        self.restore().await;
        session.run_to_simulators().await;
        let all = session.change(|job| {
            job.phase = Phase::Ready;
            job.run.arrived.clone()
        });
        Ok(Reply::Report(self.report(&all).await))
    }

    async fn quit(&self) -> Reply {
        let session = &self.session;
        if session.plan().is_launch() && session.job.borrow().run.is_detached() {
            if !session.local {
                return Reply::Done("The job runs on without the debugger.".into());
            }
            session.change(|job| job.notices.push("Waiting for the detached job to end. Ctrl-C ends it.".into()));
            self.cancel.run_until_cancelled(session.quit()).await;
        }
        session.end_run().await;
        session.change(|job| job.phase = Phase::Over);
        Reply::Done(String::new())
    }
}

fn running(job: &Job, ranks: &RankSet) -> RankSet {
    &(ranks & &job.run.states.ranks_where(State::is_running)) - &job.run.silent.ranks()
}

/// The first error among the answers.
pub fn failure(answers: &Groups<Answer>) -> Option<&str> {
    answers.iter().find_map(|(_, answer)| match answer {
        Answer::Failed(cause) => Some(cause.as_str()),
        _ => None,
    })
}
