//! Source files in the console: `list`, and fitting what the job says to the files on this machine.

use std::rc::Rc;

use anyhow::Result;
use dbg_protocol::action::{Breakpoint, FrameChoice, Location, Motion, Query, Trigger};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::{Command, Reply, Report};
use dbg_protocol::source::Text;
use dbg_protocol::state::{Frame, SourceLine, State};
use dbg_protocol::{Groups, RankSet};

use super::Console;
use super::show::Shown;
use crate::sources::{self, Sources};

const LISTED_LINES: u32 = 10;

impl Console {
    /// Asks a rank for the program's files, if there is a checkout to match them to.
    pub async fn match_checkouts(&mut self, report: &Report) -> Result<()> {
        let stopped = report.states.ranks_where(State::is_stopped).first();
        if let Some(rank) = stopped.filter(|_| self.sources.has_checkouts())
            && let Reply::Answers(answers) = self.request(RankSet::one(rank), Command::Ask(Query::SourceFiles)).await?
            && let Some((_, Answer::Text(paths))) = answers.iter().next()
        {
            self.sources.learn_all(paths);
        }
        Ok(())
    }

    /// Gives a file on this machine the name that the job knows it by.
    pub async fn translate(&mut self, command: &mut Command) -> Result<()> {
        let location = match command {
            Command::AddBreakpoint(Breakpoint {
                trigger: Trigger::Code(location) | Trigger::Log { location, .. },
                ..
            })
            | Command::Resume { motion: Motion::Until(Some(location)), .. }
            | Command::Ask(Query::Resolve(location)) => location,
            _ => return Ok(()),
        };
        if let Location::Line { file: Some(file), .. } | Location::Function { file: Some(file), .. } = location
            && let Some(remote) = self.sources.to_remote(file)
        {
            self.learn_copy(&remote).await?;
            self.sources.compare(&remote);
            *file = remote;
        }
        Ok(())
    }

    pub fn review_report(&mut self, report: &mut Report) {
        report.states = reviewed(&mut self.sources, &report.states, |state| match state {
            State::Stopped(stop) => (vec![&mut stop.place], Vec::new()),
            _ => Default::default(),
        });
    }

    pub fn review_reply(&mut self, reply: &mut Reply) {
        match reply {
            Reply::Report(report) => self.review_report(report),
            Reply::Answers(answers) | Reply::Breakpoint(_, answers) | Reply::Breakpoints(_, answers)
                if answers.iter().any(|(_, answer)| !matches!(answer, Answer::Value { .. } | Answer::Variables(_))) =>
            {
                *answers = reviewed(&mut self.sources, answers, places_of);
            }
            _ => {}
        }
    }

    pub async fn list(&mut self, location: Option<Location>) -> Result<Shown> {
        let query = match (location, &mut self.listing) {
            (None, Some(_)) => None,
            (Some(Location::Line { file: None, line }), Some(listing)) => {
                listing.line = line;
                None
            }
            (None, None) => Some(Query::SelectFrame(FrameChoice::Relative(0))),
            (Some(location), _) => Some(Query::Resolve(location)),
        };
        if let Some(query) = query {
            self.listing = None;
            let shown = self.exchange(self.focus.clone(), Command::Ask(query), None).await?;
            if self.listing.is_none() {
                let no_source =
                    || Shown::failure("there is no source here; `disassemble` shows the instructions".into());
                return Ok(if shown.is_ok() { no_source() } else { shown });
            }
        }
        let source = self.listing.clone().expect("it was set above");
        let text = match self.text_of(&source.path).await? {
            Ok(text) => text,
            Err(cause) => {
                return Ok(Shown::failure(format!("{cause}; if the sources are on this machine, pass --source DIR")));
            }
        };
        let first = source.line.saturating_sub(LISTED_LINES / 2).max(1);
        let lines: Vec<_> = (first..)
            .take(LISTED_LINES as usize)
            .map_while(|number| Some(format!("{number:<5} {}", text.line(number)?)))
            .collect();
        if lines.is_empty() {
            return Ok(Shown::failure(format!("{} has only {} lines", source.path, text.line_count())));
        }
        self.listing = Some(SourceLine { line: first + LISTED_LINES * 3 / 2, ..source });
        Ok(Shown::note(lines.join("\n")))
    }

    async fn learn_copy(&mut self, path: &str) -> Result<()> {
        if !self.sources.copies.contains_key(path) {
            let reply = self.request(RankSet::default(), Command::Source { file: path.into(), whole: false }).await?;
            self.sources.copies.insert(path.into(), if let Reply::Source(copy, _) = reply { Some(copy) } else { None });
        }
        Ok(())
    }

    /// The inner error is why no side has the file.
    async fn text_of(&mut self, path: &str) -> Result<Result<Rc<Text>, String>> {
        self.learn_copy(path).await?;
        let local = self.sources.compare(path).map(|(_, text)| text);
        if let Some(text) = local.or_else(|| Some(sources::cached(self.sources.copies.get(path)?.as_ref()?)?.into())) {
            return Ok(Ok(text));
        }
        Ok(match self.request(RankSet::default(), Command::Source { file: path.into(), whole: true }).await? {
            Reply::Source(copy, bytes) => {
                let text = Text::new(bytes);
                sources::keep(&copy, &text);
                Ok(text.into())
            }
            Reply::Failed(cause) => Err(cause),
            _ => Err(format!("{path} did not come")),
        })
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

/// All files are seen first, so that two of one name are told apart from the start.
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
    lines.iter().for_each(|line| sources.see(&line.path));
    lines.into_iter().for_each(|line| sources.name(line));
    all.into_iter().collect()
}
