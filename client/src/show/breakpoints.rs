//! Breakpoints in words.

use dbg_protocol::Groups;
use dbg_protocol::action::{Access, Location, Trigger};
use dbg_protocol::answer::{Answer, Binding};
use dbg_protocol::session::BreakpointRow;

use super::{Shown, grouped, places, text};

const LISTED_LOCATIONS: usize = 8;

pub fn added(row: &BreakpointRow, answers: &Groups<Answer>) -> Shown {
    let words = |answer: &Answer| match answer {
        Answer::Bindings(bindings) => (describe(row, bindings.first()), false),
        Answer::Unavailable(_) => (describe(row, None), false),
        other => (text(other, None), true),
    };
    Shown { groups: grouped(&answers.map(words)), ..Shown::default() }
}

pub fn list(rows: &[BreakpointRow], answers: &Groups<Answer>) -> Shown {
    if rows.is_empty() {
        return Shown::note("There are no breakpoints.".into());
    }
    let row_groups = |row: &BreakpointRow| {
        let mut texts = Groups::of(row.ranks.clone(), (describe(row, None), false));
        texts.replace(answers.only(&row.ranks).map(|answer| {
            let Answer::Bindings(bindings) = answer else { return (describe(row, None), false) };
            let binding = bindings.iter().find(|binding| binding.id == row.id);
            let hits = binding.map_or(0, |binding| binding.hits);
            (format!("{}; hit {hits} time{}", describe(row, binding), if hits == 1 { "" } else { "s" }), false)
        }));
        grouped(&texts)
    };
    Shown { groups: rows.iter().flat_map(row_groups).collect(), ..Shown::default() }
}

/// `binding` is `None` for a rank that has ended.
pub fn describe(row: &BreakpointRow, binding: Option<&Binding>) -> String {
    let (id, breakpoint) = (row.id, &row.breakpoint);
    let mut text = match &breakpoint.trigger {
        Trigger::Code(location) => format!(
            "{} {id} {}",
            if breakpoint.temporary { "Temporary breakpoint" } else { "Breakpoint" },
            place(location, binding)
        ),
        Trigger::Log { location, format, .. } => {
            format!("Log point {id} {}, printing \"{format}\"", place(location, binding))
        }
        Trigger::Data { expression, access, pinned } => {
            let events = match access {
                Access::Write => "changes",
                Access::Read => "reads",
                Access::Any => "reads and writes",
            };
            format!("Watchpoint {id} on {events} of {}{expression}", if *pinned { "the memory of " } else { "" })
        }
        Trigger::Arithmetic(all) => {
            format!("Breakpoint {id} at any {}", Vec::from_iter(all.iter().copied().map(places::mishap)).join(" or "))
        }
        Trigger::Throw => format!("Breakpoint {id} where an exception is thrown"),
    };
    text.extend(breakpoint.threads.as_ref().map(|threads| format!(", for {}", places::threads(threads))));
    text.extend((breakpoint.hits > 1).then(|| format!(", from hit {} on", breakpoint.hits)));
    text.extend(breakpoint.condition.as_ref().map(|condition| format!(", if {condition}")));
    text.extend((!breakpoint.enabled).then_some(", disabled"));
    text
}

fn place(location: &Location, binding: Option<&Binding>) -> String {
    let in_file = |file: &Option<String>| file.as_ref().map(|file| format!("{file}:")).unwrap_or_default();
    let typed = match location {
        Location::Line { file, line } => format!("{}{line}", in_file(file)),
        Location::Function { file, name } => format!("{}{name}", in_file(file)),
        Location::Address(address) => format!("*{address}"),
        Location::Here => "this place".into(),
    };
    let Some(Binding { locations, .. }) = binding else { return format!("at {typed}, for the next run") };
    // The copies of an inlined function all read the same.
    let mut listed: Vec<_> = locations.iter().map(places::frame).collect();
    listed.dedup();
    if listed.len() > LISTED_LOCATIONS {
        listed.splice(LISTED_LOCATIONS.., ["…".into()]);
    }
    let found = match locations.len() {
        0 => {
            return format!(
                "at {typed} is pending: that is not in the program, but may be in a library that is loaded later"
            );
        }
        1 => format!("in {}", listed[0]),
        count => format!("at {count} locations: {}", listed.join("; ")),
    };
    match location {
        Location::Line { line, .. }
            if locations.iter().all(|frame| frame.source.as_ref().is_some_and(|source| source.line != *line)) =>
        {
            let in_kernel = if typed.contains(".cu") { ", unless a kernel that is loaded later has some" } else { "" };
            format!("{found} (moved: line {line} has no code{in_kernel})")
        }
        _ => found,
    }
}
