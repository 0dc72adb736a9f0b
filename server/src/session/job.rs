//! The session's state that lasts across restarts.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use dbg_protocol::action::{BreakpointId, Query, Setting};
use dbg_protocol::agent::NodeSetup;
use dbg_protocol::job::Need;
use dbg_protocol::session::{BreakpointRow, WatchId};
use dbg_protocol::state::{Reason, State};
use dbg_protocol::{Groups, RankSet};

use super::run::{Remark, Run};
use super::tethers::Tethered;

pub type ClientId = u64;

#[derive(Default)]
pub struct Job {
    pub phase: Phase,
    pub failure: Option<String>,
    /// Its options have the defaults of the client's profile.
    pub node_setup: NodeSetup,
    pub run: Run,
    pub breakpoints: BTreeMap<BreakpointId, BreakpointRow>,
    pub watches: BTreeMap<WatchId, (RankSet, Query)>,
    pub settings: Vec<(RankSet, Setting)>,
    pub needs: Vec<Need>,
    /// For each client, the ranks whose last stop or end it has not been told of.
    pub clients: HashMap<ClientId, RankSet>,
    /// The one that watches an unattended run, and so does not attend it.
    pub watchman: Option<ClientId>,
    /// When that was last asked, and when the scheduler will end the job.
    pub deadline: Option<(Instant, Instant)>,
    /// By their names.
    pub tethers: HashMap<String, Tethered>,
    pub foresight: HashMap<ClientId, Vec<Query>>,
    pub notices: Vec<String>,
    pub skips_timeline: bool,
    pub last_breakpoint: BreakpointId,
    pub last_watch: WatchId,
    pub last_client: ClientId,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    Offered,
    Starting,
    Ready,
    Over,
}

impl Job {
    /// A job that has ended waits for `restart` only while someone is there to type it.
    pub fn is_over(&self) -> bool {
        self.phase == Phase::Over || (self.phase == Phase::Ready && !self.is_attended() && self.run.status.is_some())
    }

    pub fn is_attended(&self) -> bool {
        self.clients
            .keys()
            .filter(|id| Some(**id) != self.watchman)
            .any(|id| !self.tethers.values().any(|own| own.is_away && own.client == Some(*id)))
    }

    /// It stays so when a user joins.
    pub fn is_unattended(&self) -> bool {
        self.node_setup.mode.is_unattended()
    }

    pub fn is_held(&self) -> bool {
        self.is_unattended() && !self.run.states.ranks_where(State::is_fault).is_empty()
    }

    /// Whether a desktop may be looking for it.
    pub fn is_sought(&self) -> bool {
        !self.is_attended() || self.tethers.values().any(|own| own.is_away)
    }

    /// Gives this state to the ranks that are alive, which will answer no more.
    pub fn give_up(&mut self, end: State) {
        let ranks = self.run.alive();
        self.update(Groups::of(ranks.clone(), end));
        self.run.answer_all(&ranks);
    }

    pub fn update(&mut self, states: Groups<State>) {
        for (ranks, state) in states.iter() {
            if !state.is_alive() {
                tracing::info!("{}: {state:?}", ranks.named());
            }
            let spent = match state.reason() {
                Some(Reason::Breakpoint(id)) => self.breakpoints.get_mut(id).filter(|row| row.breakpoint.temporary),
                Some(Reason::WatchpointOutOfScope(id)) => self.breakpoints.get_mut(id),
                _ => None,
            };
            spent.into_iter().for_each(|row| row.ranks -= ranks);
        }
        self.breakpoints.retain(|_, row| !row.ranks.is_empty());

        let changed = states.ranks();
        self.run.update(states, !self.node_setup.mode.is_unattended());
        let running = self.run.states.ranks_where(State::is_running);
        for untold in self.clients.values_mut() {
            *untold |= &changed;
            *untold -= &running;
        }
    }

    /// Tells the clients what the nodes have remarked, equal things once.
    pub fn publish_remarks(&mut self) {
        for Remark { text, ranks, mut hosts } in std::mem::take(&mut self.run.remarks) {
            hosts.sort();
            self.notices.push(match ranks.is_empty() {
                true => format!("{}: {text}.", hosts.join(", ")),
                false => format!("[{ranks}] {text}"),
            });
        }
    }

    /// The ranks in such a state that a client has not been told of.
    pub fn untold(&self, client: ClientId, wanted: impl Fn(&State) -> bool) -> RankSet {
        self.clients.get(&client).map(|untold| untold & &self.run.states.ranks_where(wanted)).unwrap_or_default()
    }
}
