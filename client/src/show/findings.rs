//! Verdicts and communicators in words.

use dbg_protocol::answer::Answer;
use dbg_protocol::comms::Communicator;
use dbg_protocol::state::Frame;
use dbg_protocol::waits::{Row, Verdict};
use dbg_protocol::{Groups, RankSet};

use super::{Group, Shown, labelled, places, tree};

/// Places are aligned after texts up to this long.
const MAX_ALIGNED: usize = 72;

pub fn place(frame: &Frame) -> String {
    frame.source.as_ref().map_or_else(|| places::frame(frame), places::short)
}

pub fn verdict(verdict: &Verdict) -> Shown {
    let widths = verdict.rows.iter().map(|row| row.text.chars().count());
    let groups = |width: usize| {
        let group = |row: &Row| {
            let text = format!("{:width$}    {}", row.text, row.place.as_ref().map(place).unwrap_or_default());
            Group { ranks: row.ranks.clone(), text: text.trim_end().into(), failed: false, data: None }
        };
        verdict.rows.iter().map(group).collect::<Vec<_>>()
    };
    let rows = labelled(&groups(widths.filter(|&width| width <= MAX_ALIGNED).max().unwrap_or(0)));
    let rows = rows.lines().map(|line| format!("  {line}"));
    let stacks = tree::merged(&verdict.stacks).map(|tree| format!("\n{tree}"));
    let lines: Vec<_> =
        [verdict.headline.clone()].into_iter().chain(rows).chain(verdict.note.clone()).chain(stacks).collect();
    Shown {
        groups: groups(0),
        layout: Some(String::new()),
        note: Some(lines.join("\n")),
        data: Some(("deadlock", verdict.is_deadlock.into())),
        ..Shown::default()
    }
}

/// Such as `from MPI_COMM_WORLD by MPI_Comm_split at halo.c:12`.
pub fn origin(communicator: &Communicator) -> String {
    let Some(origin) = &communicator.origin else { return String::new() };
    let place = origin
        .place
        .as_ref()
        .map(|frame| format!(" {} {}", if frame.source.is_some() { "at" } else { "in" }, place(frame)));
    format!("from {} by {}{}", origin.parent, origin.call, place.unwrap_or_default())
}

/// By the line that made them.
pub fn in_order(all: &Groups<Communicator>) -> Vec<(&RankSet, &Communicator)> {
    let mut sorted: Vec<_> = all.iter().collect();
    sorted.sort_by_key(|(ranks, own)| (own.origin.as_ref().map(|origin| &origin.place), ranks.first()));
    sorted
}

pub fn communicators(all: &Groups<Communicator>, others: &Groups<Answer>) -> Shown {
    let sorted = in_order(all);
    let width = sorted.iter().map(|(_, own)| own.name.chars().count()).max().unwrap_or(0);
    let group = |&(ranks, own): &(&RankSet, &Communicator)| Group {
        ranks: ranks.clone(),
        text: format!("{:width$}  {}", own.name, origin(own)).trim_end().into(),
        failed: false,
        data: None,
    };
    let unknown =
        super::answers(others, None).groups.into_iter().map(|group| Group { failed: all.is_empty(), ..group });
    let groups: Vec<_> = sorted.iter().map(group).chain(unknown).collect();
    let note = groups.is_empty().then(|| "There is no communicator: MPI has not started, or has ended.".into());
    Shown { groups, note, ..Shown::default() }
}
