//! The session's side of the link to each agent.

use std::sync::Arc;

use dbg_protocol::agent::{FromAgent, FromBranch, NodeSetup, OUTPUT_WINDOW, ToAgent, ToBranch};
use dbg_protocol::answer::Answer;
use dbg_protocol::frame::Link;
use dbg_protocol::queue::{Queued, queued};
use dbg_protocol::state::State;
use dbg_protocol::tether::SILENCE;
use dbg_protocol::{Groups, RankSet};
use futures_util::StreamExt;

use super::Session;
use super::job::{Job, Phase};
use super::run::Node;
use super::tree::Tree;

pub async fn serve(session: &Arc<Session>, link: Link<FromAgent, ToAgent>, run: u32, host: String) {
    let Queued { mut incoming, outgoing, .. } = queued(link);
    let joined = session.change(|job| {
        (job.run.number == run && job.phase == Phase::Starting && !job.run.cut_short).then(|| {
            let _ = outgoing
                .send(ToAgent::Setup(NodeSetup { age: job.run.findings.start.elapsed(), ..job.node_setup.clone() }));
            job.run.nodes.push(Node {
                host,
                ranks: RankSet::default(),
                searched: false,
                agent: Some(outgoing.clone()),
                switched: false,
            });
            job.run.nodes.len() - 1
        })
    });
    let Some(node) = joined else { return };
    // Silence counts only once a heartbeat has come, and not while a node starts thousands of ranks.
    let (mut unacknowledged, mut has_beaten, mut is_silent) = (0, false, false);
    loop {
        let message = tokio::select! {
            message = tokio::time::timeout(SILENCE, incoming.next()) => message,
            () = session.output.room(), if unacknowledged >= OUTPUT_WINDOW / 4 => {
                let _ = outgoing.send(ToAgent::Credit(std::mem::take(&mut unacknowledged)));
                continue;
            }
        };
        if session.job.borrow().run.number != run {
            return;
        }
        let is_news =
            is_silent == message.is_ok() && has_beaten && (is_silent || session.job.borrow().phase == Phase::Ready);
        if is_news {
            is_silent = !is_silent;
            session.change(|job| note_silence(job, node, is_silent));
        }
        let Ok(message) = message else { continue };
        let has_tree = matches!(session.job.borrow().run.tree, Tree::Grown(_));
        match message {
            Some(Ok(FromAgent::Tree(FromBranch::States(_) | FromBranch::Answers(..)))) if !has_tree => {}
            Some(Ok(FromAgent::Output(output))) => {
                unacknowledged += output.text.len() as u64;
                session.output.push(output);
            }
            Some(Ok(FromAgent::States(states) | FromAgent::Tree(FromBranch::States(states)))) => {
                let states = states.map(|state| session.sources.illustrate(state));
                session.change(|job| job.update(states));
            }
            Some(Ok(FromAgent::Retold(states))) => session.change(|job| {
                let states = states.map(|state| session.sources.illustrate(state));
                let news =
                    states.iter().map(|(ranks, state)| (job.run.states.ranks_without(state, ranks), state.clone()));
                job.update(news.collect());
            }),
            Some(Ok(FromAgent::Answers(id, answers) | FromAgent::Tree(FromBranch::Answers(id, answers)))) => {
                session.change(|job| job.run.answered(id, answers))
            }
            Some(Ok(FromAgent::Tree(FromBranch::Mark))) => drop(outgoing.send(ToAgent::Tree(ToBranch::Marked))),
            Some(Ok(FromAgent::Tree(FromBranch::Opened(invitation)))) => {
                session.job.borrow().run.invite_children(node, &invitation)
            }
            Some(Ok(FromAgent::Tree(FromBranch::Joined))) => session.change(|job| job.run.count_child()),
            Some(Ok(FromAgent::Tree(FromBranch::Broken))) => session.change(|job| job.run.dissolve_tree()),
            Some(Ok(FromAgent::Arrived { rank, size })) => session.change(|job| {
                job.run.size = job.run.size.or(size);
                arrive(job, node, &RankSet::one(rank));
            }),
            Some(Ok(FromAgent::Found(ranks))) => session.change(|job| {
                job.run.nodes[node].searched = true;
                arrive(job, node, &ranks);
            }),
            Some(Ok(FromAgent::Remark(ranks, text))) => session.change(|job| {
                job.run.remark(node, &ranks, text);
                // What nodes say at a start or an end is gathered first.
                if job.phase == Phase::Ready && !ranks.is_empty() {
                    job.publish_remarks();
                }
            }),
            Some(Ok(FromAgent::Alive)) => has_beaten = true,
            Some(Ok(FromAgent::Stalled)) => session.change(|job| job.run.findings.stalls += 1),
            Some(Ok(FromAgent::Steps(steps))) => session.change(|job| job.run.findings.add_steps(steps)),
            Some(Ok(FromAgent::LastBooks(rank, books))) => {
                session.change(|job| job.run.findings.add_last_books(rank, books))
            }
            Some(Ok(FromAgent::Log(line))) => dbg_protocol::log::write(&line),
            Some(Ok(FromAgent::Needs(need))) => session.on_need(need),
            Some(Ok(FromAgent::Switched(switched))) => session.change(|job| job.run.nodes[node].switched = switched),
            Some(Ok(FromAgent::Simulator(rank, waits))) => {
                session.change(|job| _ = job.run.simulators.insert(rank, waits))
            }
            Some(Ok(FromAgent::Tunnel(parcel))) => session.to_editor(parcel),
            Some(Ok(FromAgent::Failed(cause))) => session.change(|job| fail(job, cause)),
            _ => return session.change(|job| lose(job, node)),
        }
    }
}

/// The task that starts the run sees this, and ends it.
fn fail(job: &mut Job, cause: String) {
    job.failure = job.failure.take().or((!job.run.cut_short).then_some(cause));
}

fn arrive(job: &mut Job, node: usize, ranks: &RankSet) {
    let twice = &job.run.arrived & ranks;
    if !twice.is_empty() {
        return fail(
            job,
            format!(
                "more than one process is {}: the launcher numbers its ranks in a way that dbg does not know, or several runs share the job; docs/launchers.md has the remedies",
                twice.named()
            ),
        );
    }
    job.run.arrived |= ranks;
    job.run.nodes[node].ranks |= ranks;
}

/// Its ranks are not given up, since a node that is overloaded or cut off may come back.
fn note_silence(job: &mut Job, node: usize, is_silent: bool) {
    let Node { host, ranks, agent, .. } = &job.run.nodes[node];
    let (host, ranks) = (host.clone(), ranks & &job.run.alive());
    job.run.silent.remove(&job.run.nodes[node].ranks);
    if agent.is_none() || ranks.is_empty() {
        return;
    } else if is_silent {
        job.run.silent.add(&ranks, Answer::Unavailable(format!("{host} does not answer")));
        job.run.dissolve_tree();
        job.run.answer_all(&ranks);
    }
    job.notices.push(format!(
        "[{ranks}] dbg's agent on {host} {}.",
        if is_silent { "does not answer" } else { "answers again" }
    ));
}

fn lose(job: &mut Job, node: usize) {
    let Node { host, ranks, agent, .. } = &mut job.run.nodes[node];
    *agent = None;
    let (ranks, cause) = (ranks.clone(), format!("dbg's agent on {host} has ended"));
    tracing::info!("{cause}");
    // After the launcher's end, its status says more.
    if job.phase == Phase::Starting && !job.run.cut_short && !job.run.launcher_ended {
        job.failure.get_or_insert(format!("{cause} while the job was starting"));
    }
    job.update(Groups::of(&ranks & &job.run.alive(), State::Lost(cause)));
    job.run.silent.remove(&ranks);
    job.run.answer_all(&ranks);
    job.run.dissolve_tree();
}
