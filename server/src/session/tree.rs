//! Arranges the agents of a wide job as a tree. It only saves work: at any trouble, all go back to their direct links.

use std::time::Duration;

use dbg_protocol::RankSet;
use dbg_protocol::agent::{FAN_OUT, ToAgent, ToBranch};

use super::Session;
use super::run::Run;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub enum Tree {
    #[default]
    None,
    /// With the ranks at and below each node, and the number of nodes that have yet to join their parents.
    Growing(Vec<RankSet>, usize),
    /// With the ranks at and below each of the first nodes, which the session itself is parent to.
    Grown(Vec<RankSet>),
}

fn parent_of(node: usize) -> Option<usize> {
    node.checked_sub(FAN_OUT).map(|position| position / FAN_OUT)
}

impl Session {
    pub async fn grow_tree(&self) {
        let Some(last_parent) = self.job.borrow().run.nodes.len().checked_sub(1).and_then(parent_of) else { return };
        self.change(|job| {
            let nodes = &job.run.nodes;
            let mut below: Vec<_> = nodes.iter().map(|node| node.ranks.clone()).collect();
            for (node, parent) in (0..nodes.len()).rev().filter_map(|node| Some((node, parent_of(node)?))) {
                let own = below[node].clone();
                below[parent] |= &own;
            }
            nodes[..=last_parent].iter().for_each(|node| node.tell(ToAgent::Tree(ToBranch::Open)));
            job.run.tree = Tree::Growing(below, nodes.len() - FAN_OUT);
        });
        self.within(PATIENCE, |job| !matches!(job.run.tree, Tree::Growing(_, 1..)) && job.run.is_idle()).await;
        self.change(|job| match &job.run.tree {
            Tree::Growing(below, 0) if job.run.is_idle() && job.run.nodes.iter().all(|node| node.agent.is_some()) => {
                tracing::info!("the agents of {} nodes form a tree", below.len());
                job.run.tree = Tree::Grown(below[..FAN_OUT].into());
            }
            _ => job.run.dissolve_tree(),
        });
    }
}

impl Run {
    pub fn invite_children(&self, parent: usize, invitation: &str) {
        let Tree::Growing(below, _) = &self.tree else { return };
        for (node, ranks) in self.nodes.iter().zip(below).skip((parent + 1) * FAN_OUT).take(FAN_OUT) {
            node.tell(ToAgent::Tree(ToBranch::Join(invitation.into(), ranks.clone())));
        }
    }

    pub fn count_child(&mut self) {
        if let Tree::Growing(_, missing) = &mut self.tree {
            *missing = missing.saturating_sub(1);
        }
    }
}
