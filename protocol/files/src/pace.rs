//! Keeps a copy from filling the link's queues, in which a step of the debugger would then wait.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const MIN_WINDOW: usize = 64 << 10;
const FIRST_WINDOW: usize = 512 << 10;
/// OpenSSH lets 2 MiB be on their way in a channel. The rest is for other commands.
const MAX_WINDOW: usize = 1792 << 10;
/// Delays that are this short are the hosts', not the link's.
const JITTER: Duration = Duration::from_millis(20);
/// For so many round trips a rate is remembered. TCP needs about as many to get going.
const MEMORY: u32 = 6;

/// Lets twice as much be under way as the link has lately carried in one round trip.
pub struct Pace {
    /// Each batch's size, when it was sent, and how much had been delivered by then.
    under_way: VecDeque<(usize, Instant, usize)>,
    delivered: usize,
    shortest: Duration,
    windows: VecDeque<(Instant, usize)>,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self {
            under_way: VecDeque::new(),
            delivered: 0,
            shortest: Duration::MAX,
            windows: [(now, FIRST_WINDOW)].into(),
        }
    }

    pub fn has_room(&self) -> bool {
        let window = self.windows.iter().map(|(_, window)| *window).max().unwrap_or(0);
        self.under_way.iter().map(|(bytes, ..)| bytes).sum::<usize>() < window.clamp(MIN_WINDOW, MAX_WINDOW)
    }

    /// Within a site, the hosts are slower than the link.
    pub fn is_near(&self) -> bool {
        self.shortest < JITTER / 4
    }

    pub fn sent(&mut self, bytes: usize, now: Instant) {
        self.under_way.push_back((bytes, now, self.delivered));
    }

    pub fn taken(&mut self, now: Instant) {
        let Some((bytes, since, before)) = self.under_way.pop_front() else { return };
        (self.delivered, self.shortest) = (self.delivered + bytes, self.shortest.min(now - since));
        let round_trip = self.shortest.max(JITTER);
        let carried = (self.delivered - before) as f64 * round_trip.div_duration_f64(now - since);
        self.windows.retain(|(then, _)| now - *then < round_trip * MEMORY);
        self.windows.push_back((now, (2.0 * carried) as usize));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The longest round trip once the window has settled, and the share of the link that is used.
    fn simulate(bytes_a_second: f64) -> (Duration, f64) {
        let (round_trip, size, start) = (Duration::from_millis(50), 32 << 10, Instant::now());
        let (mut pace, mut now, mut free_at, mut acknowledgements) = (Pace::new(start), start, start, VecDeque::new());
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
