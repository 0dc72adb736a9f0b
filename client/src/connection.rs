//! A session that has been found or started, before a front end takes it.

use dbg_protocol::frame::Link;
use dbg_protocol::session::{Acceptance, FromSession, ToSession};
use tokio::task::JoinHandle;

use crate::cli::Script;
use crate::profile::Profile;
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
