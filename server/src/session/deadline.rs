//! When the scheduler will end the job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Session;
use crate::scheduler::queries::time_left;

/// A limit can be changed, so it is asked for again: after half the time that is left, within these bounds.
const POLL: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(600)];
/// PBS brings the time that is used up to date only every two minutes.
const LAG: Duration = Duration::from_secs(150);

impl Session {
    pub async fn follow_deadline(self: Arc<Self>) {
        while self.offer.allocation.is_some() {
            let (told, known) = (time_left().await.map(|left| Instant::now() + left), self.job.borrow().deadline);
            let is_lag = |told: &Instant| known.is_some_and(|(_, known)| (known..known + LAG).contains(told));
            let deadline = told.filter(|told| !is_lag(told)).or(known.map(|(_, known)| known));
            self.change(|job| job.deadline = deadline.map(|deadline| (Instant::now(), deadline)));
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            tokio::time::sleep((left / 2).clamp(POLL[0], POLL[1])).await;
        }
    }
}
