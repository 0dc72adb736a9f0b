//! Carries a connection between an editor and a TPC simulator, unchanged, among the session's messages.

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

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
    Close,
}

/// Serves one end, until either closes.
pub async fn carry(stream: impl Duplex, mut incoming: UnboundedReceiver<Piece>, send: impl Fn(Piece)) {
    let ((mut reader, mut writer), room) = (tokio::io::split(stream), Semaphore::new(WINDOW));
    let (queue, mut queued) = unbounded_channel();
    let sort = async {
        loop {
            match incoming.recv().await {
                Some(Piece::Data(bytes)) => drop(queue.send(bytes)),
                Some(Piece::Taken) => room.add_permits(1),
                _ => break,
            }
        }
        drop(queue);
        std::future::pending().await
    };
    let write = async {
        // After a failure, the reading half still has what was sent before it.
        while let Some(bytes) = queued.recv().await {
            let _ = writer.write_all(&bytes).await;
            send(Piece::Taken);
        }
    };
    let read = async {
        let mut chunk = vec![0; CHUNK];
        while let (Ok(permit), Ok(length @ 1..)) = (room.acquire().await, reader.read(&mut chunk).await) {
            permit.forget();
            send(Piece::Data(chunk[..length].to_vec()));
        }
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
    async fn far_more_than_the_window_arrives_whole_and_before_the_end() {
        let ((mut sender, near), (far, mut receiver)) = (tokio::io::duplex(1000), tokio::io::duplex(1000));
        let ((to_near, at_near), (to_far, at_far)) = (unbounded_channel(), unbounded_channel());
        tokio::spawn(carry(near, at_near, move |piece| drop(to_far.send(piece))));
        tokio::spawn(carry(far, at_far, move |piece| drop(to_near.send(piece))));
        let sent: Vec<_> = (0..4 * WINDOW * CHUNK).map(|index| (index % 251) as u8).collect();
        let copy = sent.clone();
        tokio::spawn(async move { sender.write_all(&copy).await });
        let mut received = Vec::new();
        receiver.read_to_end(&mut received).await.unwrap();
        assert!(received == sent);
    }
}
