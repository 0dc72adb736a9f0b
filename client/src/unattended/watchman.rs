//! Decides what is worth a report, and lets the job go on afterwards. While a user has joined, it keeps out.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use dbg_protocol::action::{BreakpointChange, Motion};
use dbg_protocol::job::{Mode, WrittenRanks};
use dbg_protocol::session::{Acceptance, Command, FromSession, Origin, Output, Reply, ToSession};
use dbg_protocol::state::{Reason, State};
use dbg_protocol::veil::Veil;
use dbg_protocol::waits::Verdict;
use dbg_protocol::{Groups, Rank, RankSet};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until, timeout};

use super::destination::Destination;
use super::{Preparation, capture, say};
use crate::cli::{OnDeadlock, Unattended};
use crate::hub::{Hub, Placed, ToConsole, refusal};
use crate::report::format::{self, Kind, Report, Share, shares};
use crate::report::text;
use crate::show::places;
use crate::show::rows::brief;

/// The job stands still for no longer than this.
const PATIENCE: Duration = Duration::from_secs(120);
/// The last snapshot is taken this long before the time limit, or a third of a short one.
const MARGIN: Duration = Duration::from_secs(120);
const MAX_STOPS: usize = 100;
const MAX_LOG_LINES: usize = 10_000;

pub struct Watchman {
    hub: Hub,
    messages: UnboundedReceiver<ToConsole>,
    requests: Signal,
    settings: Unattended,
    destination: Destination,
    veil: Veil,
    report: Report,
    start: Instant,
    is_attended: bool,
    /// The time limit, and when its snapshot is due if it has not been taken.
    limit: Option<(Instant, Option<Instant>)>,
    /// By its text, the lines of the log that have it.
    logged: HashMap<String, Vec<usize>>,
    unlogged: u64,
    /// The file has been named to the user.
    is_announced: bool,
}

impl Watchman {
    pub fn new(
        hub: Hub,
        messages: UnboundedReceiver<ToConsole>,
        settings: Unattended,
        destination: Destination,
        command: &[OsString],
    ) -> Result<Self> {
        let veil = Veil::new(std::env::vars_os());
        let report = Report {
            format: format::NAME.into(),
            version: format::VERSION,
            command: veil.command(command),
            folder: std::env::current_dir().unwrap_or_default().display().to_string(),
            job: dbg_server::environment::allocation().map(|job| format!("{} job {}", job.scheduler, job.id)),
            ..Report::default()
        };
        let (requests, start) = (signal(SignalKind::user_defined1())?, Instant::now());
        let (is_attended, limit, logged, unlogged, is_announced) = Default::default();
        Ok(Self {
            hub,
            messages,
            requests,
            settings,
            destination,
            veil,
            report,
            start,
            is_attended,
            limit,
            logged,
            unlogged,
            is_announced,
        })
    }

    /// Returns when the session has ended, or a desktop has taken the job.
    pub async fn watch(&mut self, mut preparations: Vec<Preparation>) -> Result<()> {
        if timeout(self.settings.wait.unwrap_or_default(), self.messages.recv()).await.is_ok() {
            return Ok(());
        }
        let mode = Mode::Unattended { stops_at_main: !preparations.is_empty() };
        self.hub.send(ToSession::Accept(Acceptance { mode, ..Acceptance::default() }));
        (self.start, self.report.started) =
            (Instant::now(), humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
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
                () = sleep_until(due.unwrap_or(self.start)), if due.is_some() => {
                    let end = self.limit.take().map_or(self.start, |(end, _)| end);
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
                    self.log(*rank, self.veil.text(text.trim_end_matches('\n')));
                }
            }
            FromSession::Notice(text) => say(text),
            _ => {}
        }
        Some(message)
    }

    /// A rank's first such line is merged with the first of others, and so on.
    fn log(&mut self, rank: Rank, text: String) {
        let log = &mut self.report.log;
        let equals = self.logged.get(&text).map_or(&[][..], Vec::as_slice);
        if let Some(&position) = equals.get(equals.partition_point(|&position| log[position].ranks.0.contains(rank))) {
            log[position].ranks.0.insert(rank);
        } else if log.len() < MAX_LOG_LINES {
            self.logged.entry(text.clone()).or_default().push(log.len());
            log.push(Share { ranks: WrittenRanks(RankSet::one(rank)), value: text });
        } else {
            self.unlogged += 1;
        }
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
                self.report.notes.push(format!("`{line}` was left out: {error:#}"));
                say(&format!("`{line}` is left out: {error:#}"));
            }
        }
        self.report.hosts = shares(&capture::census(&self.hub).await?.0);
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
        let is_news = |state: &State| {
            state.reason().is_some_and(|reason| !matches!(reason, Reason::Paused | Reason::Exiting { .. }))
        };
        let ranks = told.ranks_where(is_news);
        if ranks.is_empty() {
            return Ok(());
        }
        let states = capture::census(&self.hub).await?.1.only(&ranks);
        let reasons = |wanted: fn(&Reason) -> bool| states.ranks_where(|state| state.reason().is_some_and(wanted));
        if !reasons(|reason| reason.is_fault() && !matches!(reason, Reason::Arithmetic(..))).is_empty() {
            return self.on_crash(&states).await;
        }
        let hits = &states.ranks_where(is_news) - &reasons(|reason| *reason == Reason::Start);
        let count = self.report.events.iter().filter(|event| event.kind == Kind::Breakpoint).count();
        if !hits.is_empty() && count < MAX_STOPS {
            let stop = |(ranks, state): (&RankSet, &State)| format!("{}: {}", named(ranks), first_line(state));
            let title = format!("Stop of {}", Vec::from_iter(states.only(&hits).iter().take(3).map(stop)).join("; "));
            if count == 0 || !reasons(Reason::is_fault).is_empty() {
                say(&title);
            }
            self.record(Kind::Breakpoint, title, &hits, &states.only(&hits), None).await?;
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
    async fn pause(&self) -> Result<(Groups<State>, RankSet)> {
        let running = capture::census(&self.hub).await?.1.ranks_where(State::is_running);
        self.hub.request(running.clone(), Command::Pause).await?;
        let states = capture::census(&self.hub).await?.1;
        let paused = &running & &states.ranks_where(|state| state.reason() == Some(&Reason::Paused));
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
            let hosts = capture::census(&self.hub).await?.0.only(ranks);
            let host = hosts
                .iter()
                .next()
                .filter(|_| hosts.len() == 1)
                .map(|(_, host)| format!(" on {host}"))
                .unwrap_or_default();
            self.record(
                Kind::Crash,
                format!("Crash of {}{host}: {}", named(ranks), first_line(state)),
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
            let job = dbg_server::environment::allocation().map(|job| format!(" --job {}", job.id)).unwrap_or_default();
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
        self.record(kind, title, &focus, &states, verdict).await?;
        self.resume(paused).await;
        Ok(())
    }

    async fn record(
        &mut self,
        kind: Kind,
        title: String,
        focus: &RankSet,
        states: &Groups<State>,
        verdict: Option<Verdict>,
    ) -> Result<()> {
        let seconds = self.start.elapsed().as_millis() as f64 / 1000.0;
        let event = timeout(PATIENCE, capture::event(&self.hub, &self.veil, kind, focus, states)).await;
        let event = event.context("the ranks do not answer").flatten().with_context(|| title.clone())?;
        let event = format::Event { title, seconds, verdict: verdict.as_ref().map(Into::into), ..event };
        if kind != Kind::Breakpoint {
            say(&text::summary(&event));
        }
        self.report.events.push(event);
        capture::add_sources(&self.hub, &mut self.report).await;
        self.report.hosts = shares(&capture::census(&self.hub).await?.0);
        self.is_announced &= kind == Kind::Breakpoint;
        self.save(kind != Kind::Breakpoint);
        Ok(())
    }

    /// With `is_urgent`, a report that cannot be written goes to standard error.
    fn save(&mut self, is_urgent: bool) {
        match self.destination.write(&self.report) {
            Ok(_) if std::mem::replace(&mut self.is_announced, true) => {}
            Ok(path) => say(&format!("The report is in {}", path.display())),
            Err(error) if is_urgent => say(&format!("{error:#}. This is the report:\n{}", text::whole(&self.report))),
            Err(_) => {}
        }
    }

    pub fn finish(&mut self, status: i32) {
        let stops = self.report.events.iter().filter(|event| event.kind == Kind::Breakpoint).count();
        let notes = [
            (stops >= MAX_STOPS).then(|| format!("Only the first {MAX_STOPS} stops are recorded.")),
            (self.unlogged > 0).then(|| format!("{} further lines of log points are left out.", self.unlogged)),
        ];
        self.report.notes.extend(notes.into_iter().flatten());
        self.report.status = Some(status);
        if !self.report.events.is_empty() || !self.report.log.is_empty() {
            self.save(stops == self.report.events.len());
        }
    }
}

fn named(ranks: &RankSet) -> String {
    if ranks.len() == 1 { ranks.named() } else { format!("ranks {}", brief(ranks)) }
}

fn first_line(state: &State) -> String {
    places::state(state).lines().next().unwrap_or_default().into()
}
