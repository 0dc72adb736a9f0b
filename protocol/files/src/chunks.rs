//! Cuts a large file where its content says, so that an edit changes only the chunks around it.

use std::io::{self, Read};

use fastcdc::v2020::StreamCDC;

/// Smaller files always travel whole.
pub const LARGE: u64 = 1 << 20;

pub type Fingerprint = [u8; 16];

/// Each with its offset.
pub fn chunks(file: impl Read) -> impl Iterator<Item = io::Result<(u64, Fingerprint, Vec<u8>)>> {
    StreamCDC::new(file, 16 << 10, 64 << 10, 128 << 10).map(|chunk| {
        let chunk = chunk?;
        let digest = dbg_protocol::sha256(&chunk.data);
        Ok((chunk.offset, *digest.first_chunk().expect("it has 32 bytes"), chunk.data))
    })
}
