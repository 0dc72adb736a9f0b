//! The verdict where only stacks are known: which ranks are blocked, spin or advance.

use dbg_protocol::state::Frame;
use dbg_protocol::waits::{Activity, Row, ThreadSample, Verdict};
use dbg_protocol::{Groups, Rank, RankSet};

use super::words::{self, agreeing};
use super::{Evidence, has_slept_on};

const NAMED_GROUPS: usize = 3;
const MAX_ROWS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// It has ended, or does not answer.
    Absent,
    Stopped,
    Blocked,
    Spinning,
    /// From one look, which cannot tell spinning from advancing.
    Running,
    Advancing,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    label: Label,
    is_in_mpi: bool,
    /// A phrase for one rank.
    text: String,
    place: Option<Frame>,
}

fn is_in_mpi(thread: &ThreadSample) -> bool {
    thread.call.as_ref().is_some_and(|call| call.starts_with("MPI_"))
}

/// The thread that tells most of what its rank does.
pub fn lead<'a>(threads: impl Iterator<Item = &'a ThreadSample>) -> Option<&'a ThreadSample> {
    let interest = |thread: &&ThreadSample| {
        let is_idle = thread.wait.as_ref().is_some_and(|wait| !super::is_of_mpi(wait));
        (
            thread.is_library,
            thread.activity != Activity::InKernel,
            !is_in_mpi(thread),
            is_idle,
            thread.activity != Activity::Running,
            thread.number,
        )
    };
    threads.min_by_key(interest)
}

fn label(evidence: &Evidence, rank: Rank, thread: &ThreadSample) -> Label {
    let seen: Vec<_> = evidence
        .looks
        .iter()
        .filter_map(|look| look.get(&rank)?.threads.iter().find(|own| own.tid == thread.tid))
        .collect();
    let has_moved = |pair: &[&ThreadSample]| {
        let stamps = pair.iter().map(|own| own.wait.as_ref().map(|wait| wait.stamp)).collect::<Vec<_>>();
        let callers =
            |own: &'_ ThreadSample| own.stack.frames.get(own.stack.home as usize..).unwrap_or_default().to_vec();
        callers(pair[0]).iter().zip(&callers(pair[1])).any(|(one, other)| one != other)
            || is_in_mpi(pair[0]) && stamps[0] != stamps[1]
    };
    let is_asleep = seen.iter().all(|own| own.activity != Activity::Running)
        && seen.windows(2).all(|pair| has_slept_on(pair[0], pair[1]));
    match seen.len() {
        _ if evidence.stopped.contains(rank) => Label::Stopped,
        _ if seen.windows(2).any(has_moved) => Label::Advancing,
        _ if is_asleep => Label::Blocked,
        1 => Label::Running,
        _ => Label::Spinning,
    }
}

fn group(evidence: &Evidence, rank: Rank, thread: &ThreadSample) -> Group {
    let (label, is_in_mpi) = (label(evidence, rank, thread), is_in_mpi(thread));
    let text = match (label, &thread.wait) {
        (Label::Advancing, _) => format!("advances, and was last seen {}", words::whereabouts(thread)),
        (Label::Stopped, _) => words::doing(thread, true),
        (_, Some(wait)) if !is_in_mpi => format!("waits in {}", words::wait(wait, &[], words::Peers::Absolute)),
        _ if is_in_mpi && matches!(thread.activity, Activity::Running | Activity::Asleep) => {
            format!("waits {}", words::whereabouts(thread))
        }
        _ => words::doing(thread, false),
    };
    // MPI polls or sleeps as it likes, which should not part ranks that wait together.
    let label = if is_in_mpi && label == Label::Blocked && text.starts_with("waits") && evidence.looks.len() == 1 {
        Label::Running
    } else {
        label
    };
    Group { label, is_in_mpi, text, place: thread.place().cloned() }
}

/// `is_observed` if the interposer is there, and has seen no rank wait.
pub fn verdict(evidence: &Evidence, is_observed: bool) -> Verdict {
    let mut groups: Groups<Group> =
        evidence.absent.map(|fate| Group { label: Label::Absent, is_in_mpi: false, text: fate.clone(), place: None });
    for (&rank, sample) in evidence.looks.last().into_iter().flatten() {
        lead(sample.threads.iter()).inspect(|thread| groups.add(&RankSet::one(rank), group(evidence, rank, thread)));
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    let is_waiting = |group: &Group| group.is_in_mpi && group.label != Label::Advancing;
    let has_waiters = groups.iter().any(|(_, group)| is_waiting(group));
    groups
        .sort_by_key(|(ranks, group)| (is_waiting(group), group.label == Label::Advancing, ranks.len(), ranks.first()));

    let mut advancing = RankSet::default();
    groups.iter().filter(|(_, group)| group.label == Label::Advancing).for_each(|(ranks, _)| advancing |= ranks);
    let mut named: Vec<_> = groups.iter().filter(|(_, group)| group.label != Label::Advancing).collect();
    let largest = (0..named.len())
        .max_by_key(|&index| (named[index].0.len(), is_waiting(&named[index].1)))
        .map(|index| named.remove(index));
    let clause = |(ranks, group): &(RankSet, Group)| {
        format!("{} {}{}", who(evidence, ranks), agreeing(&group.text, ranks), words::at(group.place.as_ref()))
    };
    let mut clauses: Vec<_> =
        largest.into_iter().chain(named.iter().copied().take(NAMED_GROUPS - 1)).map(clause).collect();
    clauses.extend((named.len() >= NAMED_GROUPS).then(|| "others are elsewhere".into()));
    clauses.extend(
        (!advancing.is_empty()).then(|| format!("{} {}", who(evidence, &advancing), agreeing("advances", &advancing))),
    );
    let silent = &evidence.silent_hosts;
    clauses.extend(
        (!silent.is_empty())
            .then(|| format!("{} {} not answer", silent.join(", "), if silent.len() == 1 { "does" } else { "do" })),
    );

    let odd = groups.iter().take_while(|(_, group)| !is_waiting(group)).count();
    let row = |(ranks, group): &(RankSet, Group)| {
        let label = ["", "", "blocked: ", "spinning: ", "", "advancing: "][group.label as usize];
        let text = words::without_verb(&group.text, ranks);
        let text = format!("{label}{}", text.split_once(" and was ").map_or(text.as_str(), |(_, rest)| rest));
        let awaits = (0..odd.min(MAX_ROWS)).filter(|_| is_waiting(group)).collect();
        Row {
            ranks: ranks.clone(),
            text,
            place: group.place.clone(),
            is_cause: has_waiters && !is_waiting(group),
            awaits,
        }
    };
    let mut holding = RankSet::default();
    groups[..odd].iter().for_each(|(ranks, _)| holding |= ranks);
    let note = match (has_waiters, holding.is_empty()) {
        (true, _) if !silent.is_empty() => Some(format!("Likely, not proven: the ranks wait for those on {}.", silent.join(", "))),
        (true, false) => Some(format!("Likely, not proven: the others wait for {}.", words::ranks(&holding))),
        (true, true) if !is_observed && evidence.looks.len() > 1 => {
            Some("Likely a deadlock, but not proven: each look found every rank in the same call. In a job that dbg launches, it knows their peers.".into())
        }
        _ => Some("No deadlock is proven.".into()),
    };
    let headline = if clauses.is_empty() { "no rank is left".into() } else { clauses.join("; ") };
    // A host's name keeps its case.
    let headline =
        if groups.is_empty() && !silent.is_empty() { format!("Node {headline}.") } else { words::sentence(&headline) };
    Verdict { headline, rows: groups.iter().take(MAX_ROWS).map(row).collect(), note, ..Verdict::default() }
}

/// A few ranks are named, with their node if they share one; many are counted.
fn who(evidence: &Evidence, ranks: &RankSet) -> String {
    let hosts = evidence.hosts.only(ranks);
    match hosts.iter().next() {
        _ if ranks.len() > 2 => format!("{} ranks", ranks.len()),
        Some((_, host)) if hosts.len() == 1 => format!("{} on {host}", words::ranks(ranks)),
        _ => words::ranks(ranks),
    }
}
