//! Copies the contents of one folder into another, across a link. Desktop and relay each play either end.
//!
//! The receiver lists what it has, the sender compares and sends what differs, and the receiver reports.

mod chunks;
mod listing;
mod pace;
mod plan;
mod platform;
mod receive;
mod send;
mod wire;
mod write;

pub use receive::receive;
pub use send::send;
use serde::{Deserialize, Serialize};

/// What a copy did or, in a dry run, would do. All names are relative to the two folders.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub copied: Vec<String>,
    pub deleted: Vec<String>,
    /// Left as they are, because they are newer or of another kind.
    pub kept: Vec<String>,
    /// Links that lead out of the source, with their targets.
    pub outward: Vec<(String, String)>,
    /// With the causes.
    pub failed: Vec<(String, String)>,
    pub unchanged: u64,
    /// The size of the files that were copied, and what that took on the link.
    pub bytes: u64,
    pub sent: u64,
}

impl Summary {
    fn fail(&mut self, path: &listing::Name, cause: impl std::fmt::Display) {
        self.failed.push((path.to_string(), cause.to_string()));
    }
}

/// Runs file operations beside the event thread.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
