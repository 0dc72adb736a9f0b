//! Keeps a client's place while its link is cut.

use std::sync::Arc;

use dbg_protocol::frame::Pipe;
use dbg_protocol::tether::{End, Tether};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Session;
use super::job::{ClientId, Job};

pub struct Tethered {
    pub client: Option<ClientId>,
    pub is_away: bool,
    connections: UnboundedSender<Pipe>,
}

impl Session {
    /// Returns the pipe that the client's messages now take.
    pub fn tether(self: &Arc<Self>, name: String, first: Pipe) -> Pipe {
        let ((mut tether, pipe), (connections, mut further)) = (Tether::new(), unbounded_channel());
        self.change(|job| {
            // One that was killed never returns, and cannot be told from one that sleeps.
            job.tethers.retain(|_, other| !other.is_away);
            job.tethers.insert(name.clone(), Tethered { client: None, is_away: false, connections });
        });
        let session = self.clone();
        self.clients.spawn(async move {
            let note = |is_heard: bool| {
                tracing::info!("a client is {}", if is_heard { "heard" } else { "away" });
                session.change(|job| job.tethers.get_mut(&name).map(|own| own.is_away = !is_heard));
            };
            let mut next = Some(first);
            while let Some(connection) = next {
                let is_given_up = |job: &Job| job.is_over() && job.tethers.get(&name).is_none_or(|own| own.is_away);
                let carry = async {
                    if tether.carry(connection, note).await == End::Lost {
                        note(false);
                        std::future::pending::<()>().await;
                    }
                };
                next = tokio::select! {
                    () = carry => None,
                    () = session.until(is_given_up) => None,
                    connection = further.recv() => connection,
                };
            }
            session.change(|job| job.tethers.remove(&name));
        });
        pipe
    }

    /// A client that is no longer known is told so by a close.
    pub async fn resume_tether(&self, name: &str, connection: Pipe) {
        let connections = self.job.borrow().tethers.get(name).map(|own| own.connections.clone());
        match connections {
            Some(connections) => drop(connections.send(connection)),
            None => _ = Tether::new().0.carry(connection, drop).await,
        }
    }
}
