//! Merges the news of a node's ranks, or of a tree's agents, into few messages.

use std::collections::BTreeMap;
use std::time::Duration;

use dbg_protocol::agent::FromAgent;
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::State;
use dbg_protocol::{Groups, RankSet};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

/// How long news waits for that of other ranks. What is complete goes at once.
const LINGER: Duration = Duration::from_millis(25);

pub struct Batch {
    session: UnboundedSender<FromAgent>,
    states: Groups<State>,
    running: RankSet,
    /// The ranks that have yet to answer, and the answers not sent yet.
    requests: BTreeMap<RequestId, (RankSet, Groups<Answer>)>,
    deadline: Option<Instant>,
}

impl Batch {
    pub fn new(session: UnboundedSender<FromAgent>) -> Self {
        Self {
            session,
            states: Groups::default(),
            running: RankSet::default(),
            requests: BTreeMap::new(),
            deadline: None,
        }
    }

    pub fn expect(&mut self, id: RequestId, ranks: RankSet) {
        self.requests.insert(id, (ranks, Groups::default()));
    }

    pub fn changed(&mut self, states: Groups<State>) {
        let were_running = !self.running.is_empty();
        self.running -= &states.ranks();
        self.running |= &states.ranks_where(State::is_running);
        self.states.replace(states);
        // The first ranks may have stopped again before the last are resumed.
        self.flush_if(were_running && self.running.is_empty() && self.requests.is_empty());
    }

    pub fn answered(&mut self, id: RequestId, new: Groups<Answer>) {
        if let Some((waiting, answers)) = self.requests.get_mut(&id) {
            *waiting -= &new.ranks();
            answers.extend(new);
            let complete = waiting.is_empty();
            self.flush_if(complete);
        }
    }

    pub async fn due(&self) {
        match self.deadline {
            Some(deadline) => tokio::time::sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }

    pub fn flush(&mut self) {
        self.deadline = None;
        if !self.states.is_empty() {
            let _ = self.session.send(FromAgent::States(std::mem::take(&mut self.states)));
        }
        self.requests.retain(|&id, (waiting, answers)| {
            if !answers.is_empty() {
                let _ = self.session.send(FromAgent::Answers(id, std::mem::take(answers)));
            }
            !waiting.is_empty()
        });
    }

    fn flush_if(&mut self, complete: bool) {
        if complete {
            self.flush();
        } else {
            self.deadline.get_or_insert_with(|| Instant::now() + LINGER);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_answers_leave_the_node_once_and_at_once() {
        let (session, mut sent) = tokio::sync::mpsc::unbounded_channel();
        let mut batch = Batch::new(session);
        batch.expect(1, RankSet::all(100));
        (0..100).for_each(|rank| batch.answered(1, Groups::of(RankSet::one(rank), Answer::Done)));
        let Ok(FromAgent::Answers(1, answers)) = sent.try_recv() else { panic!("nothing was sent") };
        assert_eq!(answers, Groups::of(RankSet::all(100), Answer::Done));
        assert!(sent.try_recv().is_err());
    }
}
