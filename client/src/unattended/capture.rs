//! Reads what a report tells of stopped ranks. Its size follows the distinct stacks, not the ranks.

use std::collections::HashSet;

use anyhow::{Result, bail};
use dbg_protocol::action::{Query, Scene, Scope};
use dbg_protocol::answer::{Answer, Stack};
use dbg_protocol::job::WrittenRanks;
use dbg_protocol::session::{Command, Reply};
use dbg_protocol::source::Text;
use dbg_protocol::state::State;
use dbg_protocol::veil::Veil;
use dbg_protocol::{Groups, RankSet};

use crate::hub::Hub;
use crate::report::format::{Event, Frame, Group, Kind, Report, Shares, Thread, Variable, shares};
use crate::show;

const DEPTH: u32 = 60;
/// Variables are read in so many of the user's frames, on so many ranks of so many groups.
const SAMPLED_FRAMES: u32 = 12;
const SAMPLED_RANKS: usize = 4;
const SAMPLED_GROUPS: usize = 32;
const MAX_VALUE: usize = 2000;
/// Of a longer source file, only so many lines on each side of a frame are kept.
const WHOLE_SOURCE: usize = 256 << 10;
const NEAR: u32 = 100;

pub async fn states(hub: &Hub) -> Result<Groups<State>> {
    let Reply::Ranks(all) = hub.request(RankSet::default(), Command::Ranks).await? else {
        bail!("the job gave no ranks")
    };
    Ok(all.map(|(_, state)| state.clone()))
}

/// Without its title, time and verdict.
pub async fn event(hub: &Hub, veil: &Veil, kind: Kind, focus: &RankSet, states: &Groups<State>) -> Result<Event> {
    let stopped = states.ranks_where(State::is_stopped);
    let stacks = hub.ask(stopped.clone(), Query::StackEnds { depth: DEPTH }).await?;
    let mut groups = grouped(states, &stacks);
    groups.sort_by_key(|group| (&group.ranks.0 & focus).is_empty());
    let (threads, memory) = match kind {
        Kind::Breakpoint => Default::default(),
        _ => tokio::try_join!(hub.ask(stopped.clone(), Query::Threads), hub.ask(stopped.clone(), Query::Footprint))?,
    };
    let sampled = add_variables(hub, &mut groups).await?;
    let displays =
        if let Reply::Watches(all) = hub.request(sampled, Command::AddWatch(None)).await? { all } else { Vec::new() };
    let display = |watch: dbg_protocol::session::WatchValues| Variable {
        name: watch.expression,
        values: shares(&watch.values.map(|answer| veil.value(&show::text(answer, None)))),
    };
    let thread = |(numbers, own): &(RankSet, dbg_protocol::answer::Thread)| Thread {
        numbers: numbers.to_string(),
        name: own.name.clone(),
        place: own.frame.as_ref().map(Into::into),
    };
    Ok(Event {
        kind,
        title: String::new(),
        seconds: 0.0,
        focus: WrittenRanks(focus.clone()),
        groups,
        threads: picked(&threads, |own| {
            if let Answer::Threads { threads, .. } = own { Some(threads.iter().map(thread).collect()) } else { None }
        }),
        displays: displays.into_iter().map(display).collect(),
        memory_mib: picked(&memory, |own| if let Answer::Mebibytes(size) = own { Some(*size) } else { None }),
        verdict: None,
    })
}

fn picked<T: Ord + Clone>(answers: &Groups<Answer>, pick: impl Fn(&Answer) -> Option<T>) -> Shares<T> {
    shares(&answers.iter().filter_map(|(ranks, answer)| Some((ranks.clone(), pick(answer)?))).collect())
}

fn grouped(states: &Groups<State>, stacks: &Groups<Answer>) -> Vec<Group> {
    let mut all = Vec::new();
    for (ranks, state) in states.iter() {
        let mut own = Groups::of(ranks.clone(), Stack { frames: Vec::new(), truncated: false, home: 0 });
        for (ranks, answer) in stacks.only(ranks) {
            let Answer::Stack(mut stack) = answer else { continue };
            // Ranks that wait in one call are each at another place inside it.
            let inner = if state.is_fault() { 0 } else { stack.home.saturating_sub(1) };
            stack.frames.drain(..stack.frames.len().min(inner as usize));
            stack.home -= inner;
            own.replace(Groups::of(ranks, stack));
        }
        let frame =
            |frame| Frame { place: Into::into(frame), sampled: None, arguments: Vec::new(), locals: Vec::new() };
        all.extend(own.iter().map(|(ranks, stack)| Group {
            ranks: WrittenRanks(ranks.clone()),
            state: state.into(),
            thread: state.stop().map_or(0, |stop| stop.place.thread),
            frames: stack.frames.iter().map(frame).collect(),
            home: stack.home,
            truncated: stack.truncated,
        }));
    }
    all
}

/// Returns the ranks that were sampled.
async fn add_variables(hub: &Hub, groups: &mut [Group]) -> Result<RankSet> {
    let mut all = RankSet::default();
    for step in 0..SAMPLED_FRAMES {
        let (mut asked, mut frames) = (RankSet::default(), Vec::new());
        for group in groups.iter_mut().take(SAMPLED_GROUPS) {
            if let Some(frame) =
                group.frames.get_mut((group.home + step) as usize).filter(|frame| frame.place.file.is_some())
            {
                let sample: RankSet = group.ranks.0.iter().take(SAMPLED_RANKS).collect();
                asked |= &sample;
                frames.push((frame, sample));
            }
        }
        let ask = |scope| {
            hub.ask(asked.clone(), Query::VeiledVariables(scope).at(Scene { thread: None, frame: step as i32 }))
        };
        let (arguments, locals) = tokio::try_join!(ask(Scope::Arguments), ask(Scope::Locals))?;
        for (frame, sample) in frames {
            (frame.arguments, frame.locals) = (variables(&arguments.only(&sample)), variables(&locals.only(&sample)));
            let read = locals.only(&sample).ranks_where(|answer| matches!(answer, Answer::Variables(_)));
            frame.sampled = (!read.is_empty()).then_some(WrittenRanks(read));
        }
        all |= &asked;
    }
    Ok(all)
}

fn variables(answers: &Groups<Answer>) -> Vec<Variable> {
    let cut = |value: &String| console::truncate_str(value, MAX_VALUE, "…").into_owned();
    show::by_name(answers)
        .into_iter()
        .map(|(name, values)| Variable { name: name.into(), values: shares(&values.map(cut)) })
        .collect()
}

/// For the frames of all its events. A file that cannot be read is left out.
pub async fn add_sources(hub: &Hub, report: &mut Report, whole: &mut HashSet<String>) {
    let users = report
        .events
        .iter()
        .flat_map(|event| &event.groups)
        .flat_map(|group| group.frames.iter().skip(group.home as usize));
    let mut wanted = std::collections::BTreeMap::<&String, Vec<u32>>::new();
    for (file, line) in users.filter_map(|frame| frame.place.file.as_ref().zip(frame.place.line)) {
        wanted.entry(file).or_default().push(line);
    }
    for (file, lines) in wanted {
        // One that is kept whole has nothing to add.
        if whole.contains(file) {
            continue;
        }
        let Ok(Reply::Source(_, bytes)) =
            hub.request(RankSet::default(), Command::Source { file: file.clone(), whole: true }).await
        else {
            continue;
        };
        let text = Text::new(bytes);
        whole.extend((text.bytes.len() <= WHOLE_SOURCE).then(|| file.clone()));
        let is_kept =
            |number: u32| text.bytes.len() <= WHOLE_SOURCE || lines.iter().any(|line| line.abs_diff(number) <= NEAR);
        let kept = (1..).map_while(|number| {
            Some(if is_kept(number) { text.line(number)? } else { text.line(number).and(Some(String::new()))? })
        });
        report.sources.insert(file.clone(), Vec::from_iter(kept).join("\n"));
    }
}
