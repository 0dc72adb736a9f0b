//! What the session tells each rank wrapper and agent, as one word of their command line.
//! Other users can read it, so it holds no secret.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ticket {
    pub card: String,
    pub fingerprint: String,
    pub run: u32,
    /// The name of a row in the table of launchers.
    pub launcher: String,
    /// Rank variables that the session had already, from an outer launcher.
    pub inherited: Vec<String>,
    /// Variables that dbg set for the launcher alone.
    pub private: Vec<String>,
    /// The program as named by `--program`.
    pub program: Option<String>,
    pub aslr: bool,
    /// The OpenMP thread count. Open MPI passes no variables to other nodes unasked.
    pub threads: Option<u32>,
    /// Gives the rank a terminal, as it would have had if the console were not in between.
    pub terminal: bool,
    /// The rank keeps its own streams, and runs even if dbg fails.
    pub unattended: bool,
}

impl Ticket {
    /// In letters that no launcher or shell treats specially.
    pub fn encode(&self) -> OsString {
        URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).expect("a ticket is plain data")).into()
    }

    pub fn decode(word: &OsStr) -> Result<Self> {
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(word.as_bytes())?)
            .context("dbg's own argument was changed on its way")
    }
}
