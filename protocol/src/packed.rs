//! Values that cross the desktop's link compressed.

use std::cell::RefCell;
use std::io;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zstd::bulk::{Compressor, Decompressor};

/// Room for the listing of some million files.
const MAX_UNPACKED: u64 = 512 << 20;

thread_local! {
    static PACKER: RefCell<Compressor<'static>> = RefCell::default();
    static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Packed<T>(#[serde(with = "serde_bytes")] Vec<u8>, #[serde(skip)] PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned> Packed<T> {
    pub fn new(value: &T) -> Self {
        Self::at_level(value, 1)
    }

    /// Less tight, for a link that is faster than the hosts.
    pub fn quickly(value: &T) -> Self {
        Self::at_level(value, -3)
    }

    fn at_level(value: &T, level: i32) -> Self {
        let plain = postcard::to_stdvec(value).expect("messages are plain data");
        let pack = |packer: &mut Compressor| packer.set_compression_level(level).and_then(|()| packer.compress(&plain));
        Self(PACKER.with_borrow_mut(pack).expect("memory does not fail"), PhantomData)
    }

    pub fn open(&self) -> io::Result<T> {
        let size = zstd::zstd_safe::get_frame_content_size(&self.0).ok().flatten().unwrap_or(0).min(MAX_UNPACKED);
        let plain = UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(&self.0, size as usize))?;
        postcard::from_bytes(&plain).map_err(io::Error::other)
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

/// With `deserialize`, for a field that is packed only on its way: `#[serde(with = "packed")]`.
pub fn serialize<T: Serialize + DeserializeOwned, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
    Packed::new(value).serialize(to)
}

pub fn deserialize<'a, T: Serialize + DeserializeOwned, D: Deserializer<'a>>(from: D) -> Result<T, D::Error> {
    Packed::deserialize(from)?.open().map_err(D::Error::custom)
}
