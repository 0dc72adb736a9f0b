//! Who waits for whom, with threads and ranks that do the same as one node.

use std::collections::{BTreeMap, BTreeSet};

use dbg_protocol::ranks::ThreadSet;
use dbg_protocol::state::Frame;
use dbg_protocol::waits::Row;
use dbg_protocol::{Rank, RankSet};

use super::words;

/// With more, peers are told by their distance.
const FEW_ROWS: usize = 12;
const MAX_ROWS: usize = 40;

/// One thread, or a rank that has none to show.
pub struct Entry {
    pub rank: Rank,
    /// Only where the rank has several.
    pub thread: Option<u32>,
    /// With peers by their numbers, and by their distance.
    pub texts: [String; 2],
    /// The call that it waits in. `None` if it does not wait.
    pub call: Option<String>,
    pub place: Option<Frame>,
    pub awaited_ranks: RankSet,
    pub awaited_threads: ThreadSet,
}

#[derive(Default)]
pub struct Node {
    pub ranks: RankSet,
    pub threads: ThreadSet,
    pub text: String,
    pub call: Option<String>,
    pub place: Option<Frame>,
    pub awaited_ranks: RankSet,
    pub awaited_threads: ThreadSet,
    pub awaits: BTreeSet<usize>,
    pub is_cause: bool,
}

pub fn merge(entries: &[Entry]) -> Vec<Node> {
    let absolute = merge_by(entries, 0);
    let mut nodes = Some(merge_by(entries, 1))
        .filter(|relative| absolute.len() > FEW_ROWS && relative.len() < absolute.len())
        .unwrap_or(absolute);
    let mut by_rank = BTreeMap::<Rank, Vec<usize>>::new();
    nodes
        .iter()
        .enumerate()
        .for_each(|(index, node)| node.ranks.iter().for_each(|rank| by_rank.entry(rank).or_default().push(index)));
    let of = |ranks: &RankSet| {
        ranks
            .runs()
            .flat_map(|(first, last)| by_rank.range(first..=last))
            .flat_map(|(_, own)| own.iter().copied())
            .collect::<BTreeSet<_>>()
    };
    for index in 0..nodes.len() {
        let node = &nodes[index];
        let mut awaits = of(&node.awaited_ranks);
        if !node.awaited_threads.is_empty() {
            let is_awaited = |&other: &usize| {
                nodes[other].threads.is_empty() || !(&nodes[other].threads & &node.awaited_threads).is_empty()
            };
            awaits.extend(of(&node.ranks).into_iter().filter(is_awaited));
        }
        nodes[index].awaits = awaits;
    }
    nodes
}

fn merge_by(entries: &[Entry], wording: usize) -> Vec<Node> {
    let mut in_ranks = BTreeMap::<_, (ThreadSet, Vec<&Entry>)>::new();
    for entry in entries {
        let (threads, members) = in_ranks.entry((entry.rank, &entry.texts[wording], &entry.place)).or_default();
        entry.thread.inspect(|&number| threads.insert(number));
        members.push(entry);
    }
    let mut nodes = BTreeMap::<_, Node>::new();
    for ((rank, text, place), (threads, members)) in in_ranks {
        let node = nodes.entry((threads.clone(), text, place)).or_insert_with(|| Node {
            threads,
            text: text.clone(),
            call: members[0].call.clone(),
            place: place.clone(),
            ..Node::default()
        });
        node.ranks.insert(rank);
        for member in members {
            node.awaited_ranks |= &member.awaited_ranks;
            node.awaited_threads |= &member.awaited_threads;
        }
    }
    let mut nodes: Vec<_> = nodes.into_values().collect();
    nodes.sort_by_key(|node| (node.ranks.first(), node.threads.first()));
    nodes
}

/// Marks the cycles, and those that wait for one that is gone: all that is left after taking away what nobody waits for.
pub fn mark_causes(nodes: &mut [Node], is_gone: impl Fn(&Node) -> bool) {
    let mut waiters = vec![0; nodes.len()];
    nodes.iter().flat_map(|node| &node.awaits).for_each(|&index| waiters[index] += 1);
    nodes.iter_mut().for_each(|node| node.is_cause = true);
    let mut loose: Vec<_> = (0..nodes.len()).filter(|&index| waiters[index] == 0).collect();
    while let Some(index) = loose.pop() {
        if !nodes[index].awaits.is_empty() && !nodes[index].awaits.iter().any(|&other| is_gone(&nodes[other])) {
            nodes[index].is_cause = false;
            for &other in &nodes[index].awaits {
                waiters[other] -= 1;
                loose.extend((waiters[other] == 0).then_some(other));
            }
        }
    }
}

/// With the causes first. Those that are left out share the last row.
pub fn rows(nodes: &[Node]) -> Vec<Row> {
    let mut order: Vec<_> = (0..nodes.len()).collect();
    order.sort_by_key(|&index| !nodes[index].is_cause);
    let mut places = vec![0; nodes.len()];
    order.iter().enumerate().for_each(|(place, &index)| places[index] = place.min(MAX_ROWS));
    let mut rows = Vec::<Row>::new();
    for node in order.iter().map(|&index| &nodes[index]) {
        if rows.len() <= MAX_ROWS {
            let text = if node.threads.is_empty() {
                node.text.clone()
            } else {
                format!("{}: {}", words::threads(&node.threads), node.text)
            };
            rows.push(Row {
                ranks: RankSet::default(),
                text,
                place: node.place.clone(),
                is_cause: node.is_cause,
                awaits: BTreeSet::new(),
            });
        } else {
            (rows[MAX_ROWS].text, rows[MAX_ROWS].place) = (format!("{} further groups", nodes.len() - MAX_ROWS), None);
        }
        let row = rows.last_mut().expect("one has been pushed");
        row.ranks |= &node.ranks;
        row.awaits.extend(node.awaits.iter().map(|&index| places[index]));
    }
    rows
}
