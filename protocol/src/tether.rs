//! A pipe that outlives the connections that carry it. Each byte arrives once and in order, so a command runs once.
//!
//! A frame holds how much its sender has received, where its own bytes start, whether they are the last, and those bytes.
//! A new connection starts again at the first byte that is not known to have arrived.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::frame::{PIECE, Pipe};

pub const HEARTBEAT: Duration = Duration::from_secs(2);
/// A connection on which nothing has come for this long counts as cut, until something does.
pub const SILENCE: Duration = Duration::from_secs(10);
/// No more is kept for sending again. Beyond it, the writer waits.
const WINDOW: usize = 8 << 20;
const ACKNOWLEDGE_AFTER: u64 = 512 << 10;
const HEADER: usize = 17;

pub struct Tether {
    from_user: ReadHalf<DuplexStream>,
    to_user: WriteHalf<DuplexStream>,
    /// All that has been written from position `kept_from` on.
    kept: BytesMut,
    kept_from: u64,
    received: AtomicU64,
}

#[derive(Debug, PartialEq)]
pub enum End {
    /// By one of its two users.
    Closed,
    Lost,
}

impl Tether {
    /// With its user's end.
    pub fn new() -> (Self, Pipe) {
        let (ours, theirs) = tokio::io::duplex(4 * PIECE);
        let (from_user, to_user) = tokio::io::split(ours);
        (
            Self { from_user, to_user, kept: BytesMut::new(), kept_from: 0, received: AtomicU64::new(0) },
            Box::new(theirs),
        )
    }

    /// `heard` is told true when the other side is first heard, and then of each change. This can be cancelled without loss.
    pub async fn carry(&mut self, connection: Pipe, mut heard: impl FnMut(bool)) -> End {
        let Self { from_user, to_user, kept, kept_from, received } = self;
        let codec = LengthDelimitedCodec::builder().max_frame_length(HEADER + PIECE).new_codec();
        let (mut sink, mut frames) = Framed::new(connection, codec).split();
        let (confirmed, progress) = (AtomicU64::new(*kept_from), Notify::new());
        let receive = async {
            let mut is_heard = None;
            loop {
                let frame = timeout(SILENCE, frames.next()).await;
                if matches!(frame, Err(_) | Ok(Some(Ok(_)))) && is_heard.replace(frame.is_ok()) != Some(frame.is_ok()) {
                    heard(frame.is_ok());
                }
                let Ok(frame) = frame else { continue };
                let mut frame = frame?.ok().filter(|frame| frame.len() >= HEADER)?;
                let (theirs, start, is_last) = (frame.get_u64(), frame.get_u64(), frame.get_u8() == 1);
                confirmed.fetch_max(theirs, Relaxed);
                frame.advance(frame.len().min(received.load(Relaxed).checked_sub(start)? as usize));
                while !frame.is_empty() {
                    let Ok(count) = to_user.write_buf(&mut frame).await else { break };
                    received.fetch_add(count as u64, Relaxed);
                }
                progress.notify_one();
                if is_last {
                    return Some(());
                }
            }
        };
        let send = async {
            let (mut position, mut told) = (*kept_from, 0);
            loop {
                let (mut is_last, mut is_due) = (false, told == 0 && position == *kept_from);
                let mut beat = std::pin::pin!(sleep(HEARTBEAT));
                while !is_due && !is_last && position == *kept_from + kept.len() as u64 {
                    let arrived = confirmed.load(Relaxed).min(position).saturating_sub(*kept_from);
                    kept.advance(arrived as usize);
                    *kept_from += arrived;
                    kept.reserve(PIECE);
                    let has_room = kept.len() < WINDOW;
                    tokio::select! {
                        count = from_user.read_buf(kept), if has_room => is_last = count.unwrap_or(0) == 0,
                        () = progress.notified() => is_due = received.load(Relaxed) + 1 >= told + ACKNOWLEDGE_AFTER,
                        () = &mut beat => is_due = true,
                    }
                }
                let bytes = &kept[(position - *kept_from) as usize..];
                let (bytes, mut frame) = (&bytes[..bytes.len().min(PIECE)], BytesMut::new());
                frame.put_u64(received.load(Relaxed));
                frame.put_u64(position);
                frame.put_u8(is_last.into());
                frame.put_slice(bytes);
                (position, told) = (position + bytes.len() as u64, received.load(Relaxed) + 1);
                sink.send(frame.freeze()).await.ok()?;
                if is_last {
                    return sink.close().await.ok();
                }
            }
        };
        let closed = tokio::select! {
            biased;
            closed = receive => closed,
            // After a failure to send, what has arrived is still read.
            Some(()) = send => Some(()),
        };
        closed.map_or(End::Lost, |()| End::Closed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Passes on so many bytes each way at most, and then breaks.
    fn frail(limit: u64) -> (Pipe, Pipe) {
        let ((one, near), (other, far)) = (tokio::io::duplex(1000), tokio::io::duplex(1000));
        tokio::spawn(async move {
            let ((from_near, mut to_near), (from_far, mut to_far)) = (tokio::io::split(near), tokio::io::split(far));
            let (mut from_near, mut from_far) = (from_near.take(limit), from_far.take(limit));
            tokio::select! {
                _ = tokio::io::copy(&mut from_near, &mut to_far) => {}
                _ = tokio::io::copy(&mut from_far, &mut to_near) => {}
            }
        });
        (Box::new(one), Box::new(other))
    }

    #[tokio::test]
    async fn every_byte_arrives_once_however_often_the_connection_breaks() {
        let ((mut one, one_end), (mut other, other_end)) = (Tether::new(), Tether::new());
        let mut breaks = 0;
        let carry = async {
            loop {
                breaks += 1;
                let (near, far) = frail(breaks * 7919 % 900_000);
                tokio::join!(one.carry(near, drop), other.carry(far, drop));
            }
        };
        let exchange = async |end: Pipe| {
            let bytes: Vec<_> = (0..2 * WINDOW).map(|index| (index % 251) as u8).collect();
            let ((mut reader, mut writer), mut arrived) = (tokio::io::split(end), vec![0; bytes.len()]);
            tokio::try_join!(writer.write_all(&bytes), reader.read_exact(&mut arrived)).unwrap();
            assert!(arrived == bytes);
            (reader, writer)
        };
        tokio::select! {
            _ = carry => {}
            _ = async { tokio::join!(exchange(one_end), exchange(other_end)) } => {}
        }
        assert!(breaks > 20, "{breaks}");
    }

    #[tokio::test]
    async fn a_close_follows_the_last_byte_and_is_no_loss() {
        let ((mut one, mut writer), (mut other, mut reader)) = (Tether::new(), Tether::new());
        writer.write_all(b"last words").await.unwrap();
        drop(writer);
        let (near, far) = tokio::io::duplex(1000);
        assert_eq!(
            tokio::join!(one.carry(Box::new(near), drop), other.carry(Box::new(far), drop)),
            (End::Closed, End::Closed)
        );
        drop(other);
        let mut text = String::new();
        reader.read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "last words");
    }
}
