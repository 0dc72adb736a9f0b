//! Says what a slow start is waiting for.

use std::sync::Arc;
use std::time::Duration;

use dbg_protocol::RankSet;

use super::Session;
use super::control::Tail;
use super::job::Job;
use super::launch::Target;
use crate::Locked;
use crate::scheduler::nodes::Nodes;
use crate::submit::scheduler::Scheduler;

/// A start in which no rank has arrived for this long is reported.
const STALL: Duration = Duration::from_secs(10);
const QUEUE_POLL: Duration = Duration::from_secs(5);

impl Session {
    /// From `srun: job 12 queued and waiting for resources`.
    pub fn note_queued_job(&self, line: &str) {
        if let Some((id, _)) = line.strip_prefix("srun: job ").and_then(|rest| rest.split_once(" queued")) {
            self.change(|job| job.run.queued = Some(id.into()));
        }
    }

    /// Runs for as long as the start does.
    pub async fn report_stalls(self: Arc<Self>, tail: Tail) {
        let mut told = String::new();
        loop {
            let (arrived, queued) = (self.job.borrow().run.arrived.len(), self.job.borrow().run.queued.clone());
            let progress = |job: &Job| (job.run.arrived.len(), job.run.states.ranks().len());
            let before = progress(&self.job.borrow());
            let state = match (&queued, &self.plan().target) {
                (Some(id), Target::Launch { variables, .. }) if arrived == 0 => {
                    Scheduler::Slurm.state(id, variables).await
                }
                _ => None,
            };
            let news = match state.filter(|state| state.starts_with("pending")) {
                Some(state) => Some(format!("Slurm job {} is {state}.", queued.clone().unwrap_or_default())),
                None if self.within(STALL, |job| progress(job) != before || job.run.queued != queued).await => continue,
                None => {
                    let cause = self.absentees().await.or_else(|| self.laggards());
                    cause.map(|cause| format!("The start has stalled: {cause}. Ctrl-C ends it."))
                }
            };
            if let Some(news) = news.filter(|news| *news != told) {
                self.output.push_unless_repeated(std::mem::take(&mut *tail.locked()));
                self.change(|job| job.notices.push(news.clone()));
                told = news;
            }
            self.within(QUEUE_POLL, |job| job.run.arrived.len() > arrived).await;
        }
    }

    /// The ranks that have arrived and are not ready, in words.
    pub fn laggards(&self) -> Option<String> {
        let run = &self.job.borrow().run;
        let late = &run.arrived - &run.states.ranks();
        let hosts = run.nodes.iter().filter(|node| !(&node.ranks & &late).is_empty()).map(|node| node.host.as_str());
        let hosts = Vec::from_iter(hosts).join(", ");
        (!late.is_empty()).then(|| format!("{} on {hosts} did not reach the main program", late.named()))
    }

    /// The ranks and nodes that have not been heard from, in words. `None` if all ranks have.
    pub async fn absentees(&self) -> Option<String> {
        let plan = self.plan();
        let Target::Launch { line, .. } = &plan.target else { return None };
        let hosts =
            if line.hosts.is_empty() && !plan.is_plain() { Nodes::own().hosts().await } else { line.hosts.clone() };
        let job = self.job.borrow();
        let ranks = match job.run.size.or(line.count).map(|size| &RankSet::all(size) - &job.run.arrived) {
            Some(missing) if !missing.is_empty() => format!("{} did not arrive", missing.named()),
            None if job.run.arrived.is_empty() => "no rank arrived".into(),
            _ => return None,
        };
        let hosts = job.run.unheard(hosts);
        Some(if hosts.is_empty() { ranks } else { format!("{ranks}, and nothing came from {}", hosts.join(", ")) })
    }
}
