//! What a rank waits for, kept where its agent can read it without stopping the rank.
#![no_std]

pub mod calls;
pub mod ledger;
#[cfg(feature = "preload")]
mod preload;

/// How the names of the library's files start.
pub const FILE_STEM: &str = "libdbg-";
