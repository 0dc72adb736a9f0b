//! The session's side of the link to each client. A lost link changes nothing in the job.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use dbg_protocol::agent::OUTPUT_WINDOW;
use dbg_protocol::frame::{self, Link};
use dbg_protocol::job::{Need, Offer};
use dbg_protocol::queue::{Queued, queued};
use dbg_protocol::ranks::MAX_RANKS;
use dbg_protocol::session::{Command, FromSession, Reply, Report, Request, RequestId, ToSession};
use dbg_protocol::tunnel::Piece;
use dbg_protocol::{Rank, RankSet};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Session;
use super::commands::Context;
use super::job::{ClientId, Job, Phase};

/// Ranks that stop within this time of each other are announced together.
const GATHER: Duration = Duration::from_millis(100);

pub async fn offer(session: Arc<Session>, mut link: Link<(), Offer>) {
    let offer = {
        let job = session.job.borrow();
        let (started, attended, plan) = (job.phase != Phase::Offered, job.is_attended(), session.plan());
        let (unattended, held) = (job.is_unattended(), job.is_held());
        Offer {
            started,
            attended,
            unattended,
            held,
            command: plan.description(),
            ranks: plan.count(),
            ..session.offer.clone()
        }
    };
    if link.send(offer).await.is_ok() {
        serve(&session, frame::relink(link), false).await;
    }
}

pub async fn serve(session: &Arc<Session>, mut link: Link<ToSession, FromSession>, is_watchman: bool) {
    let (mut tether, was_held) = (None, session.job.borrow().is_held());
    // The relay then calls again, and gets the offer as it is now.
    let is_outdated = |job: &Job| !session.offer.invites && !was_held && job.is_held();
    let first = loop {
        let message = tokio::select! {
            message = frame::receive(&mut link) => message,
            () = session.until(|job| job.is_over() || is_outdated(job)) => return drop(link.close().await),
        };
        match message {
            Ok(ToSession::Revise { command, ranks }) => {
                let revised = session.revise(command, ranks).await.map_err(|error| format!("{error:#}"));
                let _ = link.send(FromSession::Revised(revised)).await;
            }
            Ok(ToSession::Tether { name, is_new: true }) => {
                link = frame::link(session.tether(tether.insert(name).clone(), frame::unframe(link)))
            }
            Ok(ToSession::Tether { name, .. }) => return session.resume_tether(&name, frame::unframe(link)).await,
            message => break message,
        }
    };
    let _busy = session.clients.token();
    let rejoined = session.job.borrow().phase != Phase::Offered;
    match first {
        Ok(ToSession::Accept(_)) if rejoined && !is_watchman => {}
        Ok(ToSession::Accept(acceptance)) if !rejoined => {
            session.change(|job| (job.phase, job.node_setup.mode) = (Phase::Starting, acceptance.mode));
            tokio::spawn(session.clone().begin(acceptance));
        }
        Ok(ToSession::Decline) if !rejoined => {
            session.fail("the offer was declined on the desktop; nothing was run".into()).await;
            return drop(link.close().await);
        }
        _ => return drop(link.close().await),
    }
    let id = session.change(|job| {
        job.last_client += 1;
        job.clients.insert(job.last_client, Default::default());
        job.watchman = is_watchman.then_some(job.last_client).or(job.watchman);
        tether
            .and_then(|name| job.tethers.get_mut(&name))
            .into_iter()
            .for_each(|own| own.client = Some(job.last_client));
        job.last_client
    });
    tracing::info!("client {id} has joined");
    let Queued { incoming, outgoing, flushed } = queued(link);
    let seen = session.output.seen();
    let (requests, simulators) = Default::default();
    Client {
        session: session.clone(),
        id,
        outgoing: outgoing.clone(),
        sent: seen,
        seen,
        requests,
        notices: 0,
        needs: 0,
        findings: Default::default(),
        deadline: None,
        is_attended: false,
        simulators,
    }
    .serve(incoming, rejoined)
    .await;
    session.close_tunnels(|_, client| client.same_channel(&outgoing));
    drop(outgoing);
    tracing::info!("client {id} has left");
    session.change(|job| (job.clients.remove(&id), job.foresight.remove(&id)));
    let _ = tokio::time::timeout(Duration::from_secs(2), flushed).await;
}

struct Client {
    session: Arc<Session>,
    id: ClientId,
    outgoing: UnboundedSender<FromSession>,
    /// Numbers of output.
    sent: u64,
    seen: u64,
    /// Those in progress, each with the ranks that its reply will report on.
    requests: HashMap<RequestId, (CancellationToken, RankSet)>,
    /// How many of the job's it has been sent.
    notices: usize,
    needs: usize,
    /// The run, and how many of its verdicts and changes to its timeline it knows of.
    findings: (u32, u64, u64),
    /// The job's, as it was last told.
    deadline: Option<(std::time::Instant, std::time::Instant)>,
    is_attended: bool,
    /// Those that it knows to wait, by run and rank.
    simulators: HashSet<(u32, Rank)>,
}

impl Client {
    async fn serve(
        mut self,
        mut incoming: impl futures_util::Stream<Item = std::io::Result<ToSession>> + Unpin,
        rejoined: bool,
    ) {
        let session = self.session.clone();
        let (results, mut finished) = unbounded_channel();
        let mut changes = session.job.subscribe();
        changes.mark_changed();
        let (mut welcomed, mut progress, mut announce_at) = (false, None, None);
        loop {
            tokio::select! {
                message = incoming.next() => match message {
                    Some(Ok(ToSession::Request(request))) => self.start(request, results.clone()),
                    Some(Ok(ToSession::Cancel(id))) => self.requests.get(&id).into_iter().for_each(|(cancel, _)| cancel.cancel()),
                    Some(Ok(ToSession::Seen(number))) => {
                        self.seen = number;
                        session.output.mark_seen(number);
                    }
                    Some(Ok(ToSession::Foresee(queries))) => drop(session.change(|job| job.foresight.insert(self.id, queries))),
                    Some(Ok(ToSession::Provide(given))) => drop(tokio::spawn(session.clone().provide(given))),
                    Some(Ok(ToSession::Tunnel(parcel))) => {
                        if parcel.piece == Piece::Open {
                            session.tunnels().insert((parcel.rank, parcel.connection), self.outgoing.clone());
                        }
                        session.to_simulator(parcel);
                    }
                    _ => return,
                },
                Some(message) = finished.recv() => {
                    self.send_notices();
                    if let FromSession::Reply(id, _) = &message {
                        self.requests.remove(id);
                    }
                    self.send(message);
                }
                () = session.output.grown_past(self.sent), if self.has_room() => self.send_output(false),
                () = tokio::time::sleep_until(announce_at.unwrap_or_else(Instant::now)), if announce_at.is_some() => {
                    announce_at = None;
                    let untold = self.news();
                    if !untold.is_empty() {
                        let (context, results) = (self.context(0, results.clone()), results.clone());
                        let states = context.take_states(&untold);
                        tokio::spawn(async move { results.send(FromSession::Changed(context.with_watches(states).await)) });
                    }
                }
                _ = changes.changed() => {}
            }

            let (phase, failure) = (session.job.borrow().phase, session.job.borrow().failure.clone());
            self.send_notices();
            match phase {
                Phase::Starting => {
                    let now = Some(self.progress());
                    if let Some((ready, size)) = now.filter(|_| std::mem::replace(&mut progress, now) != now) {
                        self.send(FromSession::Starting { ready, size });
                    }
                }
                Phase::Ready if !std::mem::replace(&mut welcomed, true) => {
                    let (context, all) = (self.context(0, results.clone()), session.job.borrow().run.arrived.clone());
                    let report = context.with_watches(context.take_states(&all)).await;
                    self.send(FromSession::Ready { attached: !session.plan().is_launch(), rejoined, report });
                }
                Phase::Ready if !self.news().is_empty() => {
                    announce_at.get_or_insert_with(|| Instant::now() + GATHER);
                }
                Phase::Over if self.requests.is_empty() || failure.is_some() => {
                    self.send_output(true);
                    return self.send(FromSession::Failed(failure.unwrap_or_else(|| "the session has ended".into())));
                }
                _ => {}
            }
            if welcomed {
                self.send_findings();
                self.send_circumstances();
            }
            // A user has restarted the job, and so taken it over.
            if session.job.borrow().watchman == Some(self.id) && !session.job.borrow().is_unattended() {
                return;
            }
        }
    }

    fn send_circumstances(&mut self) {
        let job = self.session.job.borrow();
        if let Some((_, end)) =
            job.deadline.filter(|_| std::mem::replace(&mut self.deadline, job.deadline) != job.deadline)
        {
            let _ = self.outgoing.send(FromSession::TimeLeft(end.saturating_duration_since(std::time::Instant::now())));
        }
        if job.watchman == Some(self.id)
            && std::mem::replace(&mut self.is_attended, job.is_attended()) != self.is_attended
        {
            let _ = self.outgoing.send(FromSession::Attended(self.is_attended));
        }
    }

    fn send_findings(&mut self) {
        let run = &self.session.job.borrow().run;
        let (count, verdict) = run.findings.verdict.as_ref().map(|(count, verdict)| (*count, verdict)).unzip();
        let now = (run.number, count.unwrap_or(0), run.findings.timeline_changes);
        let before = std::mem::replace(&mut self.findings, now);
        let verdict = verdict.filter(|_| (before.0, before.1) != (now.0, now.1)).cloned().map(FromSession::Verdict);
        let news = verdict.into_iter().chain((before.2 != now.2).then_some(FromSession::TimelineChanged));
        news.for_each(|message| drop(self.outgoing.send(message)));
    }

    /// Also sends what the nodes need, and which simulators wait.
    fn send_notices(&mut self) {
        let job = self.session.job.borrow();
        let notices = job.notices[std::mem::replace(&mut self.notices, job.notices.len())..].iter().cloned();
        let needs = job.needs[std::mem::replace(&mut self.needs, job.needs.len())..].iter();
        let is_clients = |need: &&Need| {
            !(job.node_setup.provisions.covers(need) || (self.session.local && matches!(need, Need::DebuggerHost)))
        };
        let waiting = (0..)
            .zip(&job.run.simulators)
            .filter(|(_, (rank, waits))| **waits && self.simulators.insert((job.run.number, **rank)));
        let news = (notices.map(FromSession::Notice))
            .chain(needs.filter(is_clients).cloned().map(FromSession::Needs))
            .chain(waiting.map(|(index, (&rank, _))| FromSession::Simulator { rank, index }));
        news.for_each(|message| drop(self.outgoing.send(message)));
    }

    fn progress(&self) -> (u32, Option<u32>) {
        let job = self.session.job.borrow();
        (job.run.states.ranks().len(), job.run.size.or(self.session.plan().count()))
    }

    /// The ranks whose stop or end no reply will tell of. Any report tells of faults, and of the job's end.
    fn news(&self) -> RankSet {
        let (job, mut awaited) = (self.session.job.borrow(), RankSet::default());
        self.requests.values().for_each(|(_, ranks)| awaited |= ranks);
        &job.untold(self.id, |state| awaited.is_empty() || (state.is_stopped() && !state.is_fault())) - &awaited
    }

    fn context(&self, request: RequestId, results: UnboundedSender<FromSession>) -> Context {
        Context {
            session: self.session.clone(),
            client: self.id,
            request,
            results,
            settle: Duration::from_secs(2),
            cancel: CancellationToken::new(),
        }
    }

    fn start(&mut self, Request { id, ranks, command, settle }: Request, results: UnboundedSender<FromSession>) {
        let context = Context { settle, ..self.context(id, results) };
        let reports = match command {
            Command::Resume { .. } | Command::Pause | Command::Wait | Command::Detach => ranks.clone(),
            Command::Restart | Command::Kill | Command::Quit => RankSet::all(MAX_RANKS),
            _ => RankSet::default(),
        };
        self.requests.insert(id, (context.cancel.clone(), reports));
        tokio::spawn(async move {
            let reply =
                context.execute(ranks, command).await.unwrap_or_else(|error| Reply::Failed(format!("{error:#}")));
            context.results.send(FromSession::Reply(id, reply))
        });
    }

    /// A message overtakes output that is held back, unless it tells of a rank's end.
    fn send(&mut self, message: FromSession) {
        let tells_end = |report: &Report| !report.states.ranks_where(|state| !state.is_alive()).is_empty();
        self.send_output(matches!(&message, FromSession::Changed(report) | FromSession::Reply(_, Reply::Report(report)) if tells_end(report)));
        let _ = self.outgoing.send(message);
    }

    fn has_room(&self) -> bool {
        self.sent.saturating_sub(self.seen) < OUTPUT_WINDOW
    }

    fn send_output(&mut self, all: bool) {
        while let Some((number, output)) = self.session.output.after(self.sent).filter(|_| all || self.has_room()) {
            let dropped = number - output.text.len() as u64 - self.sent;
            if dropped > 0 {
                let _ = self.outgoing.send(FromSession::Dropped(dropped));
            }
            self.sent = number;
            let _ = self.outgoing.send(FromSession::Output(number, output));
        }
    }
}
