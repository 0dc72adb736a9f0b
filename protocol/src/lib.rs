//! What the parts of dbg say to each other, and how it is merged and framed.
//!
//! This crate opens no file, socket or process, and builds on every platform.

pub mod action;
pub mod agent;
pub mod answer;
pub mod array;
pub mod comms;
pub mod frame;
pub mod groups;
pub mod histogram;
pub mod job;
pub mod launch;
pub mod log;
pub mod mux;
pub mod packed;
pub mod queue;
pub mod ranks;
pub mod relay;
pub mod session;
pub mod source;
pub mod state;
pub mod tether;
pub mod tunnel;
pub mod variable;
pub mod veil;
pub mod waits;

pub use groups::Groups;
pub use ranks::{Rank, RankSet};

/// Parts work together only if this is equal. Raise it with every change to a message.
pub const VERSION: u32 = 8;

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    *ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().first_chunk().expect("it has 32 bytes")
}
