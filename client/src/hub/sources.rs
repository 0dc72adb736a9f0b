//! Fits what the job says of source files to the files on this machine.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use dbg_protocol::action::{Breakpoint, Location, Motion, Query, Trigger};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::{Command, FromSession, Reply, Report};
use dbg_protocol::source::Text;
use dbg_protocol::state::{Frame, SourceLine, State};
use dbg_protocol::waits::Verdict;
use dbg_protocol::{Groups, RankSet};

use super::{Hub, Shared, ToConsole};
use crate::sources::{self, Sources};

/// Where a front end finds a file.
pub enum Whereabouts {
    Here(PathBuf),
    Cluster,
    Nowhere,
}

impl Hub {
    /// Matches the checkouts to the program's files, and then reviews the first report.
    pub async fn welcome(&self, report: &mut Report) -> Result<()> {
        let has_checkouts = self.lock().sources.has_checkouts();
        if let Some(rank) = report.states.ranks_where(State::is_stopped).first().filter(|_| has_checkouts)
            && let Some((_, Answer::Text(paths))) =
                self.ask(RankSet::one(rank), Query::SourceFiles).await?.iter().next()
        {
            self.lock().sources.learn_all(paths);
        }
        let shared = &mut *self.lock();
        shared.review_report(report);
        shared.picture.states = reviewed(&mut shared.sources, &shared.picture.states, place_of);
        Ok(())
    }

    /// Gives a file on this machine the name that the job knows it by.
    pub async fn translate(&self, command: &mut Command) {
        let location = match command {
            Command::AddBreakpoint(Breakpoint {
                trigger: Trigger::Code(location) | Trigger::Log { location, .. },
                ..
            })
            | Command::Resume { motion: Motion::Until(Some(location)), .. }
            | Command::Ask(Query::Resolve(location)) => location,
            _ => return,
        };
        if let Location::Line { file: Some(file), .. } | Location::Function { file: Some(file), .. } = location {
            *file = self.remote_name(file).await;
        }
    }

    pub async fn remote_name(&self, path: &str) -> String {
        let Some(remote) = self.lock().sources.to_remote(path) else { return path.into() };
        // This also tells the user if the two differ.
        self.whereabouts(&remote).await;
        remote
    }

    pub async fn whereabouts(&self, path: &str) -> Whereabouts {
        let is_there = self.learn_copy(path).await;
        let mut shared = self.lock();
        let local = shared.sources.compare(path).map(|(local, _)| local).or_else(|| shared.sources.in_place(path));
        shared.tell_of_sources();
        local.map_or(if is_there { Whereabouts::Cluster } else { Whereabouts::Nowhere }, Whereabouts::Here)
    }

    /// Tells whether the job's side has the file.
    async fn learn_copy(&self, path: &str) -> bool {
        if let Some(copy) = self.lock().sources.copies.get(path) {
            return copy.is_some();
        }
        let reply = self.request(RankSet::default(), Command::Source { file: path.into(), whole: false }).await;
        let copy = if let Ok(Reply::Source(copy, _)) = reply { Some(copy) } else { None };
        self.lock().sources.copies.entry(path.into()).or_insert(copy).is_some()
    }

    pub async fn text_of(&self, path: &str) -> Result<Arc<Text>> {
        self.learn_copy(path).await;
        {
            let mut shared = self.lock();
            let local = shared.sources.compare(path).map(|(_, text)| text);
            shared.tell_of_sources();
            if let Some(text) =
                local.or_else(|| Some(sources::cached(shared.sources.copies.get(path)?.as_ref()?)?.into()))
            {
                return Ok(text);
            }
        }
        match self.request(RankSet::default(), Command::Source { file: path.into(), whole: true }).await {
            Ok(Reply::Source(copy, bytes)) => {
                let text = Text::new(bytes);
                sources::keep(&copy, &text);
                Ok(text.into())
            }
            Ok(_) => bail!("{path} did not come"),
            Err(error) => bail!("{error}; if the sources are on this machine, pass --source DIR"),
        }
    }
}

impl Shared {
    pub fn review_report(&mut self, report: &mut Report) {
        report.states = reviewed(&mut self.sources, &report.states, place_of);
        self.tell_of_sources();
    }

    pub fn review_verdict(&mut self, verdict: &mut Verdict) {
        name_all(
            &mut self.sources,
            verdict.rows.iter_mut().filter_map(|row| row.place.as_mut()?.source.as_mut()).collect(),
        );
    }

    pub fn review_reply(&mut self, reply: &mut Reply) {
        match reply {
            Reply::Report(report) => self.review_report(report),
            Reply::Answers(answers) | Reply::Breakpoint(_, answers) | Reply::Breakpoints(_, answers) => {
                *answers = self.reviewed_answers(std::mem::take(answers));
                self.tell_of_sources();
            }
            _ => {}
        }
    }

    pub fn reviewed_answers(&mut self, answers: Groups<Answer>) -> Groups<Answer> {
        let is_value =
            |answer: &Answer| matches!(answer, Answer::Value { .. } | Answer::Variables(_) | Answer::Tree { .. });
        if answers.iter().all(|(_, answer)| is_value(answer)) {
            answers
        } else {
            reviewed(&mut self.sources, &answers, places_of)
        }
    }

    fn tell_of_sources(&mut self) {
        for note in std::mem::take(&mut self.sources.notes) {
            self.tell_console(ToConsole::Session(FromSession::Notice(note)));
        }
    }
}

fn place_of(state: &mut State) -> Places<'_> {
    match state {
        State::Stopped(stop) => (vec![&mut stop.place], Vec::new()),
        _ => Default::default(),
    }
}

type Places<'a> = (Vec<&'a mut dbg_protocol::state::Place>, Vec<&'a mut Frame>);

fn places_of(answer: &mut Answer) -> Places<'_> {
    let frames = match answer {
        // A place that was only looked up says nothing of its file.
        Answer::Place { place, address: 0 } => vec![&mut place.frame],
        Answer::Place { place, .. } => return (vec![place], Vec::new()),
        Answer::Stack(stack) | Answer::FullStack(stack, _) => stack.frames.iter_mut().collect(),
        Answer::Stacks(stacks) => stacks.iter_mut().flat_map(|(_, stack)| &mut stack.frames).collect(),
        Answer::Threads { threads, .. } => threads.iter_mut().flat_map(|(_, thread)| &mut thread.frame).collect(),
        Answer::Bindings(bindings) => bindings.iter_mut().flat_map(|binding| &mut binding.locations).collect(),
        _ => Vec::new(),
    };
    (Vec::new(), frames)
}

fn reviewed<T: Clone + Ord>(sources: &mut Sources, groups: &Groups<T>, parts: fn(&mut T) -> Places) -> Groups<T> {
    let mut all: Vec<_> = groups.iter().map(|(ranks, value)| (ranks.clone(), value.clone())).collect();
    let mut lines = Vec::new();
    for (places, frames) in all.iter_mut().map(|(_, value)| parts(value)) {
        let own = places.into_iter().map(|place| {
            sources.review(place);
            &mut place.frame
        });
        lines.extend(own.chain(frames).filter_map(|frame| frame.source.as_mut()));
    }
    name_all(sources, lines);
    all.into_iter().collect()
}

/// All files are seen first, so that two of one name are told apart from the start.
fn name_all(sources: &mut Sources, lines: Vec<&mut SourceLine>) {
    lines.iter().for_each(|line| sources.see(&line.path));
    lines.into_iter().for_each(|line| sources.name(line));
}
