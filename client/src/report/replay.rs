//! A session that answers from a report. `continue` goes on to its next event.

use anyhow::{Context, Result, bail};
use dbg_protocol::action::{FrameChoice, Motion, Query, Scope};
use dbg_protocol::answer::Answer;
use dbg_protocol::frame::{self, Link};
use dbg_protocol::session::{self, Command, FromSession, Origin, Output, Reply, ToSession};
use dbg_protocol::source::Text;
use dbg_protocol::state::{Place, SourceCopy, State};
use dbg_protocol::variable::Inspection;
use dbg_protocol::{Groups, RankSet};
use futures_util::SinkExt;

use super::convert::{UNRECORDED, tree};
use super::format::{Event, Group, Report, groups};
use super::text;

const BEYOND: &str = "a report holds only stacks, threads and the values of whole variables; `info locals` lists those";

struct Replay<'a> {
    report: &'a Report,
    event: usize,
    /// Of the ranks on which the user has selected a frame.
    levels: Groups<u32>,
    /// To be sent ahead of the next reply.
    news: Vec<FromSession>,
}

pub async fn serve(report: &Report, mut link: Link<ToSession, FromSession>) -> Result<()> {
    let mut replay = Replay { report, event: 0, levels: Groups::default(), news: Vec::new() };
    loop {
        let reply = match frame::receive(&mut link).await? {
            ToSession::Accept(_) => {
                let line = |own: &super::format::Share<String>| {
                    let ranks =
                        if own.ranks.0.len() > 1 { format!(" (on {})", own.ranks.0.named()) } else { String::new() };
                    Output {
                        origin: Origin::LogPoint(own.ranks.0.first().unwrap_or(0)),
                        text: format!("{}{ranks}\n", own.value),
                    }
                };
                replay.news.push(FromSession::Notice(text::heading(report)));
                replay.news.extend((1..).zip(&report.log).map(|(number, own)| FromSession::Output(number, line(own))));
                FromSession::Ready { attached: true, rejoined: false, report: replay.go_to(report.chief_event()) }
            }
            ToSession::Request(request) => FromSession::Reply(
                request.id,
                replay
                    .execute(&request.ranks, request.command)
                    .unwrap_or_else(|error| Reply::Failed(error.to_string())),
            ),
            _ => continue,
        };
        let is_move = matches!(reply, FromSession::Ready { .. } | FromSession::Reply(_, Reply::Report(_)));
        let verdict = replay.now().ok().and_then(|event| event.verdict.as_ref()).filter(|_| is_move);
        for message in std::mem::take(&mut replay.news)
            .into_iter()
            .chain([reply])
            .chain(verdict.map(|own| FromSession::Verdict(own.into())))
        {
            link.send(message).await?;
        }
    }
}

impl<'a> Replay<'a> {
    fn now(&self) -> Result<&'a Event> {
        self.report.events.get(self.event).context("the report has only the lines of log points")
    }

    /// Ranks that the event does not tell of were running.
    fn states(&self) -> Groups<State> {
        let mut states = Groups::of(groups(&self.report.hosts).ranks(), State::Running);
        states.replace(self.now().map(|event| self.report.states(event)).unwrap_or_default());
        states
    }

    fn go_to(&mut self, index: usize) -> session::Report {
        (self.event, self.levels) = (index, Groups::default());
        let Ok(event) = self.now() else { return session::Report { states: self.states(), ..Default::default() } };
        let count = self.report.events.len();
        let place =
            format!("\nThis is event {} of {count}; `continue` shows the next, and `restart` the first.", index + 1);
        let notice = format!("{}{}\n{}", text::title(event), if count > 1 { &place } else { "" }, text::extras(event));
        self.news.push(FromSession::Notice(notice.trim_end().into()));
        session::Report { states: self.states(), faults: event.focus.0.clone(), ..Default::default() }
    }

    fn execute(&mut self, ranks: &RankSet, command: Command) -> Result<Reply> {
        Ok(match command {
            Command::Resume { motion: Motion::Continue, .. } if self.event + 1 < self.report.events.len() => {
                Reply::Report(self.go_to(self.event + 1))
            }
            Command::Resume { motion: Motion::Continue, .. } => {
                bail!("this is the report's last event; `restart` shows its first")
            }
            Command::Restart => Reply::Report(self.go_to(0)),
            Command::Ranks => {
                let (hosts, states) = (groups(&self.report.hosts), self.states());
                let on_host =
                    |(ranks, host): (&RankSet, &String)| states.only(ranks).map(|state| (host.clone(), state.clone()));
                Reply::Ranks(hosts.iter().flat_map(on_host).collect())
            }
            Command::Why { .. } => Reply::Verdict(
                self.now()?.verdict.as_ref().context("the ranks were not examined at this event")?.into(),
            ),
            Command::Source { file, .. } => {
                let text = Text::new(
                    self.report.sources.get(&file).with_context(|| format!("the report lacks {file}"))?.clone().into(),
                );
                Reply::Source(SourceCopy { sha256: text.sha256(), modified: 0 }, text.bytes)
            }
            Command::Ask(query) => Reply::Answers(self.ask(ranks, &query)?),
            Command::ListBreakpoints => Reply::Breakpoints(Vec::new(), Groups::default()),
            Command::Quit => Reply::Done(String::new()),
            _ => bail!("a report cannot run; `continue` shows its next event"),
        })
    }

    fn ask(&mut self, ranks: &RankSet, query: &Query) -> Result<Groups<Answer>> {
        let (event, mut answers) =
            (self.now()?, Groups::of(ranks.clone(), Answer::Unavailable("not stopped at this event".into())));
        for group in event.groups.iter().filter(|group| !group.frames.is_empty()) {
            let share = &group.ranks.0 & ranks;
            let mut levels = Groups::of(share.clone(), group.home);
            levels.replace(self.levels.only(&share));
            for (own, level) in levels {
                answers.replace(Groups::of(own.clone(), Answer::Unavailable(UNRECORDED.into())));
                answers.replace(self.answer(group, &own, level, query)?.only(&own));
            }
        }
        Ok(answers)
    }

    fn answer(&mut self, group: &Group, ranks: &RankSet, level: u32, query: &Query) -> Result<Groups<Answer>> {
        let frame = group.frames.get(level as usize).context("the report is damaged")?;
        let (alike, all) = (|answer| Groups::of(ranks.clone(), answer), frame.variables());
        let named = |name: &str, make: &dyn Fn((String, String)) -> Answer| {
            let is_it = |(own, _): &(String, String)| own == name || *own == name.to_lowercase();
            frame.answers(&all, |all| all.into_iter().find(is_it).map_or(Answer::Failed(BEYOND.into()), make))
        };
        Ok(match query {
            Query::Stack { all_threads: false, .. } => alike(Answer::Stack(group.stack())),
            Query::Threads => self.now()?.thread_lists(),
            Query::Variables(Scope::Arguments) => frame.answers(&Vec::from_iter(&frame.arguments), Answer::Variables),
            Query::Variables(Scope::Locals) => frame.answers(&Vec::from_iter(&frame.locals), Answer::Variables),
            Query::Inspect(Inspection::Locals) => frame.answers(&all, tree),
            Query::Inspect(Inspection::Expression(name)) => named(name, &|own| tree(vec![own])),
            Query::Evaluate { expression, format: None } => {
                named(expression, &|(_, text)| Answer::Value { text, more: None })
            }
            Query::SelectFrame(choice) => {
                let wanted = match *choice {
                    FrameChoice::Level(level) => level,
                    FrameChoice::Relative(step) => level.saturating_add_signed(step),
                    FrameChoice::FromHome(step) => group.home.saturating_add_signed(step),
                };
                let level = wanted.min(group.frames.len() as u32 - 1);
                self.levels.replace(Groups::of(ranks.clone(), level));
                alike(Answer::Place {
                    place: Place { level: Some(level), ..self.report.place(group, level) }.into(),
                    address: 0,
                })
            }
            _ => bail!(BEYOND),
        })
    }
}
