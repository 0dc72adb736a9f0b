//! The recent output of all ranks. A piece is numbered by the count of bytes up to its end.

use std::collections::VecDeque;

use dbg_protocol::session::{Origin, Output};
use tokio::sync::watch;

/// What is kept for a client that is slow or away.
const CAPACITY: u64 = 4 << 20;

pub struct OutputLog {
    log: watch::Sender<Log>,
    /// Locally the client's copy is all that the user sees, so the ranks wait rather than lose any.
    lossless: bool,
}

#[derive(Default)]
struct Log {
    pieces: VecDeque<(u64, Output)>,
    end: u64,
    seen: u64,
}

impl OutputLog {
    pub fn new(lossless: bool) -> Self {
        Self { log: watch::Sender::default(), lossless }
    }

    pub fn push(&self, output: Output) {
        self.log.send_modify(|log| {
            log.end += output.text.len() as u64;
            log.pieces.push_back((log.end, output));
            let keep_from = log.end.saturating_sub(CAPACITY).min(if self.lossless { log.seen } else { u64::MAX });
            while log.pieces.pop_front_if(|(number, _)| *number <= keep_from).is_some() {}
        });
    }

    /// Adds a launcher's last lines, except those that only pass on a rank's.
    pub fn push_unless_repeated(&self, mut lines: VecDeque<String>) {
        for (_, output) in
            self.log.borrow().pieces.iter().rev().take(1000).filter(|(_, output)| output.origin != Origin::Launcher)
        {
            for own in output.text.lines().map(str::trim_end).filter(|own| !own.is_empty()) {
                lines.retain(|line| !line.trim_end().ends_with(own));
            }
        }
        for text in lines.into_iter().filter(|line| !line.trim().is_empty()) {
            tracing::info!("the launcher says: {text}");
            self.push(Output { origin: Origin::Launcher, text });
        }
    }

    /// The number up to which some client has shown the output.
    pub fn seen(&self) -> u64 {
        self.log.borrow().seen
    }

    pub fn mark_seen(&self, number: u64) {
        self.log.send_modify(|log| log.seen = log.seen.max(number.min(log.end)));
    }

    /// The oldest piece that is kept after this number.
    pub fn after(&self, number: u64) -> Option<(u64, Output)> {
        let log = self.log.borrow();
        log.pieces.get(log.pieces.partition_point(|(end, _)| *end <= number)).cloned()
    }

    pub async fn grown_past(&self, number: u64) {
        let _ = self.log.subscribe().wait_for(|log| log.end > number).await;
    }

    pub async fn room(&self) {
        let _ = self.log.subscribe().wait_for(|log| !self.lossless || log.end - log.seen < CAPACITY / 4).await;
    }
}
