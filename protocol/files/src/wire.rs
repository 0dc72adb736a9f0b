//! The messages of a copy.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Summary;
use crate::chunks::Fingerprint;
use crate::listing::{Entry, Name};

/// Room for the listing of some million files.
const MAX_UNPACKED: usize = 512 << 20;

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

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Packed<T>(#[serde(with = "serde_bytes")] Vec<u8>, #[serde(skip)] std::marker::PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned> Packed<T> {
    pub fn new(value: &T) -> Self {
        let plain = postcard::to_stdvec(value).expect("messages are plain data");
        Self(zstd::bulk::compress(&plain, 1).expect("memory does not fail"), Default::default())
    }

    pub fn open(&self) -> Result<T> {
        Ok(postcard::from_bytes(&zstd::bulk::decompress(&self.0, MAX_UNPACKED)?)?)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}
