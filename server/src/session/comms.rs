//! A client's questions about communicators.

use dbg_protocol::action::{Action, Observation};
use dbg_protocol::answer::Answer;
use dbg_protocol::comms::{CommsRequest, Step, Timeline};
use dbg_protocol::session::Reply;
use dbg_protocol::{Groups, RankSet};

use super::commands::Context;

impl Context {
    pub async fn comms(&self, request: CommsRequest) -> Reply {
        let session = &self.session;
        let alive = session.job.borrow().run.alive();
        match request {
            CommsRequest::List => {
                let (mut all, mut others) =
                    (Groups::default(), session.observe(&alive, Observation::Communicators).await);
                others.add(&(&alive - &others.ranks()), Answer::Unavailable("no answer in time".into()));
                for (ranks, answer) in others.clone() {
                    if let Answer::Communicators(own) = answer {
                        all.extend(own.into_iter().map(|communicator| (ranks.clone(), communicator)));
                    }
                }
                others.remove(&others.ranks_where(|answer| matches!(answer, Answer::Communicators(_))));
                Reply::Communicators(all, others)
            }
            CommsRequest::Collect(is_on) => {
                session.change(|job| {
                    (job.skips_timeline, job.run.findings.timeline_changes) =
                        (!is_on, job.run.findings.timeline_changes + 1)
                });
                self.switch_collection(&alive, is_on).await;
                Reply::Done(format!("The timeline of communicators is {}.", if is_on { "on" } else { "off" }))
            }
            CommsRequest::Timeline | CommsRequest::Step(_) => {
                let job = session.job.borrow();
                let Timeline { steps, earlier, .. } = &job.run.findings.timeline;
                let steps = match request {
                    CommsRequest::Step(number) => {
                        steps.get_key_value(&number).map(|(&number, step)| (number, step.clone())).into_iter().collect()
                    }
                    _ => steps.iter().map(|(&number, step)| (number, Step::counts(step))).collect(),
                };
                Reply::Timeline(Timeline { steps, earlier: earlier.clone(), is_off: job.skips_timeline })
            }
        }
    }

    pub async fn switch_collection(&self, ranks: &RankSet, is_on: bool) {
        self.ask(ranks, Action::Observe(Observation::Collect(is_on))).await;
    }
}
