//! When the scheduler will end the job.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dbg_protocol::job::Allocation;

use super::Session;
use crate::allocation::{ask, pbs_field};

/// A limit can be changed, so it is asked for again: after half the time that is left, within these bounds.
const POLL: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(600)];
/// PBS brings the time that is used up to date only every two minutes.
const LAG: Duration = Duration::from_secs(150);

impl Session {
    pub async fn follow_deadline(self: Arc<Self>) {
        let Some(allocation) = &self.offer.allocation else { return };
        loop {
            let (told, known) =
                (time_left(allocation).await.map(|left| Instant::now() + left), self.job.borrow().deadline);
            let is_lag = |told: &Instant| known.is_some_and(|(_, known)| (known..known + LAG).contains(told));
            let deadline = told.filter(|told| !is_lag(told)).or(known.map(|(_, known)| known));
            self.change(|job| job.deadline = deadline.map(|deadline| (Instant::now(), deadline)));
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            tokio::time::sleep((left / 2).clamp(POLL[0], POLL[1])).await;
        }
    }
}

async fn time_left(Allocation { scheduler, id, .. }: &Allocation) -> Option<Duration> {
    match scheduler.as_str() {
        "Slurm" => duration(&ask("squeue", &["--noheader", "--jobs", id, "--format", "%L"]).await?),
        "PBS" => {
            let listing = ask("qstat", &["-f", &std::env::var("PBS_JOBID").ok()?]).await?;
            let field = |name| duration(&pbs_field(&listing, name)?);
            Some(field("Resource_List.walltime")?.saturating_sub(field("resources_used.walltime").unwrap_or_default()))
        }
        _ => None,
    }
}

/// From `[[days-]hours:]minutes:seconds`. A word, such as `UNLIMITED`, is none.
fn duration(text: &str) -> Option<Duration> {
    let parts = text.lines().next()?.rsplit(['-', ':']).zip([1, 60, 3600, 86_400]);
    parts
        .map(|(part, unit)| Some(u64::from(part.parse::<u32>().ok()?) * unit))
        .sum::<Option<_>>()
        .map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_as_schedulers_write_them() {
        let seconds =
            ["0:59", "48:00:01", "2-03:00:00", "UNLIMITED"].map(|text| super::duration(text).map(|own| own.as_secs()));
        assert_eq!(seconds, [Some(59), Some(172_801), Some(183_600), None]);
    }
}
