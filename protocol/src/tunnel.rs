//! Carries a connection between an editor and a TPC simulator, unchanged, among the session's messages.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::{Semaphore, watch};

use crate::Rank;
use crate::frame::Duplex;

const CHUNK: usize = 32 << 10;
/// So many chunks may be on their way, which bounds how long a stop can queue behind them.
const WINDOW: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
pub struct Parcel {
    pub rank: Rank,
    /// Chosen at random by the desktop.
    pub connection: u64,
    pub piece: Piece,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    Open,
    Data(Vec<u8>),
    /// One `Data` has been passed on.
    Taken,
    /// No more data follows, but some may still come back.
    End,
    Close,
}

/// How long an end that has said all waits for more. Its peer may never close, and the port takes one connection.
pub const LINGER: Duration = Duration::from_secs(2);

/// Serves one end, until both have ended.
pub async fn carry(stream: impl Duplex, mut incoming: UnboundedReceiver<Piece>, send: impl Fn(Piece)) {
    let ((mut reader, mut writer), room) = (tokio::io::split(stream), Semaphore::new(WINDOW));
    let ((queue, mut queued), (activity, mut active)) = (unbounded_channel(), watch::channel(false));
    let sort = async {
        while let Some(piece) = incoming.recv().await.filter(|piece| *piece != Piece::Close) {
            activity.send_modify(|_| {});
            if piece == Piece::Taken { room.add_permits(1) } else { drop(queue.send(piece)) }
        }
        drop(queue);
        std::future::pending().await
    };
    let write = async {
        // After a failure, the reading half still has what was sent before it.
        while let Some(piece) = queued.recv().await {
            if let Piece::Data(bytes) = piece {
                let _ = writer.write_all(&bytes).await;
                send(Piece::Taken);
            } else {
                let _ = writer.shutdown().await;
                activity.send_replace(true);
            }
        }
    };
    let read = async {
        let mut chunk = vec![0; CHUNK];
        while let (Ok(permit), Ok(length @ 1..)) = (room.acquire().await, reader.read(&mut chunk).await) {
            permit.forget();
            send(Piece::Data(chunk[..length].to_vec()));
        }
        send(Piece::End);
        while !*active.borrow_and_update() && tokio::time::timeout(LINGER, active.changed()).await.is_ok() {}
    };
    tokio::select! {
        () = sort => {}
        () = write => {}
        () = read => {}
    }
    send(Piece::Close);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn far_more_than_the_window_comes_back_whole_after_a_half_close() {
        let ((mut sender, near), (far, mut receiver)) = (tokio::io::duplex(1000), tokio::io::duplex(1000));
        let ((to_near, at_near), (to_far, at_far)) = (unbounded_channel(), unbounded_channel());
        tokio::spawn(carry(near, at_near, move |piece| drop(to_far.send(piece))));
        tokio::spawn(carry(far, at_far, move |piece| drop(to_near.send(piece))));
        let sent: Vec<_> = (0..4 * WINDOW * CHUNK).map(|index| (index % 251) as u8).collect();
        let copy = sent.clone();
        let mut received = Vec::new();
        let ask = async {
            sender.write_all(&copy).await.unwrap();
            sender.shutdown().await.unwrap();
            sender.read_to_end(&mut received).await.unwrap();
        };
        let echo = async move {
            let mut heard = Vec::new();
            receiver.read_to_end(&mut heard).await.unwrap();
            receiver.write_all(&heard).await.unwrap();
        };
        tokio::join!(ask, echo);
        assert!(received == sent);
    }
}
