//! Keeps a copy from filling the link's queues, in which a step of the debugger would then wait.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const MIN_WINDOW: usize = 64 << 10;
const FIRST_WINDOW: usize = 512 << 10;
/// OpenSSH lets 2 MiB be on their way in a channel. The rest is for other commands.
const MAX_WINDOW: usize = 1792 << 10;
/// Delays that are this short are the hosts', not the link's.
const JITTER: Duration = Duration::from_millis(20);

/// Widens the window while round trips stay short, and narrows it when they grow.
pub struct Pace {
    window: usize,
    under_way: VecDeque<(usize, Instant)>,
    shortest: Duration,
    found_limit: bool,
}

impl Pace {
    pub fn new() -> Self {
        Self { window: FIRST_WINDOW, under_way: VecDeque::new(), shortest: Duration::MAX, found_limit: false }
    }

    pub fn has_room(&self) -> bool {
        self.under_way.iter().map(|(bytes, _)| bytes).sum::<usize>() < self.window
    }

    pub fn sent(&mut self, bytes: usize, now: Instant) {
        self.under_way.push_back((bytes, now));
    }

    pub fn taken(&mut self, now: Instant) {
        let Some((bytes, since)) = self.under_way.pop_front() else { return };
        self.shortest = self.shortest.min(now - since);
        let queued = now - since - self.shortest > JITTER.max(self.shortest / 2);
        self.found_limit |= queued;
        let growth = if self.found_limit { bytes / 8 } else { bytes };
        let window = if queued { self.window.saturating_sub(bytes / 2) } else { self.window + growth };
        self.window = window.clamp(MIN_WINDOW, MAX_WINDOW);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The longest round trip once the window has settled, and the share of the link that is used.
    fn simulate(bytes_a_second: f64) -> (Duration, f64) {
        let (round_trip, size, start) = (Duration::from_millis(50), 32 << 10, Instant::now());
        let (mut pace, mut now, mut free_at, mut acknowledgements) = (Pace::new(), start, start, VecDeque::new());
        let mut longest = Duration::ZERO;
        for count in 0..2000 {
            while pace.has_room() {
                free_at = free_at.max(now) + Duration::from_secs_f64(size as f64 / bytes_a_second);
                acknowledgements.push_back((now, free_at + round_trip));
                pace.sent(size, now);
            }
            let since;
            (since, now) = acknowledgements.pop_front().unwrap();
            longest = if count < 200 { longest } else { longest.max(now - since) };
            pace.taken(now);
        }
        (longest, 2000.0 * size as f64 / (now - start).as_secs_f64() / bytes_a_second)
    }

    #[test]
    fn a_narrow_link_is_used_but_not_clogged() {
        for bytes_a_second in [2e6, 10e6] {
            let (longest, used) = simulate(bytes_a_second);
            assert!(longest < Duration::from_millis(150) && used > 0.9, "{longest:?} {used}");
        }
    }
}
