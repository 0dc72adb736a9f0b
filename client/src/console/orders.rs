//! Carries out one command line, and keeps what later ones build on: the focus, the listing and the page.

use anyhow::Result;
use dbg_protocol::action::{Motion, Query, Scope};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::{Command, Reply, Report};
use dbg_protocol::state::{Frame, Reason, State};
use dbg_protocol::{Groups, RankSet};

use super::Console;
use super::parse::{self, Order};
use crate::show::memory::Layout;
use crate::show::{self, Shown, odd};

impl Console {
    /// Returns the line that an empty one then repeats. An error is the session's end, not the command's failure.
    pub async fn execute(&mut self, line: &str) -> Result<Option<String>> {
        let order = parse::line(line);
        let repeat = match &order {
            Ok(Order::Send(Command::Resume { background: false, .. })) => Some(line),
            Ok(Order::List(_)) => Some("list"),
            Ok(Order::More) => Some("more"),
            _ => None,
        };
        let outcome = match order {
            Ok(order) => self.carry_out(order).await,
            Err(error) => Ok(Shown::failure(error.to_string())),
        };
        if let (Err(error), true) = (&outcome, self.screen.json) {
            self.screen.result(line, &Shown::failure(format!("{error:#}")));
        }
        let shown = outcome?;
        self.failed |= !shown.is_ok();
        self.screen.result(line, &shown);
        self.screen.tell_end(self.hub.status().filter(|_| !self.left));
        Ok(repeat.map(String::from))
    }

    async fn carry_out(&mut self, order: Order) -> Result<Shown> {
        let (focus, all) = (self.focus.clone(), self.hub.all());
        Ok(match order {
            Order::SendTo(ranks, _) | Order::Focus(Some(ranks)) if !(&ranks - &all).is_empty() => {
                Shown::failure(format!("the job has no {}; it has {}", (&ranks - &all).named(), all.named()))
            }
            // An editor's console stays free for `pause`, and its views show the stop.
            Order::Send(Command::Resume { motion, count: 1, .. }) if self.screen.is_pane() => {
                let mut command = Command::Resume { motion, count: 1, background: true };
                self.unless_left(async |hub| hub.translate(&mut command).await).await?;
                let shown = show::reply(&self.request(focus, command).await?, None);
                if shown.is_ok() { Shown::default() } else { shown }
            }
            Order::Send(command) => return self.exchange(focus, command, None).await,
            Order::SendTo(ranks, command) => return self.exchange(ranks, command, None).await,
            Order::Examine(address, layout) => {
                return self
                    .exchange(focus, Command::Ask(Query::Memory { address, length: layout.bytes() }), Some(layout))
                    .await;
            }
            Order::Focus(ranks) => {
                (self.focus, self.listing) = (ranks.unwrap_or(all), None);
                self.hub.set_focus(self.focus.clone(), true);
                // The prompt shows it.
                Shown { layout: Some(String::new()), ..self.show_focus() }
            }
            Order::Run if self.at_start => {
                let command = Command::Resume { motion: Motion::Continue, count: 1, background: false };
                return self.exchange(focus, command, None).await;
            }
            Order::Run => {
                Shown::failure("the job is under way; `continue` runs it on, and `restart` starts it again".into())
            }
            Order::ShowFocus => self.show_focus(),
            Order::List(location) => return self.list(location).await,
            Order::Odd => return self.find_odd().await,
            Order::More => match self.paging.clone() {
                Some(query) => return self.exchange(focus, Command::Ask(query), None).await,
                None => Shown::failure("the last value or table has no further page".into()),
            },
            Order::Disconnect => match &self.rejoin {
                Some(command) => {
                    self.left = true;
                    Shown::note(format!("The job is left as it is. Rejoin it with `{command}`."))
                }
                None => {
                    Shown::failure("only a job started with --connect can be rejoined; use `detach` or `quit`".into())
                }
            },
            Order::Web => self.open_page(false).await,
            Order::Say(text) => Shown::note(text),
        })
    }

    /// Later than at the start, an editor opens the address itself.
    pub async fn open_page(&mut self, at_start: bool) -> Shown {
        if self.page.is_none() {
            match crate::web::Server::start(self.hub.clone()).await {
                Ok(server) => self.page = Some(server),
                Err(error) => return Shown::failure(format!("the page cannot be served: {error:#}")),
            }
        }
        let page = self.page.as_ref().expect("it was set above");
        if self.interactive || at_start && self.screen.is_pane() {
            page.open_browser();
        }
        Shown::note(format!("The page is at {}", page.address))
    }

    /// A fault narrows the focus to the very ranks that are to be compared with the others.
    async fn find_odd(&mut self) -> Result<Shown> {
        let picture = self.hub.picture();
        let focused = &picture.stopped() & &self.focus;
        let ranks = if focused.len() < odd::LEAST { picture.stopped() } else { focused };
        // Both questions travel at once.
        let arguments = self.hub.ask(ranks.clone(), Query::Variables(Scope::Arguments));
        let values = match self.request(ranks.clone(), Command::Ask(Query::Variables(Scope::Locals))).await? {
            Reply::Answers(locals) => [self.unless_left(async |_| arguments.await).await??, locals],
            other => return Ok(show::reply(&other, None)),
        };
        Ok(odd::list(&picture.functions().only(&ranks), &values, picture.all.len()))
    }

    fn show_focus(&self) -> Shown {
        Shown::of(Groups::of(self.focus.clone(), "in focus".into()))
    }

    pub async fn exchange(&mut self, ranks: RankSet, mut command: Command, layout: Option<Layout>) -> Result<Shown> {
        self.unless_left(async |hub| hub.translate(&mut command).await).await?;
        let reply = self.request(ranks, command.clone()).await?;
        self.left |= command == Command::Quit;
        match &reply {
            Reply::Report(report) => Ok(self.absorb(report)),
            Reply::Answers(answers) => {
                let mut shown = show::answers(answers, layout);
                if !self.wire.shown_early.is_empty() {
                    let rest = answers.only(&(&answers.ranks() - &self.wire.shown_early));
                    shown.layout = shown.layout.or_else(|| Some(show::labelled(&show::answers(&rest, layout).groups)));
                }
                self.remember(answers, command, &mut shown);
                Ok(shown)
            }
            _ => Ok(show::reply(&reply, layout)),
        }
    }

    fn remember(&mut self, answers: &Groups<Answer>, command: Command, shown: &mut Shown) {
        let mut next_pages = Vec::new();
        for (_, answer) in answers.iter().collect::<Vec<_>>().into_iter().rev() {
            match answer {
                Answer::Value { more, .. } => next_pages.extend(more),
                Answer::Table(table) => {
                    next_pages.extend(Some(table.first + table.rows.len() as u64).filter(|&end| end < table.total));
                }
                Answer::Variables(variables) => self.typing.learn(variables.iter().map(|(name, _)| name.clone())),
                Answer::Stack(stack) => stack.frames.iter().for_each(|frame| self.learn(frame)),
                Answer::Place { place, .. } => self.listing.clone_from(&place.frame.source),
                _ => {}
            }
        }
        let next_page = next_pages.into_iter().min();
        self.paging = match command {
            Command::Ask(Query::Evaluate { expression, format } | Query::Page { expression, format, .. }) => {
                next_page.map(|first| Query::Page { expression, format, first })
            }
            Command::Ask(Query::CudaTable { name, filter, .. }) => {
                next_page.map(|first| Query::CudaTable { name, filter, first })
            }
            _ => return,
        };
        if self.paging.is_some() {
            shown.add_note("`more` shows the next page.".into());
        }
    }

    fn learn(&self, frame: &Frame) {
        let file = frame.source.as_ref().and_then(|source| source.path.rsplit('/').next()).map(String::from);
        self.typing.learn(frame.function.clone().into_iter().chain(file));
    }

    /// Takes in a report of stops: after a fault, the focus is the faulting ranks.
    pub fn absorb(&mut self, report: &Report) -> Shown {
        let mut shown = show::report(report);
        if std::mem::replace(&mut self.focus, self.hub.focus()) != self.focus && !report.faults.is_empty() {
            shown.add_note(format!("The focus is now {}; `focus all` widens it again.", self.focus.named()));
        }
        self.listing = None;
        self.at_start = report.states.iter().all(|(_, state)| state.reason() == Some(&Reason::Start));
        for (ranks, state) in report.states.iter() {
            if let State::Stopped(stop) = state {
                self.learn(&stop.place.frame);
                if self.listing.is_none() && !(ranks & &self.focus).is_empty() {
                    self.listing.clone_from(&stop.place.frame.source);
                }
                if let Reason::Failed(cause) = &stop.reason {
                    shown.error = Some(format!("on {}, {cause}", ranks.named()));
                }
            }
        }
        shown
    }

    /// Ctrl-C at the prompt.
    pub async fn pause_if_running(&mut self) -> Result<()> {
        if let Reply::Ranks(ranks) = self.request(self.focus.clone(), Command::Ranks).await?
            && !(&ranks.ranks_where(|(_, state)| state.is_running()) & &self.focus).is_empty()
        {
            self.execute("pause").await?;
        }
        Ok(())
    }
}
