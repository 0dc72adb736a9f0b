//! The messages of a copy.

use std::cell::RefCell;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use crate::Summary;
use crate::chunks::Fingerprint;
use crate::listing::{Entry, Name};

/// Room for the listing of some million files.
const MAX_UNPACKED: u64 = 512 << 20;

thread_local! {
    static PACKER: RefCell<Compressor<'static>> = Compressor::new(1).expect("the level is valid").into();
    static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
}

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
        Self(
            PACKER.with_borrow_mut(|packer| packer.compress(&plain)).expect("memory does not fail"),
            Default::default(),
        )
    }

    pub fn open(&self) -> Result<T> {
        let size = zstd::zstd_safe::get_frame_content_size(&self.0).ok().flatten().unwrap_or(0).min(MAX_UNPACKED);
        Ok(postcard::from_bytes(&UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(&self.0, size as usize))?)?)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}
