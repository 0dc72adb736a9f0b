//! What the stopped ranks have answered. What front ends ask at one stop comes with the next, unasked:
//! so a step costs one round trip, whichever views are open.

use anyhow::Result;
use dbg_protocol::action::Query;
use dbg_protocol::answer::Answer;
use dbg_protocol::{Groups, RankSet};

use super::Hub;

/// An editor skips its questions while the user steps quickly, so one is remembered for this many steps.
const MEMORY: u32 = 4;
const MAX_FORESEEN: usize = 48;
/// A stop does not wait for the summary of a larger array.
const MAX_ELEMENTS: u64 = 1 << 20;

#[derive(Default)]
pub struct Answers {
    known: Vec<(Query, Groups<Answer>)>,
    /// The latest first, each with the steps since it was asked.
    habits: Vec<(Query, u32)>,
    foreseen: Vec<Query>,
    /// Counts the times that answers have become void.
    era: u64,
}

impl Answers {
    /// What the session is to foresee from now on, if that has changed.
    pub fn before_step(&mut self) -> Option<Vec<Query>> {
        self.habits.retain_mut(|(_, age)| std::mem::replace(age, *age + 1) < MEMORY);
        let is_slow = |answer: &Answer| matches!(answer, Answer::Summary(own) if own.figures.count() > MAX_ELEMENTS);
        for (query, _) in self.known.iter().filter(|(_, answers)| !answers.ranks_where(is_slow).is_empty()) {
            self.habits.retain(|(habit, _)| habit != query);
        }
        let is_same = self.habits.len() == self.foreseen.len()
            && self.habits.iter().all(|(query, _)| self.foreseen.contains(query));
        self.foreseen = self.habits.iter().map(|(query, _)| query.clone()).collect();
        (!is_same).then(|| self.foreseen.clone())
    }

    fn note(&mut self, query: &Query) {
        self.habits.retain(|(other, _)| other != query);
        self.habits.insert(0, (query.clone(), 0));
        self.habits.truncate(MAX_FORESEEN);
    }

    pub fn forget(&mut self, ranks: &RankSet) {
        self.era += u64::from(!ranks.is_empty());
        self.known.iter_mut().for_each(|(_, answers)| answers.remove(ranks));
        self.known.retain(|(_, answers)| !answers.is_empty());
    }

    pub fn keep(&mut self, query: Query, mut answers: Groups<Answer>) {
        answers.remove(&answers.ranks_where(|answer| matches!(answer, Answer::Unavailable(_))));
        match self.known.iter_mut().find(|(other, _)| *other == query) {
            Some((_, known)) => known.replace(answers),
            None => self.known.push((query, answers)),
        }
    }
}

impl Hub {
    /// Has the next stop answer this, before anyone has asked.
    pub fn expect(&self, query: &Query) {
        self.lock().answers.note(query);
    }

    /// After a change to the program's memory.
    pub fn forget_values(&self, ranks: &RankSet) {
        self.lock().forget_values(ranks);
    }

    /// Asks a question that a view will ask again at the next stop.
    pub async fn look(&self, ranks: &RankSet, query: Query) -> Result<Groups<Answer>> {
        if query.may_act() {
            return self.ask(ranks.clone(), query).await;
        }
        let (mut answers, era) = {
            let store = &mut self.lock().answers;
            store.note(&query);
            let known = store.known.iter().find(|(other, _)| *other == query);
            (known.map(|(_, known)| known.only(ranks)).unwrap_or_default(), store.era)
        };
        let missing = ranks - &answers.ranks();
        if !missing.is_empty() {
            let fresh = self.ask(missing, query.clone()).await?;
            let store = &mut self.lock().answers;
            if store.era == era {
                store.keep(query, fresh.clone());
            }
            answers.extend(fresh);
        }
        Ok(answers)
    }
}
