//! MPI's communicators, and when they were made and freed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::RankSet;
use crate::state::Frame;

/// The same on all members.
pub type CommId = u64;

/// The timeline keeps so many steps in which something happened, and describes so many changes of each.
pub const MAX_STEPS: usize = 6000;
pub const MAX_CHANGES: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Communicator {
    pub id: CommId,
    pub name: String,
    /// `None` for `MPI_COMM_WORLD`.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub parent: String,
    pub call: String,
    pub place: Option<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CommsRequest {
    List,
    /// Switches the timeline's collection.
    Collect(bool),
    /// Without the changes.
    Timeline,
    Step(u64),
}

/// What happened in 100 ms. A communicator counts once, however many members it has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub created: u64,
    pub freed: u64,
    /// The first few.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub communicator: Communicator,
    pub is_freed: bool,
    /// Fewer than `size` if they are very irregular.
    pub members: RankSet,
    pub size: u32,
}

/// Steps are counted from the start of the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub steps: BTreeMap<u64, Step>,
    /// The sums of the steps that have been dropped.
    pub earlier: Step,
    pub is_off: bool,
}

impl Step {
    fn add(&mut self, other: Step) {
        self.created += other.created;
        self.freed += other.freed;
        self.changes.extend(other.changes);
        self.changes.truncate(MAX_CHANGES);
    }

    pub fn counts(&self) -> Self {
        Self { changes: Vec::new(), ..*self }
    }
}

impl Timeline {
    pub fn add(&mut self, steps: impl IntoIterator<Item = (u64, Step)>) {
        steps.into_iter().for_each(|(number, step)| self.steps.entry(number).or_default().add(step));
        while self.steps.len() > MAX_STEPS
            && let Some((_, oldest)) = self.steps.pop_first()
        {
            self.earlier.add(oldest.counts());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_steps_are_only_counted() {
        let (mut timeline, step) = (Timeline::default(), Step { created: 3, freed: 1, changes: Vec::new() });
        timeline.add((0..MAX_STEPS as u64 + 10).chain([20]).map(|number| (number, step.clone())));
        assert_eq!((timeline.steps.len(), timeline.earlier.created, timeline.earlier.freed), (MAX_STEPS, 30, 10));
        assert_eq!(timeline.steps[&20].created, 6);
    }
}
