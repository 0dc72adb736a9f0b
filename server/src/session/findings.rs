//! Examines ranks that wait, on request and by itself, and keeps the timeline of communicators.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dbg_protocol::action::{Action, Observation};
use dbg_protocol::answer::{Answer, Stack};
use dbg_protocol::comms::{Step, Timeline};
use dbg_protocol::state::{Reason, State};
use dbg_protocol::waits::{Books, Sample, Survey, Verdict};
use dbg_protocol::{Groups, Rank, RankSet};

use super::Session;
use super::job::Phase;
use crate::verdict::{self, Evidence, Finding, Look};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// From the start of one to that of the other, if there are just two, which a user at the console waits for. A proof rests on counts, and not on time.
const BETWEEN_TWO_LOOKS: Duration = Duration::from_millis(50);
/// A rank does not answer if it takes this long after the last that did, or the first of these without any.
const PATIENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(4)];

/// Of one run.
pub struct Findings {
    pub start: Instant,
    /// Counts the reasons to examine the ranks.
    pub stalls: u64,
    /// The last that clients are to be told of, and how many there have been.
    pub verdict: Option<(u64, Verdict)>,
    pub timeline: Timeline,
    pub timeline_changes: u64,
    /// Nodes that were sought and never heard from.
    pub silent_hosts: Vec<String>,
    last_books: BTreeMap<Rank, Books>,
}

impl Default for Findings {
    fn default() -> Self {
        let (stalls, verdict, timeline, timeline_changes, silent_hosts, last_books) = Default::default();
        Self { start: Instant::now(), stalls, verdict, timeline, timeline_changes, silent_hosts, last_books }
    }
}

impl Findings {
    pub fn add_steps(&mut self, steps: Vec<(u64, Step)>) {
        self.timeline.add(steps);
        self.timeline_changes += 1;
    }

    pub fn add_last_books(&mut self, rank: Rank, books: Books) {
        self.last_books.insert(rank, books);
        // Those that have waited for it already will not be noticed again.
        self.stalls += u64::from(self.stalls > 0);
    }
}

/// What became of a rank that has no threads to look at.
fn fate(state: &State) -> Option<String> {
    Some(match state {
        State::Exited(_) => "has ended".into(),
        State::Killed(signal) => format!("has been killed by {signal}"),
        State::Detached => "is detached".into(),
        State::Lost(_) => "is lost to dbg".into(),
        _ if matches!(state.reason(), Some(Reason::Exiting { .. })) => "has ended".into(),
        _ => return None,
    })
}

impl Session {
    /// Ranks that are slow to answer are left out.
    pub async fn observe(&self, ranks: &RankSet, observation: Observation) -> Groups<Answer> {
        let (mut parts, mut answers) =
            (self.change(|job| job.run.send(ranks, &Action::Observe(observation))), Groups::default());
        let mut has_heard = false;
        while let Ok(Some(part)) = tokio::time::timeout(PATIENCE[usize::from(has_heard)], parts.recv()).await {
            has_heard |= !part.is_empty();
            answers.extend(part);
        }
        answers
    }

    /// Adds a look at the ranks that have answered so far.
    async fn look(&self, evidence: &mut Evidence, survey: Survey) {
        let (states, mut look) = (self.job.borrow().run.states.clone(), Look::new());
        for (ranks, fate) in states.map(fate) {
            fate.inspect(|fate| evidence.absent.replace(Groups::of(ranks, fate.clone())));
        }
        let asked = &states.ranks() - &evidence.absent.ranks();
        let answers = self.observe(&asked, Observation::Survey(survey.into())).await;
        evidence.absent.add(&(&asked - &answers.ranks()), "does not answer".into());
        for (ranks, answer) in answers {
            match answer {
                Answer::Sample(sample) if !sample.threads.is_empty() => {
                    look.extend(ranks.iter().map(|rank| (rank, Sample::clone(&sample))))
                }
                Answer::Failed(cause) => {
                    evidence.absent.add(&ranks, format!("cannot be examined: {}", cause.trim_end_matches('.')))
                }
                Answer::Unavailable(cause) if cause != "ended" => evidence.absent.add(&ranks, "does not answer".into()),
                _ => evidence.absent.add(&ranks, "has ended".into()),
            }
        }
        let job = self.job.borrow();
        look.extend(
            job.run
                .findings
                .last_books
                .iter()
                .map(|(&rank, books)| (rank, Sample { threads: Vec::new(), books: Some(books.clone()) })),
        );
        evidence.stopped = job.run.states.ranks_where(State::is_stopped);
        evidence.looks.push(look);
    }

    pub async fn examine(&self, samples: u32, with_stacks: bool) -> Finding {
        let _turn = self.examination.lock().await;
        let mut evidence = {
            let run = &self.job.borrow().run;
            let hosts = run.nodes.iter().map(|node| (node.ranks.clone(), node.host.clone())).collect();
            Evidence { hosts, silent_hosts: run.findings.silent_hosts.clone(), ..Evidence::default() }
        };
        let start = Instant::now();
        self.look(&mut evidence, Survey { whole_stacks: with_stacks, questions: None }).await;
        let stacks = evidence.looks[0]
            .iter()
            .filter(|_| with_stacks)
            .filter_map(|(&rank, sample)| Some((RankSet::one(rank), stacks(sample)?)))
            .collect();
        for _ in 1..samples {
            self.look_again(
                &mut evidence,
                if samples > 2 { BETWEEN_LOOKS } else { BETWEEN_TWO_LOOKS.saturating_sub(start.elapsed()) },
            )
            .await;
        }
        let mut finding = evidence.judge();
        // A moment in the kernel makes a wait young again, so it may take a second time.
        for _ in 0..2 {
            if finding.verdict.is_deadlock || finding.unsettled.is_zero() {
                break;
            }
            self.look_again(&mut evidence, finding.unsettled).await;
            finding = evidence.judge();
        }
        finding.verdict.stacks = stacks;
        finding
    }

    async fn look_again(&self, evidence: &mut Evidence, pause: Duration) {
        let questions = evidence.looks.last().map(verdict::questions);
        tokio::time::sleep(pause).await;
        self.look(evidence, Survey { whole_stacks: false, questions }).await;
    }

    /// Runs for as long as the run does. A deadlock is told once, and so is each set of ranks that holds others up.
    pub async fn watch_for_stalls(self: Arc<Self>) {
        let (number, patience) = (self.job.borrow().run.number, self.job.borrow().node_setup.options.patience());
        let (mut examined, mut told, mut quiet_until, mut quiet) = (0, BTreeSet::new(), Instant::now(), patience);
        loop {
            let is_over = |job: &super::Job| job.run.number != number || job.run.status.is_some();
            self.until(|job| is_over(job) || job.phase == Phase::Ready && job.run.findings.stalls > examined).await;
            if is_over(&self.job.borrow()) {
                return;
            }
            examined = self.job.borrow().run.findings.stalls;
            let start = Instant::now();
            let Finding { verdict, longest_wait, .. } = self.examine(2, false).await;
            let causes = verdict.rows.iter().filter(|row| row.is_cause);
            let gist: Vec<_> = causes
                .map(|row| (row.ranks.clone(), verdict.is_deadlock.then(|| (row.text.clone(), row.place.clone()))))
                .collect();
            let is_due = verdict.is_deadlock || longest_wait >= patience && start >= quiet_until;
            if is_due && !is_over(&self.job.borrow()) && told.insert(gist) {
                tracing::info!("{}", verdict.headline);
                // A job in which long waits are usual is remarked on ever more rarely.
                (quiet_until, quiet) = (start + quiet, quiet * 2);
                self.change(|job| job.run.findings.verdict = Some((told.len() as u64, verdict)));
            }
            // Nodes notice a stall at different times, and a wide job takes a while to examine.
            tokio::time::sleep((patience / 4).max(start.elapsed() * 2).min(patience)).await;
        }
    }
}

/// Of the threads that run the user's code, from the library's call outwards.
fn stacks(sample: &Sample) -> Option<Answer> {
    let users = sample.threads.iter().filter(|thread| !thread.is_library && !thread.stack.frames.is_empty());
    let mut all: Vec<_> = users
        .map(|thread| {
            let call = thread
                .call
                .clone()
                .map(|call| dbg_protocol::state::Frame { function: Some(call), ..Default::default() });
            let frames =
                call.into_iter().chain(thread.stack.frames.iter().skip(thread.stack.home as usize).cloned()).collect();
            (thread.number, Stack { frames, truncated: thread.stack.truncated, home: 0 })
        })
        .collect();
    if all.len() > 1 {
        Some(Answer::Stacks(crate::engine::selection::merged(all)))
    } else {
        all.pop().map(|(_, stack)| Answer::Stack(stack))
    }
}
