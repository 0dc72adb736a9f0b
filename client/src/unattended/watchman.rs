//! Decides what is worth a report, and lets the job go on afterwards. While a user has joined, it keeps out.

use std::time::Duration;

use anyhow::Result;
use dbg_protocol::action::{BreakpointChange, Motion};
use dbg_protocol::job::Mode;
use dbg_protocol::session::{Acceptance, Command, FromSession, Origin, Output, Reply, ToSession};
use dbg_protocol::state::{Reason, State};
use dbg_protocol::waits::Verdict;
use dbg_protocol::{Groups, RankSet};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until, timeout};

use super::recorder::{MAX_STOPS, Recorder};
use super::{Preparation, capture, say};
use crate::cli::{OnDeadlock, Unattended};
use crate::hub::{Hub, Placed, ToConsole, refusal};
use crate::report::format::Kind;
use crate::show::places;
use crate::show::rows::brief;

/// The last snapshot is taken this long before the time limit, or a third of a short one.
const MARGIN: Duration = Duration::from_secs(120);

pub struct Watchman {
    hub: Hub,
    messages: UnboundedReceiver<ToConsole>,
    requests: Signal,
    settings: Unattended,
    pub recorder: Recorder,
    is_attended: bool,
    /// The time limit, and when its snapshot is due if it has not been taken.
    limit: Option<(Instant, Option<Instant>)>,
    /// Ranks that were too slow to pause for a snapshot. They are resumed when they do.
    stragglers: RankSet,
}

impl Watchman {
    pub fn new(
        hub: Hub,
        messages: UnboundedReceiver<ToConsole>,
        settings: Unattended,
        recorder: Recorder,
    ) -> Result<Self> {
        let requests = signal(SignalKind::user_defined1())?;
        Ok(Self {
            hub,
            messages,
            requests,
            settings,
            recorder,
            is_attended: false,
            limit: None,
            stragglers: RankSet::default(),
        })
    }

    /// Returns when the session has ended, or a desktop has taken the job.
    pub async fn watch(&mut self, mut preparations: Vec<Preparation>) -> Result<()> {
        if timeout(self.settings.wait.unwrap_or_default(), self.messages.recv()).await.is_ok() {
            return Ok(());
        }
        let mode = Mode::Unattended { stops_at_main: !preparations.is_empty() };
        self.hub.send(ToSession::Accept(Acceptance { mode, ..Acceptance::default() }));
        self.recorder.begin();
        let mut is_ready = false;
        loop {
            let due = self.limit.and_then(|(_, due)| due);
            let message = tokio::select! {
                message = self.messages.recv() => message,
                _ = self.requests.recv() => {
                    if !is_ready {
                        say("There is no snapshot yet: not all ranks have come to their program.");
                        continue;
                    }
                    self.snapshot(Kind::Snapshot, "Snapshot, on request".into(), None).await?;
                    continue;
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    let end = self.limit.take().map_or_else(Instant::now, |(end, _)| end);
                    self.limit = Some((end, None));
                    let title = format!("Snapshot, {} s before the time limit", (end - Instant::now()).as_secs());
                    self.snapshot(Kind::TimeLimit, title, None).await?;
                    continue;
                }
            };
            match self.note(message) {
                None => return Ok(()),
                Some(FromSession::Ready { report, .. }) => {
                    is_ready = true;
                    if self.settings.wait.is_some() {
                        say(
                            "No desktop has answered, so the job runs unattended. `dbg listen PROFILE` can still join it.",
                        );
                    }
                    self.prepare(std::mem::take(&mut preparations), &report.states).await?;
                }
                Some(FromSession::Changed(report)) if !self.is_attended => self.on_stops(&report.states).await?,
                Some(FromSession::Verdict(verdict)) if verdict.is_deadlock && !self.is_attended => {
                    self.on_deadlock(verdict).await?
                }
                Some(_) => {}
            }
        }
    }

    /// Takes in what needs no action. `None` at the session's end.
    fn note(&mut self, message: Option<ToConsole>) -> Option<FromSession> {
        let ToConsole::Session(message) = message? else { return Some(FromSession::TimelineChanged) };
        match &message {
            FromSession::Attended(is_attended) => self.is_attended = *is_attended,
            FromSession::TimeLeft(left) => {
                let end = Instant::now() + *left;
                if self.limit.is_none_or(|(known, _)| end.max(known) - end.min(known) > MARGIN / 4) {
                    self.limit = Some((end, Some(end - MARGIN.min(*left / 3))));
                }
            }
            FromSession::Output(number, output) => {
                self.hub.send(ToSession::Seen(*number));
                if let Output { origin: Origin::LogPoint(rank), text } = output {
                    self.recorder.log(*rank, text);
                }
            }
            FromSession::Notice(text) => say(text),
            _ => {}
        }
        Some(message)
    }

    async fn prepare(&mut self, preparations: Vec<Preparation>, states: &Groups<State>) -> Result<()> {
        for Preparation { line, ranks, command } in preparations {
            let reply = self.hub.request(ranks.unwrap_or(states.ranks()), command).await;
            let outcome = reply.and_then(|reply| match reply {
                Reply::Answers(answers) => refusal(&answers),
                Reply::Breakpoint(row, answers) if Placed::new(row.clone(), &answers).is_pending() => {
                    say(&format!("`{line}`: the program has no such place, so it waits for a library that has."));
                    Ok(())
                }
                _ => Ok(()),
            });
            if let Err(error) = outcome {
                self.recorder.remark(format!("`{line}` is left out: {error:#}"));
            }
        }
        self.recorder.learn_hosts().await?;
        self.on_stops(states).await
    }

    async fn resume(&self, ranks: RankSet) {
        // They may have ended meanwhile.
        if !ranks.is_empty() {
            let _ =
                self.hub.request(ranks, Command::Resume { motion: Motion::Continue, count: 1, background: true }).await;
        }
    }

    async fn on_stops(&mut self, told: &Groups<State>) -> Result<()> {
        let late = &self.stragglers & &told.ranks_where(|state| state.reason() == Some(&Reason::Paused));
        self.stragglers -= &late;
        self.resume(late).await;
        let is_news = |state: &State| {
            state.reason().is_some_and(|reason| !matches!(reason, Reason::Paused | Reason::Exiting { .. }))
        };
        let ranks = told.ranks_where(is_news);
        if ranks.is_empty() {
            return Ok(());
        }
        let states = capture::states(&self.hub).await?.only(&ranks);
        let reasons = |wanted: fn(&Reason) -> bool| states.ranks_where(|state| state.reason().is_some_and(wanted));
        if !reasons(|reason| reason.is_fault() && !matches!(reason, Reason::Arithmetic(..))).is_empty() {
            return self.on_crash(&states).await;
        }
        let hits = &states.ranks_where(is_news) - &reasons(|reason| *reason == Reason::Start);
        let count = self.recorder.stops();
        if !hits.is_empty() && count < MAX_STOPS {
            let stop = |(ranks, state): (&RankSet, &State)| format!("{}: {}", named(ranks), places::headline(state));
            let title = format!("Stop of {}", Vec::from_iter(states.only(&hits).iter().take(3).map(stop)).join("; "));
            if count == 0 || !reasons(Reason::is_fault).is_empty() {
                say(&title);
            }
            self.recorder.record(Kind::Breakpoint, title, &hits, &states.only(&hits), None).await?;
        }
        // One NaN makes many, and a breakpoint that is met for ever would take the job's time.
        for (_, state) in states.iter() {
            let spent = match state.reason() {
                Some(Reason::Arithmetic(id, _)) => vec![*id],
                Some(Reason::Breakpoint(id) | Reason::Watchpoint { id, .. }) if count + 1 >= MAX_STOPS => vec![*id],
                Some(Reason::Failed(_)) if count + 1 >= MAX_STOPS => Vec::new(),
                _ => continue,
            };
            let _ =
                self.hub.request(RankSet::default(), Command::ChangeBreakpoints(spent, BreakpointChange::Delete)).await;
        }
        self.resume(states.ranks_where(is_news)).await;
        Ok(())
    }

    /// Returns the states, and the ranks that it has stopped.
    async fn pause(&mut self) -> Result<(Groups<State>, RankSet)> {
        let running = capture::states(&self.hub).await?.ranks_where(State::is_running);
        self.hub.request(running.clone(), Command::Pause).await?;
        let states = capture::states(&self.hub).await?;
        let paused = &running & &states.ranks_where(|state| state.reason() == Some(&Reason::Paused));
        self.stragglers |= &(&running & &states.ranks_where(State::is_running));
        Ok((states, paused))
    }

    async fn on_crash(&mut self, first: &Groups<State>) -> Result<()> {
        let (states, _) = self.pause().await?;
        // A launcher may have killed all ranks for the fault of one.
        let is_consequence =
            |state: &State| matches!(state.reason(), Some(Reason::Signal { name, .. }) if name == "SIGKILL");
        let faults = states.iter().filter(|(_, state)| state.is_fault());
        if let Some((ranks, state)) =
            faults.min_by_key(|(ranks, state)| (is_consequence(state), (*ranks & &first.ranks()).is_empty()))
        {
            let hosts = self.hub.hosts().await?.only(ranks);
            let host = hosts
                .iter()
                .next()
                .filter(|_| hosts.len() == 1)
                .map(|(_, host)| format!(" on {host}"))
                .unwrap_or_default();
            self.recorder
                .record(
                    Kind::Crash,
                    format!("Crash of {}{host}: {}", named(ranks), places::headline(state)),
                    ranks,
                    &states,
                    None,
                )
                .await?;
        }
        self.hold().await;
        // What follows is the launcher's doing.
        let _ = self.hub.request(states.ranks(), Command::Detach).await;
        Ok(())
    }

    async fn on_deadlock(&mut self, verdict: Verdict) -> Result<()> {
        self.snapshot(Kind::Deadlock, verdict.headline.clone(), Some(verdict)).await?;
        if self.settings.on_deadlock != Some(OnDeadlock::Kill) {
            say(
                "The job is left as it is. `dbg listen PROFILE` can join it, and --on-deadlock kill would have ended it.",
            );
        } else if !self.hold().await {
            say("The job is ended, as --on-deadlock asks.");
            let _ = self.hub.request(RankSet::default(), Command::Kill).await;
        }
        Ok(())
    }

    /// Lasts for as long as a user is there. Tells whether one has come.
    async fn hold(&mut self) -> bool {
        let (time, mut has_come) = (self.settings.hold.unwrap_or_default(), false);
        if !time.is_zero() {
            let job = dbg_server::scheduler::allocation().map(|job| format!(" --job {}", job.id)).unwrap_or_default();
            say(&format!(
                "The job is held for {}. Join it with `dbg listen PROFILE{job}`.",
                humantime::format_duration(time)
            ));
        }
        let end = Instant::now() + time;
        loop {
            has_come |= self.is_attended;
            let message = tokio::select! {
                biased;
                message = self.messages.recv() => message,
                () = sleep_until(end), if !self.is_attended => return has_come,
            };
            if self.note(message).is_none() {
                return true;
            }
        }
    }

    async fn snapshot(&mut self, kind: Kind, title: String, verdict: Option<Verdict>) -> Result<()> {
        let verdict = match verdict {
            None if let Ok(Reply::Verdict(own)) =
                self.hub.request(RankSet::default(), Command::Why { samples: 2, with_stacks: false }).await =>
            {
                Some(own)
            }
            given => given,
        };
        let (states, paused) = self.pause().await?;
        let mut focus = RankSet::default();
        verdict.iter().flat_map(|own| &own.rows).filter(|row| row.is_cause).for_each(|row| focus |= &row.ranks);
        let focus = if focus.is_empty() { states.ranks() } else { focus };
        self.recorder.record(kind, title, &focus, &states, verdict).await?;
        self.resume(paused).await;
        Ok(())
    }
}

fn named(ranks: &RankSet) -> String {
    if ranks.len() == 1 { ranks.named() } else { format!("ranks {}", brief(ranks)) }
}
