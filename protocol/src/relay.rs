//! Between the desktop and the relay on the login node. A pipe starts with one request.

use serde::{Deserialize, Serialize};

use crate::job::{Attach, Offer};

/// The relay prints a line of this and `ready`. What comes before it is the login shell's chatter.
pub const MARKER: &str = "@dbg-relay";

/// What a profile says about the cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Site {
    pub shared_dir: Option<String>,
    pub setup: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToRelay {
    /// Answered by a `Checked` for each check, and then `AllChecked`.
    Check { site: Site, debugger: Option<String> },
    /// Answered by `Offers`, now and whenever they change.
    Listen(Site),
    /// Follows `Listen`. After `Joined`, the pipe leads to that session.
    Join { id: String },
    /// Starts a session on the login node, and joins it.
    Attach { site: Site, target: Attach, id: String },
    /// After `Joined`, the pipe leads to a process that starts a job.
    Launch(Site),
    /// Then the pipe carries a copy into or, with `pull`, out of this folder. It is relative to the home folder.
    Copy { folder: String, pull: bool, rules: CopyRules },
    /// The names that continue a path, which is relative to `folder`. Answered by `Lines`.
    Complete { folder: String, start: String },
    /// The logs of a session and of the relay. Answered by `Lines`.
    Logs { site: Site, id: String },
    /// Starts a process that runs debuggers for nodes that lack them. `Lines` has its invitation.
    HostDebuggers(Site),
    /// After `Joined`, the pipe leads to a TPC simulator.
    Dial { host: String, port: u16 },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromRelay {
    Checked(Check),
    /// `hint` is the command that offers a job to this relay.
    AllChecked {
        hint: String,
    },
    Offers {
        offers: Vec<Offer>,
        hint: String,
    },
    Joined,
    Lines(Vec<String>),
    Notice(String),
    Failed(String),
}

/// One hop or setting, with what was found, or else the cause of its failure and the remedy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub outcome: Result<String, String>,
}

/// What a copy of a source tree may do beyond adding and updating.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CopyRules {
    pub dry_run: bool,
    pub delete: bool,
    pub overwrite_newer: bool,
}
