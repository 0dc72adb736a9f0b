//! Between a report's forms and those of a live job.

use dbg_protocol::answer::{self, Answer, Stack};
use dbg_protocol::job::WrittenRanks;
use dbg_protocol::state::{self, Reason, SourceLine, State, Stop};
use dbg_protocol::variable::{self, Parts, Path};
use dbg_protocol::{Groups, RankSet, waits};

use super::format::{Condition, Event, Evidence, Frame, Group, Place, Report, Variable, Verdict, groups};
use crate::show::places;

pub const UNRECORDED: &str = "not recorded: a report has the variables of a few ranks at each place";

impl From<&state::Frame> for Place {
    fn from(frame: &state::Frame) -> Self {
        let (file, line) = frame.source.as_ref().map(|source| (source.path.clone(), source.line)).unzip();
        let function = frame.function.clone().or(frame.address.map(|address| format!("{address:#x}")));
        Self { function, file, line, library: frame.library.clone() }
    }
}

impl From<&Place> for state::Frame {
    fn from(place: &Place) -> Self {
        let source = place.file.clone().zip(place.line).map(|(path, line)| SourceLine { path, line, folders: 0 });
        Self { function: place.function.clone(), source, library: place.library.clone(), address: None }
    }
}

impl From<&waits::Verdict> for Verdict {
    fn from(verdict: &waits::Verdict) -> Self {
        let row = |row: &waits::Row| Evidence {
            ranks: WrittenRanks(row.ranks.clone()),
            text: row.text.clone(),
            place: row.place.as_ref().map(Into::into),
            cause: row.is_cause,
            awaits: row.awaits.iter().copied().collect(),
        };
        let (headline, note) = (verdict.headline.clone(), verdict.note.clone());
        Self { deadlock: verdict.is_deadlock, headline, note, evidence: verdict.rows.iter().map(row).collect() }
    }
}

impl From<&Verdict> for waits::Verdict {
    fn from(verdict: &Verdict) -> Self {
        let row = |row: &Evidence| waits::Row {
            ranks: row.ranks.0.clone(),
            text: row.text.clone(),
            place: row.place.as_ref().map(Into::into),
            is_cause: row.cause,
            awaits: row.awaits.iter().copied().collect(),
        };
        let (headline, note, rows) =
            (verdict.headline.clone(), verdict.note.clone(), verdict.evidence.iter().map(row).collect());
        Self { is_deadlock: verdict.deadlock, headline, note, rows, stacks: Groups::default() }
    }
}

impl From<&State> for Condition {
    fn from(state: &State) -> Self {
        match state {
            State::Stopped(stop) => {
                let (words, detail) = places::reason(&stop.reason);
                let reason = detail.map_or(words.clone(), |detail| format!("{words} ({detail})"));
                if stop.reason.is_fault() { Self::Fault { reason } } else { Self::Stopped { reason } }
            }
            State::Running => Self::Running,
            State::Exited(status) => Self::Exited { status: *status },
            State::Killed(signal) => Self::Killed { signal: signal.clone() },
            State::Detached => Self::Detached,
            State::Lost(cause) => Self::Lost { cause: cause.clone() },
        }
    }
}

impl Report {
    pub fn place(&self, group: &Group, level: u32) -> state::Place {
        let frame: state::Frame =
            group.frames.get(level as usize).map(|frame| (&frame.place).into()).unwrap_or_default();
        let line =
            |source: &SourceLine| self.sources.get(&source.path)?.lines().nth(source.line.checked_sub(1)? as usize);
        let text = frame.source.as_ref().and_then(line).map(String::from);
        state::Place { thread: group.thread, frame, text, ..state::Place::default() }
    }

    pub fn state(&self, group: &Group) -> State {
        let below = group.home.checked_sub(1).and_then(|level| group.frames.get(level as usize));
        let inside = below.and_then(|frame| frame.place.function.clone());
        let stop = |reason| State::Stopped(Stop { reason, place: self.place(group, group.home), inside }.into());
        match &group.state {
            Condition::Fault { reason } => stop(Reason::Fault(reason.clone())),
            Condition::Stopped { reason } => stop(Reason::Recorded(reason.clone())),
            Condition::Running => State::Running,
            Condition::Exited { status } => State::Exited(*status),
            Condition::Killed { signal } => State::Killed(signal.clone()),
            Condition::Detached => State::Detached,
            Condition::Lost { cause } => State::Lost(cause.clone()),
        }
    }

    pub fn states(&self, event: &Event) -> Groups<State> {
        event.groups.iter().map(|group| (group.ranks.0.clone(), self.state(group))).collect()
    }
}

impl Event {
    pub fn stacks(&self) -> Groups<Answer> {
        let stopped = self.groups.iter().filter(|group| !group.frames.is_empty());
        stopped.map(|group| (group.ranks.0.clone(), Answer::Stack(group.stack()))).collect()
    }

    pub fn thread_lists(&self) -> Groups<Answer> {
        groups(&self.threads).map(|all| {
            let one = |own: &super::format::Thread| {
                let thread =
                    answer::Thread { name: own.name.clone(), frame: own.place.as_ref().map(Into::into), gpu: None };
                (own.numbers.parse().unwrap_or_default(), thread)
            };
            Answer::Threads { selected: 0, threads: all.iter().map(one).collect() }
        })
    }
}

impl Group {
    pub fn stack(&self) -> Stack {
        Stack {
            frames: self.frames.iter().map(|frame| (&frame.place).into()).collect(),
            truncated: self.truncated,
            home: self.home,
        }
    }
}

impl Frame {
    pub fn variables(&self) -> Vec<&Variable> {
        self.arguments.iter().chain(&self.locals).collect()
    }

    /// For each of the sampled ranks, an answer that is made of its names and values.
    pub fn answers(&self, variables: &[&Variable], make: impl Fn(Vec<(String, String)>) -> Answer) -> Groups<Answer> {
        let of_rank = |rank| {
            let value = |own: &&Variable| {
                Some((own.name.clone(), own.values.iter().find(|share| share.ranks.0.contains(rank))?.value.clone()))
            };
            (RankSet::one(rank), make(variables.iter().filter_map(value).collect()))
        };
        self.sampled.iter().flat_map(|ranks| ranks.0.iter()).map(of_rank).collect()
    }
}

/// As front ends with trees want them, though none can be opened.
pub fn tree(variables: Vec<(String, String)>) -> Answer {
    let leaf = |(name, value): (String, String)| variable::Variable {
        path: Some(Path::of(name.clone())),
        name,
        value,
        type_name: String::new(),
        parts: Parts::None,
    };
    Answer::Tree { variables: variables.into_iter().map(leaf).collect(), more: false }
}
