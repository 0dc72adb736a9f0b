//! What the kernel tells of a thread, without disturbing it.

use dbg_protocol::waits::Activity;

use crate::engine::native::tracee::Memory;

pub struct Task {
    pub tid: i32,
    /// As the rank knows it, which differs in a container.
    pub inner_tid: u32,
    pub activity: Activity,
    pub sleeps: u64,
    pub rest: Option<Rest>,
}

/// Where a thread that does not run has entered the kernel.
pub struct Rest {
    /// Negative outside a system call, as at a page fault.
    call: i64,
    arguments: Vec<u64>,
    pub sp: u64,
    pub pc: u64,
}

/// A sleep that only a change of this word ends.
#[derive(Clone, Copy)]
pub struct Futex {
    pub address: u64,
    pub value: u32,
    /// No other process can wake it.
    pub is_private: bool,
}

/// A thread that seems to run may be amid a write, which a stop would cut short. Such a one sleeps every moment.
pub fn catch_writers<'a>(pid: i32, tasks: impl Iterator<Item = &'a mut Task>) {
    const TRIES: usize = 8;
    let mut running: Vec<_> = tasks.filter(|task| task.activity == Activity::Running).collect();
    for _ in 0..if running.is_empty() { 0 } else { TRIES } {
        std::thread::sleep(std::time::Duration::from_micros(150));
        for task in running.iter_mut().filter(|task| task.rest.is_none()) {
            task.rest = Rest::read(pid, task.tid).filter(|rest| rest.call >= 0 && !rest.bears_interruption());
            task.activity = if task.rest.is_some() { Activity::Asleep } else { Activity::Running };
        }
    }
}

impl Task {
    /// `None` once it has ended.
    pub fn read(pid: i32, tid: i32) -> Option<Self> {
        let status = std::fs::read(format!("/proc/{pid}/task/{tid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str| Some(status.lines().find_map(|line| line.strip_prefix(name))?.trim());
        let activity = match field("State:")?.chars().next()? {
            'R' => Activity::Running,
            'D' => Activity::InKernel,
            'T' | 't' => Activity::Halted,
            'Z' | 'X' => return None,
            _ => Activity::Asleep,
        };
        let rest = Rest::read(pid, tid).filter(|_| activity != Activity::Running);
        let inner_tid =
            field("NSpid:").and_then(|ids| ids.split_whitespace().last()?.parse().ok()).unwrap_or(tid as u32);
        Some(Self { tid, inner_tid, activity, sleeps: field("voluntary_ctxt_switches:")?.parse().ok()?, rest })
    }
}

impl Rest {
    pub fn read(pid: i32, tid: i32) -> Option<Self> {
        let line = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
        let (call, words) = line.trim().split_once(' ')?;
        let mut arguments = words
            .split(' ')
            .map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok())
            .collect::<Option<Vec<_>>>()?;
        let (pc, sp) = (arguments.pop()?, arguments.pop()?);
        Some(Self { call: call.parse().ok()?, arguments, sp, pc })
    }

    pub fn futex(&self) -> Option<Futex> {
        let (libc::SYS_futex, &[address, operation, value, 0, ..]) = (self.call, &self.arguments[..]) else {
            return None;
        };
        let is_wait = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET, libc::FUTEX_LOCK_PI]
            .contains(&(operation as i32 & libc::FUTEX_CMD_MASK));
        is_wait.then_some(Futex {
            address,
            value: value as u32,
            is_private: operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0,
        })
    }

    /// Whether the call goes on unchanged after a stop. A write, for one, would return with a part done.
    pub fn bears_interruption(&self) -> bool {
        use libc::*;
        #[cfg(target_arch = "x86_64")]
        const OLDER: [i64; 4] = [SYS_poll, SYS_select, SYS_pause, SYS_open];
        #[cfg(not(target_arch = "x86_64"))]
        const OLDER: [i64; 0] = [];
        let newer = [
            SYS_futex,
            SYS_nanosleep,
            SYS_clock_nanosleep,
            SYS_restart_syscall,
            SYS_ppoll,
            SYS_pselect6,
            SYS_read,
            SYS_readv,
            SYS_pread64,
            SYS_wait4,
            SYS_waitid,
            SYS_openat,
            SYS_flock,
            SYS_fcntl,
            SYS_rt_sigsuspend,
        ];
        OLDER.contains(&self.call) || newer.contains(&self.call)
    }

    /// The system call's name and the file that it works on.
    pub fn file(&self, pid: i32, memory: &Memory) -> Option<(&'static str, String)> {
        use libc::*;
        let by_path = |name| {
            Some((name, String::from_utf8_lossy(&memory.text(*self.arguments.get(1)?, PATH_MAX as usize)?).into()))
        };
        #[expect(non_upper_case_globals, reason = "the kernel's names")]
        let name = match self.call {
            SYS_openat => return by_path("open"),
            SYS_newfstatat | SYS_statx => return by_path("stat"),
            SYS_read | SYS_readv | SYS_pread64 | SYS_preadv => "read",
            SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev => "write",
            SYS_recvfrom | SYS_recvmsg => "recv",
            SYS_sendto | SYS_sendmsg => "send",
            SYS_fsync | SYS_fdatasync => "fsync",
            SYS_flock => "flock",
            SYS_fcntl => "fcntl",
            SYS_ioctl => "ioctl",
            SYS_connect => "connect",
            _ => return None,
        };
        Some((
            name,
            std::fs::read_link(format!("/proc/{pid}/fd/{}", *self.arguments.first()? as i32))
                .ok()?
                .to_string_lossy()
                .into(),
        ))
    }
}
