//! The messages of a copy.

use dbg_protocol::packed::Packed;
use serde::{Deserialize, Serialize};

use crate::Summary;
use crate::chunks::Fingerprint;
use crate::listing::{Entry, Name};

#[derive(Serialize, Deserialize)]
pub enum ToSender {
    Has(Packed<Vec<Entry>>),
    /// The chunks of each file that was asked about.
    Chunks(Vec<Vec<Fingerprint>>),
    /// One `Steps` has arrived.
    Taken,
    Done(Packed<Summary>),
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub enum ToReceiver {
    /// The bytes to come, and the large files of which the receiver has some version.
    Begin {
        bytes: u64,
        bases: Vec<Name>,
    },
    Steps(Packed<Vec<Step>>),
    /// With the sender's findings. After a `Begin`, it is answered by `Done`.
    End(Packed<Summary>),
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    /// Makes a folder or a link.
    Make(Entry),
    Small(Entry, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Starts a large file, to which the next steps add.
    Open(Entry),
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    Reuse(Fingerprint),
    /// False if the source changed or failed meanwhile.
    Close(bool),
    /// Sets mode and time.
    Stamp(Entry),
    Delete(Vec<Name>),
}
