//! The session's part in debugging accelerators: answers for the nodes, switches to restore, and simulators.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use dbg_protocol::Rank;
use dbg_protocol::action::{Action, Motion};
use dbg_protocol::agent::ToAgent;
use dbg_protocol::job::{Need, Provisions};
use dbg_protocol::session::FromSession;
use dbg_protocol::tunnel::{Parcel, Piece};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::UnboundedSender;

use super::Session;
use super::job::Job;
use crate::Locked;
use crate::debuggers;
use crate::gpu::eu;
use crate::scheduler::nodes::Nodes;

/// Ample for a node to reset its cards.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(30);

/// The client of each connection to a simulator.
pub type Tunnels = HashMap<(Rank, u64), UnboundedSender<FromSession>>;

impl Session {
    /// The first node to need something has a client asked.
    pub fn on_need(self: &Arc<Self>, need: Need) {
        let is_known =
            |job: &Job| job.needs.iter().any(|known| std::mem::discriminant(known) == std::mem::discriminant(&need));
        if is_known(&self.job.borrow()) {
            return;
        }
        self.change(|job| job.needs.push(need.clone()));
        // Without a desktop, this process is where the user's tools are.
        if self.local && matches!(need, Need::DebuggerHost) {
            let session = self.clone();
            tokio::spawn(async move {
                let launched = debuggers::service::launch(std::env::vars_os().collect())
                    .await
                    .map_err(|error| format!("{error:#}"));
                session.provide(Provisions { debugger_host: Some(launched), gpu: None }).await;
            });
        }
    }

    pub async fn provide(self: Arc<Self>, mut given: Provisions) {
        if let Some(Ok(invitation)) = &given.debugger_host {
            match debuggers::claim(invitation).await {
                Ok(claim) => *self.claim.lock().await = Some(claim),
                Err(error) => given.debugger_host = Some(Err(format!("{error:#}"))),
            }
        }
        self.change(|job| {
            let known = &mut job.node_setup.provisions;
            known.gpu = known.gpu.take().or(given.gpu);
            known.debugger_host = known.debugger_host.take().or(given.debugger_host);
            job.run.tell_all(|| ToAgent::Provide(known.clone()));
        });
    }

    pub async fn release_debugger_host(&self) {
        if let Some(mut claim) = self.claim.lock().await.take() {
            let _ = tokio::time::timeout(Duration::from_secs(2), claim.shutdown()).await;
        }
    }

    /// Lets the agents restore their nodes before the launcher, and with it the scheduler, ends them.
    pub async fn vacate(&self) {
        let is_due = |job: &Job| job.run.nodes.iter().any(|node| node.switched && node.agent.is_some());
        if is_due(&self.job.borrow()) {
            self.job.borrow().run.tell_all(|| ToAgent::Vacate);
            self.within(RESTORE_TIMEOUT, |job| !is_due(job) || job.run.launcher_ended).await;
        }
    }

    /// Restores the nodes whose agents were killed before they could.
    pub async fn sweep(&self) {
        let hosts: Vec<_> =
            self.job.borrow().run.nodes.iter().filter(|node| node.switched).map(|node| node.host.clone()).collect();
        if hosts.is_empty() || !self.plan().is_launch() {
            return;
        }
        let outcome = tokio::time::timeout(RESTORE_TIMEOUT, eu::run_on(&Nodes::some(hosts.clone()), eu::RESTORE)).await;
        let (mut lines, succeeded) = outcome.ok().and_then(Result::ok).unwrap_or_default();
        lines.extend(
            (!succeeded)
                .then(|| format!("EU debug may be left on, on {}; `dbg eu-debug off` restores it.", hosts.join(", "))),
        );
        self.change(|job| {
            job.run.nodes.iter_mut().for_each(|node| node.switched = false);
            job.notices.extend(lines);
        });
    }

    /// A simulator waits only once its rank has come to a kernel, so such a job does not stay at `main`.
    pub async fn run_to_simulators(&self) {
        let mut waiting = self.job.borrow().run.alive();
        if self.job.borrow().run.simulators.is_empty() {
            return;
        }
        let mut answers = self.change(|job| job.run.send(&waiting, &Action::Resume(Motion::Continue)));
        while !waiting.is_empty() {
            waiting -= &answers.recv().await.map_or(waiting.clone(), |answers| answers.ranks());
        }
    }

    pub fn tunnels(&self) -> MutexGuard<'_, Tunnels> {
        self.tunnels.locked()
    }

    pub fn to_simulator(&self, parcel: Parcel) {
        let job = self.job.borrow();
        let node = job.run.nodes.iter().find(|node| node.ranks.contains(parcel.rank));
        match node.and_then(|node| node.agent.as_ref()) {
            Some(agent) => drop(agent.send(ToAgent::Tunnel(parcel))),
            None => self.to_editor(Parcel { piece: Piece::Close, ..parcel }),
        }
    }

    /// Closes both ends of the connections for which `is_meant`, given the rank and the client, holds.
    pub fn close_tunnels(&self, is_meant: impl Fn(Rank, &UnboundedSender<FromSession>) -> bool) {
        let meant: Vec<_> =
            self.tunnels().iter().filter(|((rank, _), client)| is_meant(*rank, client)).map(|(key, _)| *key).collect();
        for (rank, connection) in meant {
            self.to_simulator(Parcel { rank, connection, piece: Piece::Close });
            self.to_editor(Parcel { rank, connection, piece: Piece::Close });
        }
    }

    pub fn to_editor(&self, parcel: Parcel) {
        let mut tunnels = self.tunnels();
        let client = match parcel.piece {
            Piece::Close => tunnels.remove(&(parcel.rank, parcel.connection)),
            _ => tunnels.get(&(parcel.rank, parcel.connection)).cloned(),
        };
        if let Some(client) = client {
            let _ = client.send(FromSession::Tunnel(parcel));
        }
    }
}
