//! The verdict where waits are known: a deadlock, or who holds the others up.

use std::collections::BTreeSet;

use dbg_protocol::ranks::ThreadSet;
use dbg_protocol::waits::{Cause, Holder, Need, Sample, ThreadSample, Verdict, Wait};
use dbg_protocol::{Rank, RankSet};

use super::graph::{self, Entry, Node};
use super::needs::{Accounts, Outlook};
use super::proof::{self, Stuck};
use super::words::{self, Peers, agreeing};
use super::{Evidence, Look, labels, operations};

const FINALIZE: &str = "MPI_Finalize";

struct Reporter<'a> {
    evidence: &'a Evidence,
    look: &'a Look,
    accounts: Accounts<'a>,
    unfinished: RankSet,
    size: u32,
    /// The first collective call that its members disagree about.
    dispute: Option<(u32, String)>,
}

impl<'a> Reporter<'a> {
    fn new(evidence: &'a Evidence, look: &'a Look) -> Self {
        let size = look.values().find_map(|sample| sample.books.as_ref()).map_or(1, |books| books.size);
        Self { evidence, look, accounts: Accounts::of(look), unfinished: proof::unfinished(look), size, dispute: None }
    }

    fn number(sample: &Sample, thread: &ThreadSample) -> Option<u32> {
        let has_others = sample.threads.iter().any(|other| {
            other.number != thread.number && (!other.is_library || other.may_call_back && other.wait.is_none())
        });
        let is_between_threads =
            thread.wait.as_ref().is_some_and(|wait| matches!(wait.cause, Cause::Lock { .. } | Cause::Join(_)));
        (has_others || is_between_threads || thread.is_library).then_some(thread.number)
    }

    /// Of those that it waits for, only `suspects` are kept.
    fn waiter(&mut self, rank: Rank, thread: &ThreadSample, wait: &Wait, suspects: Option<&RankSet>) -> Entry {
        let (sample, outlooks) = (&self.look[&rank], self.accounts.outlooks(rank, wait));
        let (mut awaited_ranks, mut open, mut remark) = (RankSet::default(), Vec::new(), String::new());
        for (operation, outlook) in operations(wait).iter().zip(&outlooks) {
            let mut awaited = match (outlook, &operation.need) {
                (Outlook::Unknown, Need::Send { to, .. }) => RankSet::one(*to),
                (Outlook::Unknown, Need::Receive { from, .. }) => from.clone(),
                // A peer does its part only while it runs.
                (Outlook::Matched, Need::Send { to, .. }) => &RankSet::one(*to) & &self.evidence.stopped,
                (Outlook::Matched, Need::Receive { from: peers, .. } | Need::Collective { members: peers, .. }) => {
                    peers & &self.evidence.stopped
                }
                _ => outlook.awaited(),
            };
            if awaited.len() > 1 {
                awaited -= &RankSet::one(rank);
            }
            let awaited = suspects.map_or(awaited.clone(), |suspects| &awaited & suspects);
            open.extend((!awaited.is_empty()).then_some(operation));
            awaited_ranks |= &awaited;
            if let (Outlook::Gathers(attendance), Need::Collective { turn, .. }) = (outlook, &operation.need)
                && let Some(other) = attendance.differing.first()
            {
                let dispute = (*turn, operation.communicator_name.clone());
                self.dispute = self.dispute.take().into_iter().chain([dispute]).min();
                remark = self.other_call(other, operation.communicator, *turn).unwrap_or_default();
            }
        }
        if open.is_empty() {
            open.extend(operations(wait));
        }
        let awaited_threads = match wait.cause {
            Cause::Lock { holder: Holder::Thread(other), .. } | Cause::Join(other) => ThreadSet::one(other),
            Cause::Threads => {
                let is_elsewhere = |other: &&ThreadSample| {
                    !other.is_library
                        && other
                            .wait
                            .as_ref()
                            .is_none_or(|own| (&own.call, other.place()) != (&wait.call, thread.place()))
                };
                sample.threads.iter().filter(is_elsewhere).map(|other| other.number).collect()
            }
            _ => ThreadSet::default(),
        };
        if wait.cause == Cause::Finalize {
            awaited_ranks = self.unfinished.clone();
        }
        let texts = [Peers::Absolute, Peers::Relative { rank, size: self.size }]
            .map(|peers| words::wait(wait, &open, peers) + &remark);
        let (call, place) = (Some(wait.call.clone()), thread.place().filter(|_| !thread.is_library).cloned());
        Entry { rank, thread: Self::number(sample, thread), texts, call, place, awaited_ranks, awaited_threads }
    }

    /// Of a rank that has gone on from it, and so has no row for it.
    fn other_call(&self, rank: Rank, communicator: u64, turn: u32) -> Option<String> {
        let sample = self.look.get(&rank)?;
        let is_it = |own: &dbg_protocol::waits::Operation| {
            own.communicator == communicator
                && matches!(own.need, Need::Collective { turn: other, .. } if other == turn)
        };
        let is_in_it = sample.threads.iter().filter_map(|thread| thread.wait.as_ref()).flat_map(operations).any(is_it);
        let turns = sample.books.as_ref()?.turns.get(&communicator).filter(|_| !is_in_it)?;
        let (call, root) = turns.recent.get(turns.begun.wrapping_sub(turn + 1) as usize)?;
        Some(format!(
            ", where rank {rank} has called {call}{}",
            root.map(|root| format!(" with root {root}")).unwrap_or_default()
        ))
    }

    fn bystander(&self, rank: Rank, thread: Option<&ThreadSample>, text: String) -> Entry {
        let (place, thread) = (
            thread.and_then(ThreadSample::place).cloned(),
            thread.and_then(|thread| Self::number(&self.look[&rank], thread)),
        );
        let (awaited_ranks, awaited_threads) = Default::default();
        Entry { rank, thread, texts: [text.clone(), text], call: None, place, awaited_ranks, awaited_threads }
    }

    fn worker(&self, rank: Rank, thread: &ThreadSample) -> Entry {
        self.bystander(rank, Some(thread), words::doing(thread, self.evidence.stopped.contains(rank)))
    }

    fn absentees(&self, awaited: &RankSet) -> Vec<Entry> {
        let absent = self.evidence.absent.only(awaited);
        absent
            .iter()
            .flat_map(|(ranks, fate)| ranks.iter().map(|rank| self.bystander(rank, None, fate.clone())))
            .collect()
    }
}

fn union<T>(all: impl IntoIterator<Item = T>, part: impl Fn(T) -> RankSet) -> RankSet {
    let mut ranks = RankSet::default();
    all.into_iter().for_each(|own| ranks |= &part(own));
    ranks
}

/// The threads that some thread of their rank waits for by name.
fn holders(sample: &Sample) -> BTreeSet<u32> {
    let holder = |thread: &ThreadSample| match thread.wait.as_ref()?.cause {
        Cause::Lock { holder: Holder::Thread(other), .. } | Cause::Join(other) => Some(other),
        _ => None,
    };
    sample.threads.iter().filter_map(holder).collect()
}

pub fn deadlock(evidence: &Evidence, look: &Look, stuck: &Stuck) -> Verdict {
    let (mut reporter, mut entries) = (Reporter::new(evidence, look), Vec::new());
    let finalized: RankSet = look
        .iter()
        .filter(|(_, own)| own.books.as_ref().is_some_and(|books| books.has_finalized))
        .map(|(rank, _)| *rank)
        .collect();
    let is_suspect = |(rank, sample): &(&Rank, &Sample)| {
        let has_stuck = stuck.range((**rank, 0)..=(**rank, u32::MAX)).next().is_some();
        has_stuck || sample.threads.is_empty() || sample.books.as_ref().is_some_and(|books| books.is_finalizing)
    };
    let suspects = look.iter().filter(is_suspect).map(|(rank, _)| *rank).collect();
    for (&rank, sample) in look {
        let holders = holders(sample);
        for thread in sample.threads.iter().filter(|thread| !thread.is_library || holders.contains(&thread.number)) {
            let wait = thread
                .wait
                .as_ref()
                .filter(|wait| stuck.contains(&(rank, thread.number)) || wait.cause == Cause::Finalize);
            entries.extend(wait.map(|wait| reporter.waiter(rank, thread, wait, Some(&suspects))));
        }
    }
    let awaited = union(&entries, |entry| entry.awaited_ranks.clone());
    entries.extend(reporter.absentees(&(&awaited & &suspects)));
    let running_on = &(&awaited & &finalized) - &evidence.absent.ranks();
    entries.extend(running_on.iter().map(|rank| reporter.bystander(rank, None, format!("has called {FINALIZE}"))));

    let mut nodes = graph::merge(&entries);
    let is_gone = |node: &Node| node.call.as_deref().is_none_or(|call| call == FINALIZE);
    graph::mark_causes(&mut nodes, is_gone);
    for node in nodes.iter_mut().filter(|node| !node.is_cause) {
        node.text = format!(
            "{} in {}",
            agreeing("waits for them", &node.ranks),
            node.text.trim_end_matches(" on MPI_COMM_WORLD").trim_end_matches(',')
        );
    }
    let causes: Vec<_> = nodes.iter().filter(|node| node.is_cause).collect();
    let (gone, waiting): (Vec<&Node>, Vec<&Node>) = causes.iter().partition(|node| is_gone(node));
    let (waiters, missed) =
        (union(&waiting, |node| node.ranks.clone()), union(&waiting, |node| node.awaited_ranks.clone()));
    let gone = gone.iter().map(|node| (&node.ranks & &missed, node)).find(|(ranks, _)| !ranks.is_empty());
    let headline = match (&reporter.dispute, gone) {
        (Some((turn, on)), _) => format!(
            "{} disagree about collective call {} on {on}",
            words::ranks(&union([&waiters, &missed], RankSet::clone)),
            turn + 1
        ),
        (_, Some((ranks, node))) => {
            let fate = if node.call.is_some() { format!("has called {FINALIZE}") } else { node.text.clone() };
            format!(
                "{} {} {}, which {}",
                words::ranks(&waiters),
                agreeing("waits for", &waiters),
                words::ranks(&ranks),
                agreeing(&fate, &ranks)
            )
        }
        _ if !missed.is_empty() && waiters.len() == 1 => format!("{} waits for itself", words::ranks(&waiters)),
        _ if !missed.is_empty() => format!("{} wait for each other", words::ranks(&waiters)),
        _ => format!("in {}, {}", words::ranks(&waiters), between_threads(&waiting)),
    };
    nodes
        .iter_mut()
        .filter(|node| node.call.is_none())
        .for_each(|node| node.text = words::without_verb(&node.text, &node.ranks));
    Verdict {
        is_deadlock: true,
        headline: format!("Deadlock: {headline}."),
        rows: graph::rows(&nodes),
        ..Verdict::default()
    }
}

fn between_threads(causes: &[&Node]) -> String {
    let (threads, awaited) =
        (union(causes, |node| node.threads.clone()), union(causes, |node| node.awaited_threads.clone()));
    let who = if threads.is_empty() { "the program".into() } else { words::threads(&threads) };
    match threads.len() {
        _ if awaited.is_empty() => {
            format!("{who} {} what no thread is left to do", if threads.len() > 1 { "wait for" } else { "waits for" })
        }
        0 | 1 => format!("{who} waits for itself"),
        _ => format!("{who} wait for each other"),
    }
}

/// `None` if nobody waits for another.
pub fn delay(evidence: &Evidence, look: &Look) -> Option<Verdict> {
    let (mut reporter, mut entries) = (Reporter::new(evidence, look), Vec::new());
    let are_all_stopped =
        look.iter().all(|(rank, sample)| sample.threads.is_empty() || evidence.stopped.contains(*rank));
    for (&rank, sample) in look {
        if evidence.stopped.contains(rank) && !are_all_stopped {
            entries.extend(labels::lead(sample.threads.iter()).map(|thread| reporter.worker(rank, thread)));
            continue;
        }
        let holders = holders(sample);
        let shown = || sample.threads.iter().filter(|thread| !thread.is_library || holders.contains(&thread.number));
        let is_waiting = |thread: &&ThreadSample| {
            thread.wait.as_ref().is_some_and(|wait| !matches!(wait.cause, Cause::Join(_) | Cause::Threads))
        };
        let in_turn = sample.books.as_ref().is_some_and(|books| books.is_serial)
            && shown().filter_map(|thread| thread.wait.as_ref()).any(super::is_of_mpi);
        let idle = || labels::lead(shown()).filter(|_| !shown().any(|thread| is_waiting(&thread)));
        let lead = labels::lead(shown().filter(|thread| thread.wait.is_none()))
            .or_else(idle)
            .filter(|_| !in_turn)
            .map(|thread| thread.number);
        for thread in shown() {
            match &thread.wait {
                Some(wait) if is_waiting(&thread) || holders.contains(&thread.number) && lead.is_none() => {
                    entries.push(reporter.waiter(rank, thread, wait, None))
                }
                _ if lead == Some(thread.number) || holders.contains(&thread.number) => {
                    entries.push(reporter.worker(rank, thread))
                }
                _ => {}
            }
        }
    }
    entries.extend(reporter.absentees(&evidence.absent.ranks()));
    let mut nodes = graph::merge(&entries);
    let waiters = Some(union(nodes.iter().filter(|node| node.call.is_some()), |node| node.ranks.clone()))
        .filter(|ranks| !ranks.is_empty())?;
    let awaited: BTreeSet<_> = nodes.iter().flat_map(|node| node.awaits.clone()).collect();
    let missed = union(&nodes, |node| node.awaited_ranks.clone());
    nodes
        .iter_mut()
        .enumerate()
        .for_each(|(index, node)| node.is_cause = node.call.is_none() && awaited.contains(&index));
    let causes: Vec<_> = nodes.iter().filter(|node| node.is_cause).collect();
    let others = Some(&waiters - &union(&causes, |node| node.ranks.clone()))
        .filter(|ranks| !ranks.is_empty())
        .unwrap_or(waiters.clone());
    let has_mpi_wait =
        nodes.iter().any(|node| node.call.as_ref().is_some_and(|call| call.starts_with("MPI_") && call != FINALIZE));
    let start = format!("{} {}", words::ranks(&others), agreeing("waits", &others));
    let headline = match causes.iter().min_by_key(|node| node.ranks.len()) {
        None if has_mpi_wait => {
            format!("no deadlock is proven: {start}, but a message or a collective call may be under way")
        }
        None => format!("no deadlock is proven: {start}, but another thread may yet release the lock"),
        Some(node) => {
            let ranks = Some(&node.ranks & &missed).filter(|ranks| !ranks.is_empty()).unwrap_or(node.ranks.clone());
            let thread = node
                .threads
                .first()
                .filter(|_| !(&ranks & &waiters).is_empty())
                .map(|number| format!("thread {number} of "))
                .unwrap_or_default();
            let others = if causes.len() > 1 { ", and for others" } else { "" };
            format!(
                "{start} for {thread}{}, which {}{}{others}",
                words::ranks(&ranks),
                agreeing(&node.text, &ranks),
                words::at(node.place.as_ref())
            )
        }
    };
    let is_held = !(&waiters & &evidence.stopped).is_empty() && causes.is_empty();
    let note = is_held
        .then(|| "A stopped rank cannot do its part of a call; let all run for two seconds, and ask again.".into());
    nodes
        .iter_mut()
        .filter(|node| node.call.is_none())
        .for_each(|node| node.text = words::without_verb(&node.text, &node.ranks));
    Some(Verdict { headline: words::sentence(&headline), rows: graph::rows(&nodes), note, ..Verdict::default() })
}
