//! From looks at all ranks to a verdict. Nothing here reads or writes.
//!
//! A wait counts only if two looks in a row show it. All such waits then held at one time, between the two.

mod graph;
mod labels;
mod needs;
mod proof;
mod report;
mod words;

use std::collections::BTreeMap;
use std::time::Duration;

use dbg_interposer::ledger::bin;
use dbg_protocol::waits::{Cause, Need, Operation, Questions, Sample, Stamp, ThreadSample, Verdict, Wait};
use dbg_protocol::{Groups, Rank, RankSet};

/// MPI may finish a send or a collective call without its peer. One that has waited for this long is taken not to.
pub const SETTLED: Duration = Duration::from_secs(1);

/// A rank that has ended has books at most, and no thread.
pub type Look = BTreeMap<Rank, Sample>;

#[derive(Default)]
pub struct Evidence {
    /// In their order.
    pub looks: Vec<Look>,
    pub stopped: RankSet,
    /// What became of each rank that has no threads in the last look, such as `has ended`.
    pub absent: Groups<String>,
    pub silent_hosts: Vec<String>,
    pub hosts: Groups<String>,
}

pub struct Finding {
    pub verdict: Verdict,
    /// Of a wait for another rank, or for a lock.
    pub longest_wait: Duration,
    /// How much longer some wait needs to last before it can prove anything.
    pub unsettled: Duration,
}

impl Evidence {
    pub fn judge(&self) -> Finding {
        let look = self.steady();
        let waits = || {
            look.iter().flat_map(|(rank, sample)| {
                sample.threads.iter().filter_map(move |thread| Some((*rank, thread.wait.as_ref()?)))
            })
        };
        let running = || waits().filter(|(rank, _)| !self.stopped.contains(*rank)).map(|(_, wait)| wait);
        let longest_wait = running()
            .filter(|wait| !matches!(wait.cause, Cause::Join(_) | Cause::Threads))
            .map(|wait| wait.lasted)
            .max();
        let unsettled = running().filter(|wait| is_of_mpi(wait)).map(|wait| SETTLED.saturating_sub(wait.lasted)).max();
        let stuck = proof::stuck(&look);
        let is_observed = look.values().any(|sample| sample.books.is_some());
        let has_lock = waits().any(|(_, wait)| matches!(wait.cause, Cause::Lock { .. }));
        let verdict = match stuck.is_empty() {
            false => report::deadlock(self, &look, &stuck),
            true if (is_observed || has_lock && look.len() == 1) && self.looks.len() > 1 => {
                report::delay(self, &look).unwrap_or_else(|| labels::verdict(self, true))
            }
            true => labels::verdict(self, is_observed),
        };
        Finding { verdict, longest_wait: longest_wait.unwrap_or_default(), unsettled: unsettled.unwrap_or_default() }
    }

    /// The last look, with only the waits that the one before it shows too.
    fn steady(&self) -> Look {
        let mut latest = self.looks.iter().rev();
        let (mut look, earlier) = (latest.next().cloned().unwrap_or_default(), latest.next());
        for (rank, sample) in &mut look {
            let before = earlier.and_then(|look| look.get(rank)).map_or(&[][..], |sample| &sample.threads);
            let before: BTreeMap<_, _> = before.iter().map(|thread| (thread.tid, thread)).collect();
            for thread in &mut sample.threads {
                if !before.get(&thread.tid).is_some_and(|before| is_same_wait(before, thread)) {
                    thread.wait = None;
                }
            }
        }
        look
    }
}

fn has_slept_on(before: &ThreadSample, after: &ThreadSample) -> bool {
    // One stop for the look, and one sleep after it.
    after.sleeps.wrapping_sub(before.sleeps) <= if before.was_interrupted { 2 } else { 0 }
}

fn is_same_wait(before: &ThreadSample, after: &ThreadSample) -> bool {
    before.wait.as_ref().zip(after.wait.as_ref()).is_some_and(|(one, other)| {
        (one.stamp, &one.cause) == (other.stamp, &other.cause)
            && (matches!(one.stamp, Stamp::Counted(_)) || has_slept_on(before, after))
    })
}

fn is_of_mpi(wait: &Wait) -> bool {
    matches!(wait.cause, Cause::AllOf(_) | Cause::AnyOf(_) | Cause::Finalize)
}

fn operations(wait: &Wait) -> &[Operation] {
    if let Cause::AllOf(all) | Cause::AnyOf(all) = &wait.cause { all } else { &[] }
}

/// A bit for each bin that a message with this tag, or any, may be counted in.
fn bins(operation: &Operation, tag: Option<i32>) -> u64 {
    tag.map_or(u64::MAX, |tag| 1 << bin(operation.communicator, tag as u32))
}

/// What the next look must bring, to judge the waits of this one.
pub fn questions(look: &Look) -> Questions {
    let mut questions = Questions::default();
    for (&rank, sample) in look {
        for operation in sample.threads.iter().filter_map(|thread| thread.wait.as_ref()).flat_map(operations) {
            let (receiver, senders, tag) = match &operation.need {
                Need::Send { to, tag, .. } => (*to, &RankSet::one(rank), Some(*tag)),
                Need::Receive { from, tag, .. } => (rank, from, *tag),
                _ => {
                    questions.communicators.insert(operation.communicator);
                    continue;
                }
            };
            let channel = questions.channels.entry(receiver).or_default();
            channel.0 |= senders;
            channel.1 |= bins(operation, tag);
        }
    }
    questions
}
