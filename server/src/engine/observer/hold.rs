//! Holds threads of a rank that one of dbg's debuggers traces, which lets no other tracer in.
//!
//! A traced thread stops at any signal, even one that it ignores, until its tracer has seen that.
//! So the tracer is suspended for a moment, and the kernel tells where the thread stands.

use std::time::{Duration, Instant};

use procfs::process::Process;
use rustix::process::Signal;

use super::task::{Rest, Task};
use crate::sys::process::{Handle, send_to_thread};

/// Programs ignore these by default, and gdb passes them on without a word.
pub const HARMLESS_SIGNALS: [i32; 2] = [libc::SIGURG, libc::SIGWINCH];
const PATIENCE: Duration = Duration::from_millis(1500);

pub struct Hold {
    pid: i32,
    tracer: Handle,
}

impl Hold {
    /// `None` unless the process has a tracer that this one has started.
    pub fn of(pid: i32) -> Option<Self> {
        let tracer = Handle::of(Process::new(pid).ok()?.status().ok()?.tracerpid)?;
        std::iter::successors(Some(tracer), |child| Handle::of(child.stat()?.ppid))
            .skip(1)
            .find(|ancestor| ancestor.pid.cast_unsigned() == std::process::id())?;
        tracer.signal(Signal::STOP);
        Some(Self { pid, tracer })
    }

    /// They stay so until this is dropped.
    pub fn halt(&self, tids: &[i32]) -> Vec<(i32, Rest)> {
        let start = Instant::now();
        let nap = || (start.elapsed() < PATIENCE).then(|| std::thread::sleep(Duration::from_micros(100)));
        while self.tracer.stat().is_some_and(|stat| stat.state != 'T') && nap().is_some() {}
        let poke = |&tid: &i32| {
            let status = Process::new(self.pid).ok()?.task_from_tid(tid).ok()?.status().ok()?;
            let is_free = |signal: &i32| (status.sigcgt | status.sigblk) & 1 << (signal - 1) == 0;
            send_to_thread(self.pid, tid, HARMLESS_SIGNALS.into_iter().find(is_free)?);
            Some(tid)
        };
        let poked: Vec<_> = tids.iter().filter_map(poke).collect();
        let arrival = |tid| loop {
            match Task::read(self.pid, tid)? {
                Task { activity: dbg_protocol::waits::Activity::Halted, rest: Some(rest), .. } => {
                    return Some((tid, rest));
                }
                _ => nap()?,
            }
        };
        poked.into_iter().filter_map(arrival).collect()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.tracer.signal(Signal::CONT);
    }
}
