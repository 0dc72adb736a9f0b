//! One run of the job: its ranks, their states and their agents. A restart makes a new one.

use std::collections::BTreeMap;

use dbg_protocol::action::{Action, Motion};
use dbg_protocol::agent::{ToAgent, ToBranch};
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::{Reason, State};
use dbg_protocol::{Groups, Rank, RankSet};
use rustix::process::Signal;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::findings::Findings;
use super::tree::Tree;
use crate::sys::process::Handle;

#[derive(Default)]
pub struct Run {
    pub number: u32,
    pub size: Option<u32>,
    pub arrived: RankSet,
    /// A rank is missing here until it is ready.
    pub states: Groups<State>,
    pub nodes: Vec<Node>,
    /// The ranks whose agent does not answer at the moment, with what is answered for them.
    pub silent: Groups<Answer>,
    pub launchers: Vec<Handle>,
    /// The id of the job for which srun waits, if it has had to ask for one.
    pub queued: Option<String>,
    pub launcher_ended: bool,
    /// Set once the nodes have been tidied too.
    pub status: Option<i32>,
    pub remarks: Vec<Remark>,
    /// The ranks that have a TPC simulator, and whether it waits.
    pub simulators: BTreeMap<Rank, bool>,
    /// dbg is ending it, so the status says nothing about the program.
    pub cut_short: bool,
    /// Ranks that the user has resumed from a fault, and whose exit is no news.
    pub doomed: RankSet,
    /// The statuses of ranks that have been let exit. The agent may not live to confirm them.
    leaving: Groups<i32>,
    pub tree: Tree,
    pub findings: Findings,
    waiting: BTreeMap<RequestId, Request>,
    last_request: RequestId,
}

struct Request {
    action: Action,
    /// Those that have yet to answer.
    ranks: RankSet,
    answers: UnboundedSender<Groups<Answer>>,
}

pub struct Node {
    pub host: String,
    pub ranks: RankSet,
    /// Whether an attaching agent has listed its ranks.
    pub searched: bool,
    /// `None` once the agent is gone.
    pub agent: Option<UnboundedSender<ToAgent>>,
    /// Whether it has a GPU switch that is yet to be restored.
    pub switched: bool,
}

impl Node {
    pub fn tell(&self, message: ToAgent) {
        self.agent.as_ref().and_then(|agent| agent.send(message).ok());
    }
}

pub struct Remark {
    pub text: String,
    pub ranks: RankSet,
    pub hosts: Vec<String>,
}

impl Run {
    pub fn next(&self) -> Self {
        Self { number: self.number + 1, ..Self::default() }
    }

    pub fn alive(&self) -> RankSet {
        self.states.ranks_where(State::is_alive)
    }

    pub fn is_detached(&self) -> bool {
        self.alive().is_empty() && !self.states.ranks_where(|state| *state == State::Detached).is_empty()
    }

    pub fn natural_status(&self) -> Option<i32> {
        self.status.filter(|_| !self.cut_short)
    }

    pub fn remark(&mut self, node: usize, ranks: &RankSet, text: String) {
        let index = self.remarks.iter().position(|remark| remark.text == text).unwrap_or_else(|| {
            self.remarks.push(Remark { text, ranks: RankSet::default(), hosts: Vec::new() });
            self.remarks.len() - 1
        });
        self.remarks[index].ranks |= ranks;
        self.remarks[index].hosts.extend(ranks.is_empty().then(|| self.nodes[node].host.clone()));
    }

    /// Those of these hosts from which no agent has come.
    pub fn unheard(&self, mut hosts: Vec<String>) -> Vec<String> {
        let short = |host: &str| host.split('.').next().map(String::from);
        hosts.retain(|host| {
            host != "localhost"
                && self
                    .nodes
                    .iter()
                    .filter(|node| node.searched || !node.ranks.is_empty())
                    .all(|node| short(&node.host) != short(host))
        });
        hosts.sort();
        hosts.dedup();
        hosts
    }

    pub fn signal_launchers(&self, signal: Signal) {
        self.launchers.iter().for_each(|launcher| launcher.signal(signal));
    }

    pub fn tell_all(&self, message: impl Fn() -> ToAgent) {
        self.nodes.iter().for_each(|node| node.tell(message()));
    }

    /// The receiver gets an answer of each rank, in one or more parts.
    pub fn send(&mut self, ranks: &RankSet, action: &Action) -> UnboundedReceiver<Groups<Answer>> {
        let (answers, receiver) = unbounded_channel();
        let alive = &(ranks & &self.alive()) - &self.silent.ranks();
        let _ = answers.send(self.excuses(&(ranks - &alive)));
        self.last_request += 1;
        let id = self.last_request;
        match &self.tree {
            Tree::Grown(branches) => {
                for (node, share) in self
                    .nodes
                    .iter()
                    .zip(branches)
                    .map(|(node, own)| (node, own & &alive))
                    .filter(|(_, share)| !share.is_empty())
                {
                    node.tell(ToAgent::Tree(ToBranch::Spread(id, share, action.clone())));
                }
            }
            _ => self.send_directly(id, &alive, action),
        }
        self.waiting
            .extend((!alive.is_empty()).then(|| (id, Request { action: action.clone(), ranks: alive, answers })));
        receiver
    }

    fn send_directly(&self, id: RequestId, ranks: &RankSet, action: &Action) {
        for (node, share) in
            self.nodes.iter().map(|node| (node, &node.ranks & ranks)).filter(|(_, share)| !share.is_empty())
        {
            node.tell(ToAgent::Act(id, share, action.clone()));
        }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Whatever was under way in the tree may be lost.
    pub fn dissolve_tree(&mut self) {
        if !matches!(std::mem::take(&mut self.tree), Tree::None) {
            tracing::info!("the agents' tree is dissolved");
            self.tell_all(|| ToAgent::Tree(ToBranch::Dissolve));
            self.waiting.iter().for_each(|(&id, request)| self.send_directly(id, &request.ranks, &request.action));
        }
    }

    pub fn answered(&mut self, id: RequestId, answers: Groups<Answer>) {
        let Some(request) = self.waiting.get_mut(&id) else { return };
        let mut fresh = answers;
        let repeated = &fresh.ranks() - &request.ranks;
        if !repeated.is_empty() {
            fresh.remove(&repeated);
        }
        request.ranks -= &fresh.ranks();
        let _ = request.answers.send(fresh);
        if request.ranks.is_empty() {
            self.waiting.remove(&id);
        }
    }

    /// Whether each rank that has arrived has told its state.
    pub fn all_ready(&self) -> bool {
        self.states.ranks() == self.arrived
    }

    /// For ranks whose agent will answer no more.
    pub fn answer_all(&mut self, ranks: &RankSet) {
        for id in Vec::from_iter(self.waiting.keys().copied()) {
            self.answered(id, self.excuses(ranks));
        }
    }

    fn excuses(&self, ranks: &RankSet) -> Groups<Answer> {
        let mut excuses = self.states.only(ranks).map(unavailable);
        excuses.replace(self.silent.only(ranks));
        excuses
    }

    pub fn update(&mut self, mut states: Groups<State>, holds_failures: bool) {
        // Once one rank is gone, the launcher may kill another on its way out.
        let overtaken = states.ranks_where(|state| matches!(state, State::Killed(_) | State::Lost(_)));
        states.replace(self.leaving.only(&overtaken).map(|&status| State::Exited(Some(status))));
        self.states.replace(states);

        // Every rank is held at its exit. Only one whose exit would cost the user other ranks stays there.
        let exit_status = |state: &State| match state.reason() {
            Some(Reason::Exiting { status, .. }) => Some(*status),
            _ => None,
        };
        let mut released = self.states.ranks_where(|state| exit_status(state).is_some());
        let others = &(&self.alive() - &released) - &self.leaving.ranks();
        if holds_failures && (!others.is_empty() || self.states.ranks().len() < self.size.unwrap_or(0)) {
            released -= &(&self.states.ranks_where(State::is_fault) - &self.doomed);
        }
        if !released.is_empty() {
            self.leaving.replace(self.states.only(&released).map(|state| exit_status(state).unwrap_or(0)));
            self.states.replace(Groups::of(released.clone(), State::Running));
            self.send(&released, &Action::Resume(Motion::Continue));
        }
    }
}

fn unavailable(state: &State) -> Answer {
    Answer::Unavailable(match state {
        State::Detached => "detached".into(),
        State::Lost(cause) => format!("lost: {cause}"),
        _ => "ended".into(),
    })
}
