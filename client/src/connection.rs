//! A session that has been found or started, before a front end takes it.

use std::time::Duration;

use anyhow::Result;
use dbg_protocol::frame::{self, Link};
use dbg_protocol::relay::ToRelay;
use dbg_protocol::session::{Acceptance, FromSession, ToSession};
use dbg_protocol::tether::Tether;
use futures_util::future::OptionFuture;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinHandle;

use crate::cli::Script;
use crate::hub::{Hub, ToConsole};
use crate::profile::Profile;
use crate::rejoin::{self, Route};
use crate::remote;
use crate::sources::Sources;

/// What a command line has led to.
pub enum Outcome {
    Status(i32),
    Session(Box<Connection>),
}

pub struct Connection {
    pub link: Link<FromSession, ToSession>,
    pub acceptance: Acceptance,
    pub place: Place,
    pub sources: Sources,
    pub script: Script,
}

impl From<Connection> for Outcome {
    fn from(connection: Connection) -> Self {
        Self::Session(connection.into())
    }
}

/// Where the session is, which decides what leaving it means.
pub enum Place {
    /// It ends with this process. The task is the session's own, if that is in this process.
    Local(Option<JoinHandle<()>>),
    /// On the cluster of this profile. It has a job's id if it outlives its client.
    Remote { name: String, profile: Box<Profile>, job: Option<String> },
}

/// What a front end may ask of the login node.
pub struct Cluster {
    name: String,
    profile: Profile,
}

impl Cluster {
    /// Returns the invitation of a new process there, which runs debuggers.
    pub async fn host_debuggers(&self) -> Result<String> {
        let request = ToRelay::HostDebuggers(self.profile.site());
        Ok(remote::ask_lines(&self.name, &self.profile, request).await?.concat())
    }
}

impl Place {
    /// `None` for a session that ends with its client.
    pub fn rejoin_command(&self) -> Option<String> {
        if let Self::Remote { name, job: Some(_), .. } = self { Some(format!("dbg listen {name}")) } else { None }
    }

    pub fn cluster(&self) -> Option<Cluster> {
        let Self::Remote { name, profile, .. } = self else { return None };
        Some(Cluster { name: name.clone(), profile: Profile::clone(profile) })
    }

    /// Starts the hub, over a link that outlives cuts if the session does. The future closes it.
    pub fn open(
        self,
        link: Link<FromSession, ToSession>,
        mut sources: Sources,
    ) -> (Hub, UnboundedReceiver<ToConsole>, impl Future<Output = ()>) {
        sources.is_nearby = !matches!(&self, Self::Remote { profile, .. } if !profile.is_here);
        let ((hub, messages), task, patience) = match self {
            Self::Local(session) => (Hub::new(link, sources), session, Duration::MAX),
            Self::Remote { job: None, .. } => (Hub::new(link, sources), None, Duration::MAX),
            Self::Remote { name, profile, job: Some(job) } => {
                let (tether, pipe) = Tether::new();
                let (hub, messages) = Hub::new(frame::link(pipe), sources);
                let route = Route { cluster: name, profile: *profile, job };
                let keeper = tokio::task::spawn_local(rejoin::keep(tether, link, route, hub.clone()));
                // The last words may not get through a link that is cut.
                ((hub, messages), Some(keeper), Duration::from_secs(1))
            }
        };
        let own = hub.clone();
        let closing = async move {
            own.close().await;
            let _ = tokio::time::timeout(patience, OptionFuture::from(task)).await;
        };
        (hub, messages, closing)
    }
}
