//! Passes each rank's output on to where it was going, and a copy to the session.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use dbg_protocol::Rank;
use dbg_protocol::agent::{FromAgent, OUTPUT_WINDOW};
use dbg_protocol::session::{Origin, Output};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::engine::Backlog;

/// How long the start of a line waits for its end. Prompts and progress dots have none.
const LINE_WAIT: Duration = Duration::from_millis(100);
const CHUNK: usize = 16 << 10;
/// More than a pipe holds by default, so that a drain gets all that a stopped rank wrote.
const DRAIN_LIMIT: usize = 128 << 10;
/// A launcher that does not read must not keep a stop from being reported.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Pumps {
    copies: Copies,
    drains: HashMap<Rank, Vec<UnboundedSender<oneshot::Sender<()>>>>,
    tasks: TaskTracker,
    /// For the lines of log points that were sent beyond the credit.
    unread: Vec<Backlog>,
    /// When a drain has last timed out.
    stuck_at: Option<Instant>,
}

/// The session, and how many more bytes it will take; `None` once it is gone.
#[derive(Clone)]
struct Copies(watch::Sender<Reader>);

type Reader = Option<(UnboundedSender<FromAgent>, i64)>;

fn has_room(session: &Reader) -> bool {
    session.as_ref().is_none_or(|(_, credit)| *credit > 0)
}

impl Pumps {
    pub fn new(session: UnboundedSender<FromAgent>) -> Self {
        Self {
            copies: Copies(watch::Sender::new(Some((session, OUTPUT_WINDOW as i64)))),
            drains: HashMap::new(),
            tasks: TaskTracker::new(),
            unread: Vec::new(),
            stuck_at: None,
        }
    }

    /// `descriptors` are pairs of an end to read and a place to write: standard output, then standard error.
    pub fn start(&mut self, rank: Rank, descriptors: Vec<OwnedFd>) {
        let mut descriptors = descriptors.into_iter();
        for origin in [Origin::Stdout(rank), Origin::Stderr(rank)] {
            let (Some(reader), Some(onward)) = (descriptors.next(), descriptors.next()) else { break };
            let (drain, drains) = unbounded_channel();
            self.drains.entry(rank).or_default().push(drain);
            let pump = Pump {
                origin,
                onward: std::fs::File::from(onward).into(),
                copies: self.copies.clone(),
                held: Vec::new(),
            };
            self.tasks.spawn(pump.run(reader, drains));
        }
    }

    /// Completes when all that the rank has written so far is on its way to the session.
    pub fn drain(&self, rank: Rank) -> impl Future<Output = bool> + use<> {
        self.drain_within(rank, DRAIN_TIMEOUT)
    }

    /// Tells whether that was time enough.
    fn drain_within(&self, rank: Rank, patience: Duration) -> impl Future<Output = bool> + use<> {
        let request = |drain: &UnboundedSender<_>| {
            let (done, wait) = oneshot::channel();
            let _ = drain.send(done);
            wait
        };
        let waits = futures_util::future::join_all(self.drains.get(&rank).into_iter().flatten().map(request));
        async move { timeout(patience, waits).await.is_ok() }
    }

    /// Before a stop is told. If the launcher does not read, many ranks must not each take the whole wait.
    pub async fn drain_in_turn(&mut self, rank: Rank) {
        let is_stuck = self.stuck_at.is_some_and(|time| time.elapsed() < DRAIN_TIMEOUT);
        if !self.drain_within(rank, if is_stuck { DRAIN_TIMEOUT / 50 } else { DRAIN_TIMEOUT }).await {
            self.stuck_at = Some(Instant::now());
        }
    }

    pub async fn drain_all(&self) {
        futures_util::future::join_all(self.drains.keys().map(|&rank| self.drain(rank))).await;
    }

    pub fn log(&mut self, output: Output, backlog: Backlog) {
        self.copies.send(output);
        if !has_room(&self.copies.0.borrow()) {
            self.unread.push(backlog);
        }
    }

    pub fn credit(&mut self, bytes: u64) {
        self.copies.0.send_modify(|session| session.iter_mut().for_each(|(_, credit)| *credit += bytes as i64));
        if has_room(&self.copies.0.borrow()) {
            self.unread.clear();
        }
    }

    /// Returns a future that completes when the ranks have closed their streams.
    pub fn stop_copying(self) -> impl Future<Output = ()> {
        self.copies.0.send_replace(None);
        self.tasks.close();
        async move { self.tasks.wait().await }
    }
}

impl Copies {
    fn send(&self, output: Output) {
        self.0.send_if_modified(|session| {
            if let Some((session, credit)) = session {
                *credit -= output.text.len() as i64;
                let _ = session.send(FromAgent::Output(output));
            }
            false
        });
    }

    async fn room(&self) {
        let _ = self.0.subscribe().wait_for(has_room).await;
    }
}

struct Pump {
    origin: Origin,
    onward: tokio::fs::File,
    copies: Copies,
    /// The start of a line that is not copied yet.
    held: Vec<u8>,
}

impl Pump {
    async fn run(mut self, reader: OwnedFd, mut drains: UnboundedReceiver<oneshot::Sender<()>>) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&reader, true)?;
        let reader = pipe::Receiver::from_owned_fd_unchecked(reader)?;
        let copies = self.copies.clone();
        let readable = async || {
            copies.room().await;
            reader.readable().await
        };
        loop {
            let open = tokio::select! {
                biased;
                Some(done) = drains.recv() => {
                    let open = self.pass(&reader, DRAIN_LIMIT).await;
                    self.copy(self.held.len());
                    let _ = done.send(());
                    open
                }
                _ = readable() => self.pass(&reader, CHUNK).await,
                () = sleep(LINE_WAIT), if !self.held.is_empty() => {
                    self.copy(self.held.len());
                    continue;
                }
            };
            if open.is_none() {
                self.copy(self.held.len());
                return self.onward.flush().await;
            }
        }
    }

    /// Moves about `limit` bytes at most. `None` if the stream has ended.
    async fn pass(&mut self, reader: &pipe::Receiver, limit: usize) -> Option<()> {
        let mut moved = 0;
        while moved < limit {
            let mut chunk = Vec::with_capacity(CHUNK);
            match rustix::io::read(reader, rustix::buffer::spare_capacity(&mut chunk)) {
                // A drain must not trust what tokio knows of the stream, so this reads past tokio and then tells it.
                Err(empty @ rustix::io::Errno::AGAIN) => {
                    return reader.try_io(|| Err::<(), _>(empty.into())).err().map(drop);
                }
                // A terminal tells its end by an error.
                Ok(0) | Err(_) => return None,
                Ok(length) => moved += length,
            }
            self.held.extend(&chunk);
            let lines = self.held.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
            self.copy(if self.held.len() - lines > CHUNK { whole_characters(&self.held) } else { lines });
            // If nobody reads any more, closing our end gives the rank the SIGPIPE it would have had.
            self.onward.write_all(&chunk).await.ok()?;
            self.onward.flush().await.ok()?;
        }
        Some(())
    }

    fn copy(&mut self, length: usize) {
        if length > 0 {
            let text = String::from_utf8_lossy(&self.held[..length]).into_owned();
            self.held.drain(..length);
            self.copies.send(Output { origin: self.origin, text });
        }
    }
}

/// The length without a character that is cut off at the end.
fn whole_characters(bytes: &[u8]) -> usize {
    bytes.len() - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())
}
