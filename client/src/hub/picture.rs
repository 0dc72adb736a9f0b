//! The job as the desktop knows it now.

use std::sync::Arc;

use anyhow::{Result, bail};
use dbg_protocol::action::Trigger;
use dbg_protocol::answer::Answer;
use dbg_protocol::session::{BreakpointRow, Command, Reply};
use dbg_protocol::state::{Frame, Place, State};
use dbg_protocol::waits::Verdict;
use dbg_protocol::{Groups, RankSet};

use super::Hub;

#[derive(Clone, Default)]
pub struct Picture {
    pub all: RankSet,
    pub focus: RankSet,
    /// The link is, so the rest may be out of date.
    pub is_cut: bool,
    /// The latest of this run.
    pub verdict: Option<Arc<Verdict>>,
    pub attached: bool,
    /// A stop has the place of the thread that is selected now.
    pub states: Groups<State>,
    /// Of the ranks on which the user has selected a frame since their stop.
    pub frames: Groups<Place>,
    /// The launcher's, once the job has ended.
    pub status: Option<i32>,
    /// These are fetched when a front end needs them.
    hosts: Option<Groups<String>>,
    pub(super) breakpoints: Option<Table>,
}

#[derive(Clone)]
pub struct Table(Arc<Vec<Placed>>);

/// A breakpoint, with its locations on the first rank that has any.
#[derive(Clone)]
pub struct Placed {
    pub row: BreakpointRow,
    pub locations: Vec<Frame>,
}

impl Placed {
    pub fn new(row: BreakpointRow, answers: &Groups<Answer>) -> Self {
        let bindings =
            answers.iter().flat_map(|(_, answer)| if let Answer::Bindings(own) = answer { &own[..] } else { &[] });
        let bound = bindings.into_iter().find(|binding| binding.id == row.id && !binding.locations.is_empty());
        Self { locations: bound.map(|binding| binding.locations.clone()).unwrap_or_default(), row }
    }

    pub fn is_pending(&self) -> bool {
        self.locations.is_empty() && matches!(self.row.breakpoint.trigger, Trigger::Code(_) | Trigger::Log { .. })
    }
}

impl Table {
    /// Whether running can bind or delete one of them.
    pub fn may_change(&self) -> bool {
        let is_passing =
            |row: &BreakpointRow| row.breakpoint.temporary || matches!(row.breakpoint.trigger, Trigger::Data { .. });
        self.0.iter().any(|placed| placed.is_pending() || is_passing(&placed.row))
    }
}

impl Picture {
    pub fn stopped(&self) -> RankSet {
        self.states.ranks_where(State::is_stopped)
    }

    /// The first stopped rank in focus, and its selected frame.
    pub fn leader(&self) -> Option<(u32, Place)> {
        let rank = (&self.stopped() & &self.focus).first()?;
        let one = RankSet::one(rank);
        let stop = || Some(self.states.only(&one).into_iter().next()?.1.stop()?.place.clone());
        Some((rank, self.frames.only(&one).into_iter().next().map(|(_, place)| place).or_else(stop)?))
    }

    /// Those of the selected frames.
    pub fn functions(&self) -> Groups<Option<String>> {
        let stop = |state: &State| state.stop()?.place.frame.function.clone();
        let mut functions = self.states.only(&self.stopped()).map(stop);
        functions.replace(self.frames.map(|place| place.frame.function.clone()));
        functions
    }

    pub(super) fn begin(&mut self, all: RankSet) {
        *self = Self { focus: all.clone(), all, attached: self.attached, ..Self::default() };
    }

    /// Returns the ranks whose state is another now.
    pub(super) fn update(&mut self, states: Groups<State>) -> RankSet {
        let mut changed = RankSet::default();
        states.iter().for_each(|(ranks, state)| changed |= &self.states.ranks_without(state, ranks));
        self.frames.remove(&changed);
        self.states.replace(states);
        changed
    }

    /// Returns the ranks that have a new selection.
    pub(super) fn select(&mut self, answers: &Groups<Answer>, of_thread: bool) -> RankSet {
        let mut selected = RankSet::default();
        for (ranks, answer) in answers.only(&self.stopped()).iter() {
            let Answer::Place { place, .. } = answer else { continue };
            selected |= ranks;
            self.frames.replace(Groups::of(ranks.clone(), Place::clone(place)));
            if of_thread {
                self.states.replace(self.states.only(ranks).map(|state| {
                    let mut state = state.clone();
                    if let State::Stopped(stop) = &mut state {
                        (stop.place, stop.inside) = (Place { level: None, ..Place::clone(place) }, None);
                    }
                    state
                }));
            }
        }
        selected
    }
}

impl Hub {
    pub async fn hosts(&self) -> Result<Groups<String>> {
        if let Some(hosts) = self.lock().picture.hosts.clone() {
            return Ok(hosts);
        }
        let Reply::Ranks(ranks) = self.request(self.all(), Command::Ranks).await? else {
            bail!("the job gave no hosts")
        };
        Ok(self.lock().picture.hosts.insert(ranks.map(|(host, _)| host.clone())).clone())
    }

    pub async fn breakpoints(&self) -> Result<Arc<Vec<Placed>>> {
        if let Some(Table(table)) = self.lock().picture.breakpoints.clone() {
            return Ok(table);
        }
        let Reply::Breakpoints(rows, answers) = self.request(RankSet::default(), Command::ListBreakpoints).await?
        else {
            bail!("the job gave no breakpoints")
        };
        let table = Arc::new(rows.into_iter().map(|row| Placed::new(row, &answers)).collect::<Vec<_>>());
        let mut shared = self.lock();
        let is_changing =
            |command: &Command| matches!(command, Command::AddBreakpoint(_) | Command::ChangeBreakpoints(..));
        shared.picture.breakpoints =
            (!shared.pending.values().any(|pending| is_changing(&pending.command))).then(|| Table(table.clone()));
        Ok(table)
    }
}
