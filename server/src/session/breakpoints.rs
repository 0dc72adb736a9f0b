//! The job's table of breakpoints, which numbers them alike on all ranks and outlasts a restart.

use anyhow::{Context as _, Result, bail};
use dbg_protocol::RankSet;
use dbg_protocol::action::{Action, Breakpoint, BreakpointChange, BreakpointId, FrameChoice, Location, Query, Trigger};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::{BreakpointRow, Reply};
use dbg_protocol::state::State;

use super::commands::{Context, failure};

impl Context {
    pub async fn add_breakpoint(&self, ranks: &RankSet, mut breakpoint: Breakpoint) -> Result<Reply> {
        if let Trigger::Code(location) | Trigger::Log { location, .. } = &mut breakpoint.trigger {
            self.complete(ranks, location).await?;
        }
        let id = self.session.change(|job| {
            job.last_breakpoint += 1;
            job.last_breakpoint
        });
        let answers = self.ask(ranks, Action::AddBreakpoint(id, breakpoint.clone())).await;
        // Ranks that have ended get it at a restart.
        let holders = ranks - &answers.ranks_where(|answer| matches!(answer, Answer::Failed(_)));
        if failure(&answers).is_some() && answers.ranks_where(|answer| matches!(answer, Answer::Bindings(_))).is_empty()
        {
            self.session.change(|job| job.last_breakpoint -= u32::from(job.last_breakpoint == id));
            return Ok(Reply::Answers(answers));
        }
        let row = BreakpointRow { id, ranks: holders, breakpoint };
        self.session.change(|job| job.breakpoints.insert(id, row.clone()));
        Ok(Reply::Breakpoint(row, answers))
    }

    /// Makes a location mean the same on every rank and after a restart: that of the first stopped rank.
    async fn complete(&self, ranks: &RankSet, location: &mut Location) -> Result<()> {
        let line = match location {
            Location::Line { file: None, line } => Some(*line),
            Location::Here => None,
            _ => return Ok(()),
        };
        let stopped = ranks & &self.session.job.borrow().run.states.ranks_where(State::is_stopped);
        let first = stopped.first().context("no rank in focus is stopped, so name the file: FILE:LINE")?;
        let answers = self.ask(&RankSet::one(first), Action::Ask(Query::SelectFrame(FrameChoice::Relative(0)))).await;
        *location = match (answers.into_iter().next(), line) {
            (Some((_, Answer::Place { place, address })), line) => match place.frame.source {
                Some(source) => Location::Line { line: line.unwrap_or(source.line), file: Some(source.path) },
                None if line.is_none() => Location::Address(format!("{address:#x}")),
                None => bail!("the selected frame has no source, so name the file: FILE:LINE"),
            },
            _ => bail!("rank {first} has no frame, so name the file: FILE:LINE"),
        };
        Ok(())
    }

    pub async fn change_breakpoints(&self, ids: Vec<BreakpointId>, change: BreakpointChange) -> Result<Reply> {
        let table = self.session.job.borrow().breakpoints.clone();
        let rows: Vec<_> = match ids.is_empty() {
            true => table.values().collect(),
            false => ids
                .iter()
                .map(|id| {
                    table.get(id).with_context(|| format!("there is no breakpoint {id}; `info breakpoints` lists them"))
                })
                .collect::<Result<_>>()?,
        };
        for row in rows {
            let answers = self.ask(&row.ranks, Action::ChangeBreakpoint(row.id, change.clone())).await;
            if failure(&answers).is_some() {
                return Ok(Reply::Answers(answers));
            }
            self.session.change(|job| match (&change, job.breakpoints.get_mut(&row.id)) {
                (BreakpointChange::Enable(enabled), Some(row)) => row.breakpoint.enabled = *enabled,
                (BreakpointChange::Condition(condition), Some(row)) => row.breakpoint.condition.clone_from(condition),
                (BreakpointChange::Hits(hits), Some(row)) => row.breakpoint.hits = *hits,
                (BreakpointChange::Delete, _) => drop(job.breakpoints.remove(&row.id)),
                _ => {}
            });
        }
        Ok(Reply::Done(String::new()))
    }

    pub async fn list_breakpoints(&self) -> Reply {
        let alive = self.session.job.borrow().run.alive();
        let bindings = self.ask(&alive, Action::ListBreakpoints).await;
        Reply::Breakpoints(self.session.job.borrow().breakpoints.values().cloned().collect(), bindings)
    }

    /// Gives a new run the settings and breakpoints of the last.
    pub async fn restore(&self) {
        let (settings, table, all) = {
            let job = self.session.job.borrow();
            (job.settings.clone(), job.breakpoints.clone(), job.run.arrived.clone())
        };
        if self.session.job.borrow().skips_timeline {
            self.switch_collection(&all, false).await;
        }
        for (ranks, setting) in settings {
            self.ask(&(&ranks & &all), Action::Set(setting)).await;
        }
        for (id, row) in table {
            let answers = self.ask(&(&row.ranks & &all), Action::AddBreakpoint(id, row.breakpoint)).await;
            let refused = answers.ranks_where(|answer| matches!(answer, Answer::Failed(_)));
            if let Some(cause) = failure(&answers) {
                self.session.change(|job| {
                    job.notices.push(format!("Breakpoint {id} could not be set again on {}: {cause}", refused.named()));
                    job.breakpoints.entry(id).and_modify(|row| row.ranks -= &refused);
                    job.breakpoints.retain(|_, row| !row.ranks.is_empty());
                });
            }
        }
    }
}
