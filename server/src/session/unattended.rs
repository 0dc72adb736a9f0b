//! A run that nobody has asked to debug. Whatever goes wrong with dbg, the job goes on.

use std::sync::Arc;
use std::time::Duration;

use dbg_protocol::agent::ToAgent;
use dbg_protocol::frame::{self, Pipe};
use dbg_protocol::state::State;
use rustix::process::Signal;

use super::job::{Job, Phase};
use super::{Session, client};

/// For the cards of relays. Such jobs are many and long, and the folder is on a shared file system.
pub const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Ranks that have crashed, or stand at their start, wait this long for one that does not come.
const STRAGGLERS: Duration = Duration::from_secs(60);
/// A scheduler or a terminal signals the launcher too, and some take a second signal for an order to kill.
const BEFORE_PASSING_ON: Duration = Duration::from_secs(2);

/// Marks an error after which the command has not run.
#[derive(Debug)]
pub struct NotStarted;

impl std::fmt::Display for NotStarted {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the job cannot be watched")
    }
}

impl Session {
    /// Nobody else would resume the ranks.
    pub async fn serve_watchman(self: Arc<Self>, watchman: Pipe) {
        client::serve(&self, frame::link(watchman), true).await;
        if self.job.borrow().is_unattended() {
            self.let_go();
        }
    }

    pub async fn begin_unattended(self: Arc<Self>) {
        let stalls = async {
            let progress = |job: &Job| (job.run.arrived.len(), job.run.states.ranks().len());
            // A script may take hours to come to its program.
            self.until(|job| !job.run.states.is_empty()).await;
            while let before = { progress(&self.job.borrow()) }
                && self.within(STRAGGLERS, |job| progress(job) != before).await
            {}
            let missing = self.absentees().await.or_else(|| self.laggards()).unwrap_or_default();
            self.change(|job| job.notices.push(format!("Some ranks may go unwatched: {missing}.")));
            Ok(())
        };
        let started = tokio::select! { result = self.start_run() => result, result = stalls => result };
        match started {
            Err(error) if self.job.borrow().run.launchers.is_empty() => return self.fail(format!("{error:#}")).await,
            Err(error) => self.change(|job| job.failure = job.failure.take().or(Some(format!("{error:#}")))),
            Ok(()) => self.change(|job| job.phase = Phase::Ready),
        }
        self.until(|job| job.failure.is_some() || job.run.status.is_some()).await;
        if let Some(cause) = self.change(|job| job.is_unattended().then(|| job.failure.take())).flatten() {
            tracing::warn!("{cause}");
            self.change(|job| job.notices.push(format!("The job is not watched: {cause}")));
            self.let_go();
        }
    }

    /// The launcher's own end is then the session's.
    fn let_go(&self) {
        self.change(|job| {
            job.run.tell_all(|| ToAgent::End { kill: false });
            job.give_up(State::Detached);
            job.phase = if job.phase == Phase::Starting { Phase::Ready } else { job.phase };
        });
    }

    /// For a signal that asks the job to end. The program may want to save its state first.
    pub async fn pass_on(&self, number: i32) {
        self.until(|job| !job.run.launchers.is_empty()).await;
        self.let_go();
        if !self.within(BEFORE_PASSING_ON, |job| job.run.launcher_ended).await {
            Signal::from_named_raw(number).inspect(|&signal| self.job.borrow().run.signal_launchers(signal));
        }
    }
}
