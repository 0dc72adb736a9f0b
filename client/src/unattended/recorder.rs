//! Keeps the report of a run, and its file up to date.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use dbg_protocol::job::WrittenRanks;
use dbg_protocol::state::State;
use dbg_protocol::veil::Veil;
use dbg_protocol::waits::Verdict;
use dbg_protocol::{Groups, Rank, RankSet};
use tokio::time::timeout;

use super::destination::Destination;
use super::{capture, say};
use crate::hub::Hub;
use crate::report::format::{self, Kind, Report, Share, shares};
use crate::report::text;

/// The job stands still for no longer than this.
const PATIENCE: Duration = Duration::from_secs(120);
pub const MAX_STOPS: usize = 100;
const MAX_LOG_LINES: usize = 10_000;

pub struct Recorder {
    hub: Hub,
    destination: Destination,
    veil: Veil,
    report: Report,
    start: Instant,
    /// By its text, the lines of the log that have it.
    logged: HashMap<String, Vec<usize>>,
    unlogged: u64,
    whole_sources: HashSet<String>,
    /// The file has been named to the user.
    is_announced: bool,
}

impl Recorder {
    pub fn new(hub: Hub, destination: Destination, command: &[OsString]) -> Self {
        let veil = Veil::new(std::env::vars_os());
        let report = Report {
            format: format::NAME.into(),
            version: format::VERSION,
            command: veil.command(command),
            folder: std::env::current_dir().unwrap_or_default().display().to_string(),
            job: dbg_server::scheduler::allocation().map(|job| format!("{} job {}", job.scheduler, job.id)),
            ..Report::default()
        };
        Self {
            hub,
            destination,
            veil,
            report,
            start: Instant::now(),
            logged: HashMap::new(),
            unlogged: 0,
            whole_sources: HashSet::new(),
            is_announced: false,
        }
    }

    pub fn begin(&mut self) {
        (self.start, self.report.started) =
            (Instant::now(), humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
    }

    pub fn remark(&mut self, text: String) {
        say(&text);
        self.report.notes.push(text);
    }

    pub fn stops(&self) -> usize {
        self.report.events.iter().filter(|event| event.kind == Kind::Breakpoint).count()
    }

    pub async fn learn_hosts(&mut self) -> Result<()> {
        self.hub.hosts().await.map(|hosts| self.report.hosts = shares(&hosts))
    }

    /// A rank's first such line is merged with the first of others, and so on.
    pub fn log(&mut self, rank: Rank, text: &str) {
        let (log, text) = (&mut self.report.log, self.veil.text(text.trim_end_matches('\n')));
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

    pub async fn record(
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
        capture::add_sources(&self.hub, &mut self.report, &mut self.whole_sources).await;
        self.learn_hosts().await?;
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
        let stops = self.stops();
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
