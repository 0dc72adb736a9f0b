//! Notices that threads have waited for long. It only reads, and takes at most a hundredth of a processor.

use std::collections::{BTreeSet, HashMap};
use std::sync::Weak;
use std::time::{Duration, Instant};

use dbg_interposer::ledger::FIRST_ADDRESS;
use dbg_protocol::agent::FromAgent;
use dbg_protocol::waits::{Activity, Stamp};

use super::task::{Rest, Task};
use super::{Observer, Subject};
use crate::Locked;
use crate::engine::native::tracee::Memory;

const LONGEST_TICK: Duration = Duration::from_secs(1);

/// How long each thread of a rank has been in its wait, by a clock that stands while the rank is stopped.
#[derive(Default)]
pub struct Ages {
    run_before: Duration,
    running_since: Option<Instant>,
    /// By a thread's inner id, its wait and when that was first seen.
    waits: HashMap<u32, (Stamp, Duration)>,
}

impl Ages {
    pub fn set_running(&mut self, is_running: bool) {
        (self.run_before, self.running_since) = (self.now(), is_running.then(Instant::now));
    }

    fn now(&self) -> Duration {
        self.run_before + self.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn note(&mut self, tid: u32, stamp: Stamp) -> Duration {
        let now = self.now();
        let wait = self.waits.entry(tid).or_insert((stamp, now));
        if wait.0 != stamp {
            *wait = (stamp, now);
        }
        now - wait.1
    }

    /// No time counts for a thread that is kept from doing its part by someone else, or by the kernel.
    pub fn age(&mut self, task: &Task, stamp: Stamp) -> Duration {
        let is_kept =
            task.activity == Activity::InKernel || task.activity == Activity::Halted && self.running_since.is_some();
        if is_kept {
            self.waits.remove(&task.inner_tid);
        }
        // Many sleeps may have one address.
        self.note(task.inner_tid, if let Stamp::Futex(_) = stamp { Stamp::Futex(task.sleeps) } else { stamp })
    }
}

pub fn keep(observer: &Weak<Observer>, patience: Duration) {
    let (tick, mut told) = (LONGEST_TICK.min(patience / 4), HashMap::new());
    let mut rest = tick;
    loop {
        std::thread::sleep(rest);
        let (Some(observer), start) = (observer.upgrade(), processor_time()) else { return };
        let mut is_news = false;
        for (rank, subject) in Vec::from_iter(observer.subjects.locked().clone()) {
            let Some((long, threads)) = observer.long_waits(&subject, patience) else { continue };
            let (before, count) = told.insert(rank, (long.clone(), threads)).unwrap_or_default();
            is_news |= !long.is_subset(&before) || threads < count && !long.is_empty();
        }
        if is_news {
            observer.tell(FromAgent::Stalled);
        }
        rest = tick.max((processor_time() - start) * 100);
    }
}

fn processor_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Observer {
    /// With the number of threads. `None` unless the rank runs.
    fn long_waits(&self, subject: &Subject, patience: Duration) -> Option<(BTreeSet<(u32, Stamp)>, usize)> {
        subject.ages.locked().running_since?;
        let (pid, memory, mut waits) = (subject.pid, Memory::of(subject.live_thread()).ok()?, HashMap::new());
        let tids = crate::sys::process::threads(pid).ok()?;
        let sleepers = tids.iter().filter(|&&tid| Rest::read(pid, tid).is_some_and(|rest| rest.futex().is_some()));
        waits.extend(
            sleepers.filter_map(|&tid| Task::read(pid, tid)).map(|task| (task.inner_tid, Stamp::Futex(task.sleeps))),
        );
        if let Some(ledger) = subject.ledger(&memory) {
            self.collect(subject, &ledger);
            let in_calls = ledger.threads().into_iter().filter(|thread| thread.current >= FIRST_ADDRESS);
            waits.extend(in_calls.map(|thread| (thread.tid, Stamp::Counted(thread.sequence))));
        }
        let mut ages = subject.ages.locked();
        ages.waits.retain(|tid, _| waits.contains_key(tid));
        Some((waits.into_iter().filter(|&(tid, stamp)| ages.note(tid, stamp) >= patience).collect(), tids.len()))
    }
}
