//! Framing: a message is a four-byte length and then its postcard encoding.

use std::any::type_name;
use std::io;
use std::marker::PhantomData;

use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_util::codec::{Decoder, Encoder, Framed, LengthDelimitedCodec};

/// Room for a different page of values on each of some ten thousand ranks.
pub const MAX_FRAME: usize = 64 << 20;

/// Bulk data moves in pieces of this size, since each costs system calls at every hop.
pub const PIECE: usize = 64 << 10;

/// Any ordered stream of bytes in both directions: memory, a socket, QUIC or an SSH channel.
pub type Pipe = Box<dyn Duplex>;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A pipe that receives `In` and sends `Out`.
pub type Link<In, Out> = Framed<Pipe, Codec<In, Out>>;

pub fn link<In, Out>(pipe: impl Duplex + 'static) -> Link<In, Out> {
    Framed::new(Box::new(pipe), Codec::default())
}

/// Goes on with other messages on the same pipe, and loses nothing that was read ahead.
pub fn relink<A, B, In, Out>(link: Link<A, B>) -> Link<In, Out> {
    link.map_codec(|_| Codec::default())
}

/// Goes on with plain bytes, and loses nothing that was read ahead.
pub fn unframe<In, Out>(link: Link<In, Out>) -> Pipe {
    let parts = link.into_parts();
    let (reader, writer) = tokio::io::split(parts.io);
    Box::new(tokio::io::join(AsyncReadExt::chain(io::Cursor::new(parts.read_buf), reader), writer))
}

/// Carries bytes both ways, until both ends have closed or one fails.
pub async fn splice(one: &mut Pipe, other: &mut Pipe) {
    let _ = tokio::io::copy_bidirectional_with_sizes(one, other, PIECE, PIECE).await;
}

/// The next message, where the end of the link is an error.
pub async fn receive<In: DeserializeOwned, Out>(link: &mut Link<In, Out>) -> io::Result<In> {
    let closed = || Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other side closed the link"));
    link.next().await.unwrap_or_else(closed)
}

pub struct Codec<In, Out> {
    frames: LengthDelimitedCodec,
    messages: PhantomData<fn(Out) -> In>,
}

impl<In, Out> Default for Codec<In, Out> {
    fn default() -> Self {
        Self { frames: LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).new_codec(), messages: PhantomData }
    }
}

// The log gets types and sizes only, since some messages hold passwords.
impl<In: DeserializeOwned, Out> Decoder for Codec<In, Out> {
    type Item = In;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<In>> {
        let Some(frame) = self.frames.decode(buffer)? else { return Ok(None) };
        tracing::trace!("received {} ({} bytes)", type_name::<In>(), frame.len());
        postcard::from_bytes(&frame).map(Some).map_err(io::Error::other)
    }
}

impl<In, Out: Serialize> Encoder<Out> for Codec<In, Out> {
    type Error = io::Error;

    fn encode(&mut self, message: Out, buffer: &mut BytesMut) -> io::Result<()> {
        let frame = postcard::to_stdvec(&message).map_err(io::Error::other)?;
        tracing::trace!("sent {} ({} bytes)", type_name::<Out>(), frame.len());
        self.frames.encode(Bytes::from(frame), buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_any_split() {
        let mut codec = Codec::<String, &str>::default();
        let (mut wire, mut buffer, mut seen) = (BytesMut::new(), BytesMut::new(), Vec::new());
        codec.encode("one", &mut wire).unwrap();
        codec.encode("två", &mut wire).unwrap();
        for byte in wire {
            buffer.extend([byte]);
            seen.extend(codec.decode(&mut buffer).unwrap());
        }
        assert_eq!(seen, ["one", "två"]);
    }

    #[test]
    fn an_oversized_frame_is_refused_at_its_header() {
        let mut header = BytesMut::from(&(MAX_FRAME as u32 + 1).to_be_bytes()[..]);
        assert!(Codec::<String, ()>::default().decode(&mut header).is_err());
    }
}
