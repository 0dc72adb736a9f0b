//! Ranks, waits and places in words.

use dbg_protocol::ranks::ThreadSet;
use dbg_protocol::state::Frame;
use dbg_protocol::waits::{Activity, Cause, Holder, Need, Operation, ThreadSample, Wait};
use dbg_protocol::{Rank, RankSet};

use crate::program::file_name;

/// Beyond this, a set is only counted.
const LONGEST_SET: usize = 24;
const LISTED_OPERATIONS: usize = 3;

/// Such as `ranks 2 and 5`, for the word `rank`.
pub fn several(word: &str, set: &RankSet) -> String {
    match (set.len(), set.to_string()) {
        (1, one) => format!("{word} {one}"),
        (2, _) => format!("{word}s {}", Vec::from_iter(set.iter().map(|own| own.to_string())).join(" and ")),
        (count, all) if all.len() > LONGEST_SET => format!("{count} {word}s"),
        (_, all) => format!("{word}s {all}"),
    }
}

pub fn ranks(set: &RankSet) -> String {
    several("rank", set)
}

pub fn threads(set: &ThreadSet) -> String {
    several("thread", set)
}

/// A phrase that starts with a verb for one rank, for as many as there are.
pub fn agreeing(phrase: &str, set: &RankSet) -> String {
    let (verb, rest) = phrase.split_at(phrase.find([' ', ',']).unwrap_or(phrase.len()));
    let verb = match verb {
        _ if set.len() == 1 => verb,
        "is" => "are",
        "has" => "have",
        "does" => "do",
        _ => verb.strip_suffix('s').unwrap_or(verb),
    };
    format!("{verb}{rest}")
}

pub fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// Such as ` at solve.c:140`, or nothing.
pub fn at(place: Option<&Frame>) -> String {
    match place.map(|frame| (&frame.source, &frame.function)) {
        Some((Some(source), _)) => format!(" at {}:{}", file_name(&source.path), source.line),
        _ => String::new(),
    }
}

/// How peers are named. Ranks that do the same with their neighbours merge if they are told by their distance.
#[derive(Clone, Copy)]
pub enum Peers {
    Absolute,
    Relative { rank: Rank, size: u32 },
}

impl Peers {
    fn name(self, peer: Rank) -> String {
        let Self::Relative { rank, size } = self else { return peer.to_string() };
        match (peer + size - rank) % size {
            0 => "itself".into(),
            ahead if ahead <= size / 2 => format!("rank+{ahead}"),
            ahead => format!("rank-{}", size - ahead),
        }
    }
}

/// Without its call and communicator.
fn details(own: &Operation, peers: Peers) -> Option<String> {
    match &own.need {
        Need::Send { to, tag, .. } => Some(format!("to {}, tag {tag},", peers.name(*to))),
        Need::Receive { from, is_any, tag, .. } => {
            let from = from.first().filter(|_| !is_any).map_or("any rank".into(), |peer| peers.name(peer));
            Some(format!("from {from}, {},", tag.map_or("any tag".into(), |tag| format!("tag {tag}"))))
        }
        Need::Collective { root, .. } => root.map(|root| format!("with root {root},")),
        Need::Unknown => None,
    }
}

/// A call or a communicator is not repeated.
fn operations(all: &[&Operation], peers: Peers) -> String {
    let mut distinct = all.to_vec();
    distinct.dedup();
    let (listed, mut words) = (&distinct[..distinct.len().min(LISTED_OPERATIONS)], Vec::new());
    for (index, own) in listed.iter().enumerate() {
        words.extend((index > 0).then(|| "and".into()));
        words.extend((index == 0 || listed[index - 1].call != own.call).then(|| own.call.clone()));
        words.extend(details(own, peers));
        let on = &own.communicator_name;
        words.extend(
            (!on.is_empty() && listed.get(index + 1).is_none_or(|next| next.communicator_name != *on))
                .then(|| format!("on {on}")),
        );
    }
    words.extend((distinct.len() > listed.len()).then(|| format!("and {} more", distinct.len() - listed.len())));
    words.join(" ")
}

/// `open` are those of its operations that are worth naming.
pub fn wait(wait: &Wait, open: &[&Operation], peers: Peers) -> String {
    let call = &wait.call;
    match &wait.cause {
        Cause::Lock { name, holder } => {
            let holder = match holder {
                Holder::Thread(number) => format!(", held by thread {number}"),
                Holder::Ended => ", held by a thread that has ended".into(),
                Holder::Unknown => String::new(),
            };
            format!("{call}{}{holder}", name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default())
        }
        Cause::Join(number) => format!("{call} of thread {number}"),
        _ if open.is_empty() => call.clone(),
        _ if open[0].call == *call => operations(open, peers),
        _ => format!("{call} for {}", operations(open, peers)),
    }
}

/// For a row, whose ranks are its subject.
pub fn without_verb(phrase: &str, ranks: &RankSet) -> String {
    phrase.strip_prefix("is ").map_or_else(|| agreeing(phrase, ranks), String::from)
}

/// Such as `in read() of /scratch/in.dat`, or `in solve`.
pub fn whereabouts(thread: &ThreadSample) -> String {
    let function = thread.place().and_then(|frame| frame.function.as_deref());
    match (&thread.call, &thread.file, function) {
        (Some(call), ..) if call.starts_with("MPI_") => format!("in {call}"),
        (Some(call), Some(file), _) => format!("in {call}() of {file}"),
        (Some(call), ..) if thread.activity != Activity::Running => format!("in {call}()"),
        (.., Some(function)) => format!("in {function}"),
        _ => "outside MPI, at a place that only `pause` can show".into(),
    }
}

/// A phrase for one rank.
pub fn doing(thread: &ThreadSample, is_stopped: bool) -> String {
    let state = match thread.activity {
        _ if is_stopped => "is stopped in the debugger,",
        Activity::Halted => "is suspended",
        Activity::InKernel => "is stuck in the kernel,",
        Activity::Running => "is running",
        Activity::Asleep => "is",
    };
    format!("{state} {}", whereabouts(thread))
}
