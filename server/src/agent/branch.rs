//! An agent's link to the session and, in a wide job, its place in the tree. The agent itself sees only one link.

use std::collections::VecDeque;

use anyhow::Result;
use dbg_protocol::agent::{FromAgent, FromBranch, ToAgent, ToBranch};
use dbg_protocol::answer::Answer;
use dbg_protocol::frame::{self, Link};
use dbg_protocol::queue::{Queued, queued};
use dbg_protocol::session::RequestId;
use dbg_protocol::state::State;
use dbg_protocol::{Groups, RankSet};
use futures_util::StreamExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinHandle, JoinSet};

use super::batch::Batch;
use crate::net::door::{Door, Invitation, Reach};

/// Far more requests than are ever under way at once.
const REMEMBERED: usize = 256;

pub struct Uplink {
    /// Closes when the session is gone.
    pub incoming: UnboundedReceiver<ToAgent>,
    pub outgoing: UnboundedSender<FromAgent>,
    /// Ends when every sender is gone and the session has all that was sent.
    pub flushed: JoinHandle<()>,
}

/// What the tasks of the tree's links report.
enum News {
    Opened(String),
    Parent(UnboundedSender<FromAgent>),
    Child(RankSet, UnboundedSender<ToBranch>),
    FromAbove(ToBranch),
    FromBelow(FromBranch),
}

#[derive(PartialEq)]
enum Route {
    Direct,
    Tree,
    Dissolved,
}

struct Branch {
    session: UnboundedSender<FromAgent>,
    agent: Option<UnboundedSender<ToAgent>>,
    reach: Reach,
    route: Route,
    parent: Option<UnboundedSender<FromAgent>>,
    children: Vec<(RankSet, UnboundedSender<ToBranch>)>,
    links: JoinSet<()>,
    news: UnboundedSender<News>,
    merger: Batch,
    /// The agent's own news that waits for `Marked`, each part for its own.
    held: VecDeque<Vec<FromAgent>>,
    needs_mark: bool,
    /// The agent's own, to be told again if the tree breaks.
    states: Groups<State>,
    answers: VecDeque<(RequestId, Groups<Answer>)>,
}

pub fn start(link: Link<ToAgent, FromAgent>, reach: Reach) -> Uplink {
    let Queued { incoming: mut from_session, outgoing: session, flushed } = queued(link);
    let ((agent, incoming), (outgoing, mut from_agent)) = (unbounded_channel(), unbounded_channel());
    let ((news, mut from_tree), (merged, mut from_merger)) = (unbounded_channel(), unbounded_channel());
    let (parent, children, links, held, states, answers) = Default::default();
    let mut branch = Branch {
        session,
        agent: Some(agent),
        reach,
        route: Route::Direct,
        parent,
        children,
        links,
        news,
        merger: Batch::new(merged),
        held,
        needs_mark: false,
        states,
        answers,
    };
    let flushed = tokio::spawn(async move {
        loop {
            tokio::select! {
                biased;
                Some(message) = from_merger.recv() => branch.pass_up(message),
                message = from_session.next(), if branch.agent.is_some() => match message {
                    Some(Ok(message)) => branch.on_session(message),
                    _ => branch.agent = None,
                },
                Some(news) = from_tree.recv() => branch.on_news(news),
                () = branch.merger.due() => branch.merger.flush(),
                message = from_agent.recv() => match message {
                    Some(message) => branch.on_agent(message),
                    None => break,
                },
            }
        }
        if branch.route == Route::Tree {
            branch.tell(FromBranch::Broken);
            branch.dissolve();
        }
        drop(branch);
        let _ = flushed.await;
    });
    Uplink { incoming, outgoing, flushed }
}

impl Branch {
    fn tell(&self, message: FromBranch) {
        let _ = self.session.send(FromAgent::Tree(message));
    }

    fn on_session(&mut self, message: ToAgent) {
        match message {
            ToAgent::Tree(message) => self.on_news(News::FromAbove(message)),
            // It has come by the tree before.
            ToAgent::Act(id, ..) if self.answers.back().is_some_and(|(last, _)| id <= *last) => {
                let known = self.answers.iter().filter(|(own, _)| *own == id);
                known.for_each(|(_, answers)| drop(self.session.send(FromAgent::Answers(id, answers.clone()))));
            }
            message => drop(self.agent.as_ref().and_then(|agent| agent.send(message).ok())),
        }
    }

    fn on_agent(&mut self, message: FromAgent) {
        match &message {
            FromAgent::States(states) => self.states.replace(states.clone()),
            FromAgent::Answers(id, answers) => {
                self.answers.iter_mut().filter(|(own, _)| own == id).for_each(|(_, all)| all.extend(answers.clone()))
            }
            _ => {}
        }
        if self.route != Route::Tree || !matches!(message, FromAgent::States(_) | FromAgent::Answers(..)) {
            self.needs_mark = true;
            return drop(self.session.send(message));
        } else if std::mem::take(&mut self.needs_mark) {
            self.tell(FromBranch::Mark);
            self.held.push_back(Vec::new());
        }
        match self.held.back_mut() {
            Some(held) => held.push(message),
            None => self.merge(message),
        }
    }

    fn merge(&mut self, message: FromAgent) {
        match message {
            FromAgent::States(states) => self.merger.changed(states),
            FromAgent::Answers(id, answers) => self.merger.answered(id, answers),
            _ => {}
        }
    }

    fn pass_up(&self, message: FromAgent) {
        let message = match message {
            FromAgent::States(states) => FromBranch::States(states),
            FromAgent::Answers(id, answers) => FromBranch::Answers(id, answers),
            _ => return,
        };
        let _ = self.parent.as_ref().unwrap_or(&self.session).send(FromAgent::Tree(message));
    }

    fn on_news(&mut self, news: News) {
        match news {
            _ if self.route == Route::Dissolved => {}
            News::FromAbove(ToBranch::Open) => self.run(serve_children(self.reach, self.news.clone())),
            News::FromAbove(ToBranch::Join(invitation, ranks)) => {
                self.run(serve_parent(invitation, ranks, self.news.clone()))
            }
            News::FromAbove(ToBranch::Spread(id, mut ranks, action)) => {
                self.route = Route::Tree;
                self.merger.expect(id, ranks.clone());
                for (share, child) in self.children.iter().map(|(own, child)| (own & &ranks, child)).collect::<Vec<_>>()
                {
                    ranks -= &share;
                    if !share.is_empty() {
                        let _ = child.send(ToBranch::Spread(id, share, action.clone()));
                    }
                }
                if !ranks.is_empty() {
                    self.on_session(ToAgent::Act(id, ranks, action));
                    self.answers.push_back((id, Groups::default()));
                    self.answers.drain(..self.answers.len().saturating_sub(REMEMBERED));
                }
            }
            News::FromAbove(ToBranch::Marked) => {
                self.held.pop_front().into_iter().flatten().for_each(|message| self.merge(message))
            }
            News::FromAbove(ToBranch::Dissolve) => self.dissolve(),
            News::Opened(invitation) => self.tell(FromBranch::Opened(invitation)),
            News::Parent(parent) => self.parent = Some(parent),
            News::Child(ranks, child) => {
                self.children.push((ranks, child));
                self.tell(FromBranch::Joined);
            }
            News::FromBelow(FromBranch::States(states)) => self.merger.changed(states),
            News::FromBelow(FromBranch::Answers(id, answers)) => self.merger.answered(id, answers),
            News::FromBelow(_) => self.tell(FromBranch::Broken),
        }
    }

    /// A link's end, for whatever reason, breaks the tree.
    fn run(&mut self, link: impl Future<Output = Result<()>> + Send + 'static) {
        let news = self.news.clone();
        self.links.spawn(async move {
            let _ = link.await.inspect_err(|error| tracing::warn!("the agents form no tree: {error:#}"));
            let _ = news.send(News::FromBelow(FromBranch::Broken));
        });
    }

    fn dissolve(&mut self) {
        (self.route, self.parent, self.children) = (Route::Dissolved, None, Vec::new());
        self.links.abort_all();
        let _ = self.session.send(FromAgent::Retold(self.states.clone()));
    }
}

async fn serve_parent(invitation: String, ranks: RankSet, news: UnboundedSender<News>) -> Result<()> {
    let Queued { mut incoming, outgoing, .. } =
        queued(frame::link(serde_json::from_str::<Invitation>(&invitation)?.dial().await?));
    let _ = news.send(News::Parent(outgoing.clone()));
    outgoing.send(FromAgent::Tree(FromBranch::Child(ranks)))?;
    while let Some(message) = incoming.next().await {
        let _ = news.send(News::FromAbove(message?));
    }
    Ok(())
}

async fn serve_children(reach: Reach, news: UnboundedSender<News>) -> Result<()> {
    let (mut door, mut children) = (Door::open(reach).await?, JoinSet::new());
    let _ = news.send(News::Opened(serde_json::to_string(&door.invitation)?));
    loop {
        let Queued { mut incoming, outgoing, .. } = tokio::select! {
            pipe = door.accept() => queued(frame::link(pipe)),
            // Of a caller's several attempts, all but one end without a word.
            Some(had_joined) = children.join_next() => if had_joined? { return Ok(()) } else { continue },
        };
        let news = news.clone();
        children.spawn(async move {
            let Some(Ok(FromAgent::Tree(FromBranch::Child(ranks)))) = incoming.next().await else { return false };
            let _ = news.send(News::Child(ranks, outgoing));
            while let Some(Ok(FromAgent::Tree(message))) = incoming.next().await {
                let _ = news.send(News::FromBelow(message));
            }
            true
        });
    }
}
