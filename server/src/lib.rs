//! The parts of dbg that run on a cluster: relay, session, agent and rank wrapper.

pub mod agent;
pub mod debuggers;
mod endian;
mod engine;
pub mod environment;
pub mod gpu;
pub mod launcher;
#[cfg(test)]
mod mutants;
mod net;
mod program;
mod records;
pub mod relay;
pub mod scheduler;
pub mod session;
pub mod submit;
mod symbols;
mod sys;
pub mod ticket;
mod verdict;
pub mod wrapper;

/// The first argument by which one part starts another from the same executable.
pub mod role {
    pub const AGENT: &str = "__agent";
    /// A session that a relay starts, with its client on standard input and output.
    pub const ATTACH: &str = "__attach";
    /// Runs debuggers for nodes that lack them.
    pub const DEBUGGERS: &str = "__debuggers";
    /// One node's part of `dbg eu-debug`.
    pub const EU_DEBUG: &str = "__eu-debug";
    /// A job that the desktop has launched.
    pub const JOB: &str = "__job";
    /// Starts one, with the desktop on standard input and output.
    pub const SUBMIT: &str = "__submit";
    pub const RANK: &str = "__rank";
}

trait Locked<T> {
    /// A panic of one rank's thread is no reason to fail the others.
    fn locked(&self) -> std::sync::MutexGuard<'_, T>;
}

impl<T> Locked<T> for std::sync::Mutex<T> {
    fn locked(&self) -> std::sync::MutexGuard<'_, T> {
        self.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

pub use sys::process::raise_descriptor_limit;
