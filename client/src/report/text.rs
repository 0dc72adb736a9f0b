//! A report in words.

use dbg_protocol::Groups;
use dbg_protocol::answer::Answer;

use super::format::{Event, Group, Kind, Report, Variable, groups};
use crate::show::{self, Shown, findings, places, tree};

/// Of the first frames of the user's, in a summary.
const SUMMED_FRAMES: usize = 5;
/// Source lines on each side of a fault.
const CONTEXT: usize = 3;

pub fn heading(report: &Report) -> String {
    let job = report.job.as_ref().map(|job| format!(", as {job}")).unwrap_or_default();
    let status = report.status.map(|status| format!(", and ended with status {status}")).unwrap_or_default();
    let lines = [format!("`{}` was started in {} at {}{job}{status}.", report.command, report.folder, report.started)];
    Vec::from_iter(lines.into_iter().chain(report.notes.clone())).join("\n")
}

pub fn title(event: &Event) -> String {
    format!("After {:.1} s: {}", event.seconds, event.title)
}

fn labelled(texts: Groups<String>) -> String {
    show::whole(&Shown::of(texts))
}

fn indented(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| format!("  {line}"))).join("\n")
}

fn joined(parts: impl IntoIterator<Item = String>, between: &str) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(between)
}

fn focused(event: &Event) -> impl Iterator<Item = &Group> {
    let has_culprits = matches!(event.kind, Kind::Crash | Kind::Breakpoint);
    event.groups.iter().filter(move |group| has_culprits && !(&group.ranks.0 & &event.focus.0).is_empty())
}

fn verdict(event: &Event) -> String {
    event.verdict.as_ref().map(|own| show::whole(&findings::verdict(&own.into()))).unwrap_or_default()
}

/// A few lines, for the job's standard error.
pub fn summary(event: &Event) -> String {
    let frames = focused(event).take(1).flat_map(|group| {
        let lines = Vec::from_iter(places::stack(&group.stack()).lines().map(indented));
        lines.into_iter().skip(group.home as usize).take(SUMMED_FRAMES)
    });
    match event.kind {
        Kind::Deadlock => joined(verdict(event).lines().take(2 * SUMMED_FRAMES).map(String::from), "\n"),
        _ => joined([event.title.clone()].into_iter().chain(frames), "\n"),
    }
}

fn variables(all: &[&Variable]) -> String {
    let one = |own: &&Variable| labelled(groups(&own.values).map(|value| format!("{} = {value}", own.name)));
    joined(all.iter().map(one), "\n")
}

/// What the views of a job do not show.
pub fn extras(event: &Event) -> String {
    let memory = labelled(groups(&event.memory_mib).map(|&size| show::text(&Answer::Mebibytes(size), None)));
    let parts = [("Displays", variables(&Vec::from_iter(&event.displays))), ("Memory by rank", memory)];
    joined(parts.map(|(name, text)| section(name, &text)), "\n\n")
}

fn section(name: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{name}:\n{}", indented(text)) }
}

fn culprit(report: &Report, group: &Group) -> String {
    let source = report.place(group, group.home).frame.source;
    let context = source.iter().flat_map(|source| {
        let lines = (1..).zip(report.sources.get(&source.path).into_iter().flat_map(|text| text.lines()));
        let near = lines.filter(|(number, _): &(u32, _)| number.abs_diff(source.line) as usize <= CONTEXT);
        near.map(|(number, text)| format!("{} {number:<5} {text}", if number == source.line { '>' } else { ' ' }))
    });
    let stack = places::stack(&group.stack());
    let frame = |(level, line): (usize, &str)| {
        let own = group.frames.get(level).map(|frame| variables(&frame.variables())).unwrap_or_default();
        joined([line.into(), indented(&indented(&own))], "\n")
    };
    let body = joined([joined(context, "\n"), joined(stack.lines().enumerate().map(frame), "\n")], "\n\n");
    section(&format!("[{}] thread {}", group.ranks.0, group.thread), &body)
}

pub fn whole(report: &Report) -> String {
    let event = |event: &Event| {
        let states = report.states(event).map(places::headline);
        let stacks = tree::merged(&event.stacks()).filter(|_| focused(event).count() < event.groups.len());
        let head = [format!("== {}", title(event)), verdict(event)].into_iter();
        let tail = [section("Ranks", &labelled(states)), section("Stacks", &stacks.unwrap_or_default()), extras(event)];
        joined(head.chain(focused(event).map(|group| culprit(report, group))).chain(tail), "\n\n")
    };
    let log = joined(report.log.iter().map(|line| format!("[{}] {}", line.ranks.0, line.value)), "\n");
    let head = format!("Report of dbg, format {}\n{}", report.version, heading(report));
    let text =
        joined([head].into_iter().chain(report.events.iter().map(event)).chain([section("Log points", &log)]), "\n\n");
    format!("{}\n", crate::terminal::harmless(&text))
}
