//! Starting processes apart from their parent, and signals.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use rustix::process::{Pid, Signal};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// The started process forks, and the parent half ends at once: the caller reaps it
/// and is left with no child that a later program could notice.
pub fn as_orphan(command: &mut Command) {
    let fork = || {
        // SAFETY: between fork and exec, only async-signal-safe calls are made.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(rustix::process::setsid().map(drop)?),
            _ => unsafe { libc::_exit(0) },
        }
    };
    // SAFETY: as above.
    unsafe { command.pre_exec(fork) };
}

/// Puts the process out of the terminal's reach, and has it told when this thread is gone.
pub fn as_dependant(command: &mut Command) {
    let separate = || {
        rustix::process::setsid()?;
        Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
    };
    // SAFETY: both are plain system calls.
    unsafe { command.pre_exec(separate) };
}

/// Puts the process out of reach of the login that started it.
pub fn as_independent(command: &mut Command) {
    // SAFETY: it is a plain system call.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Gives the process the environment, working folder and CPUs of another.
pub fn as_twin_of(command: &mut Command, pid: i32) -> anyhow::Result<()> {
    let cpus = rustix::thread::sched_getaffinity(Pid::from_raw(pid))?;
    command.env_clear().envs(procfs::process::Process::new(pid)?.environ()?).current_dir(format!("/proc/{pid}/cwd"));
    let bind = move || {
        // An attached rank may have CPUs that are not ours to use.
        let _ = rustix::thread::sched_setaffinity(None, &cpus);
        Ok(())
    };
    // SAFETY: it is a plain system call.
    unsafe { command.pre_exec(bind) };
    Ok(())
}

/// Closes what a parent left open above standard error. To be called before anything is opened.
pub fn close_inherited() -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns them; the listing's own is closed already.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);

/// Runs before `main`, since Rust's run-time then ignores SIGPIPE whatever it was.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: a zeroed sigaction is valid, and the call only fills it.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            action
        };
        IGNORED_SIGPIPE.store(action.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
    }
    note
};

/// Has the process ignore SIGPIPE if this one was started so.
pub fn with_own_sigpipe(command: &mut Command) {
    if IGNORED_SIGPIPE.load(Ordering::Relaxed) {
        // SAFETY: `signal` is async-signal-safe.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}

/// Takes effect at the next exec.
pub fn disable_address_randomisation() {
    // SAFETY: personality takes and returns plain numbers. Where a container forbids it, addresses stay random.
    unsafe { libc::personality((libc::personality(0xffff_ffff) | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong) };
}

/// A process that is gone already is no error.
pub fn send(pid: i32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

pub fn send_to_thread(pid: i32, tid: i32, signal: i32) {
    // SAFETY: it takes plain numbers. glibc has a function for it only since 2.30.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, signal) };
}

pub fn signal_name(number: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
        CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = usize::try_from(number - 1).ok().and_then(|index| NAMES.split(' ').nth(index));
    name.map_or_else(|| format!("SIG{number}"), |name| format!("SIG{name}"))
}

/// The number of the next signal that asks this process to end. One that is ignored, as under `nohup`, stays so.
pub fn termination() -> io::Result<impl Future<Output = i32> + Unpin> {
    let ignored = procfs::process::Process::myself().and_then(|me| me.status()).map_or(0, |status| status.sigign);
    let mut waits = vec![std::future::pending().boxed()];
    for number in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        if ignored & (1 << (number - 1)) == 0 {
            let mut stream = signal(SignalKind::from_raw(number))?;
            waits.push(async move { stream.recv().map(|_| number).await }.boxed());
        }
    }
    Ok(futures_util::future::select_all(waits).map(|(number, ..)| number))
}

/// A process that is not our child. Its start time keeps it from being mistaken for a later one with the same id.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Handle {
    pub pid: i32,
    started: u64,
}

impl Handle {
    pub fn of(pid: i32) -> Option<Self> {
        Some(Self { pid, started: stat(pid)?.starttime })
    }

    pub fn signal(&self, signal: Signal) {
        if !self.is_own() && self.stat().is_some() {
            send(self.pid, signal);
        }
    }

    /// A core file has this process stand in for the one that it was.
    pub fn is_own(&self) -> bool {
        self.pid.cast_unsigned() == std::process::id()
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    pub fn descendants(&self) -> Vec<Self> {
        let all = procfs::process::all_processes().into_iter().flatten();
        let all = Vec::from_iter(all.filter_map(|process| process.ok()?.stat().ok()));
        let (parents, exists) = (all.iter().map(|stat| (stat.pid, stat.ppid)).collect(), self.stat().is_some());
        let own = all.iter().filter(|stat| exists && lineage(&parents, stat.ppid).any(|pid| pid == self.pid));
        own.map(|stat| Self { pid: stat.pid, started: stat.starttime }).collect()
    }

    pub fn catches(&self, signal: i32) -> bool {
        let status = procfs::process::Process::new(self.pid).and_then(|process| process.status());
        status.is_ok_and(|status| status.sigcgt & 1 << (signal - 1) != 0)
    }

    pub fn ignores(&self, signal: i32) -> bool {
        let status = procfs::process::Process::new(self.pid).and_then(|process| process.status());
        status.is_ok_and(|status| status.sigign & 1 << (signal - 1) != 0)
    }

    pub fn has_ended(&self) -> bool {
        self.stat().is_none_or(|stat| stat.state == 'Z' && stat.num_threads == 1)
    }

    /// `None` once the process is gone and reaped.
    pub fn stat(&self) -> Option<procfs::process::Stat> {
        stat(self.pid).filter(|stat| stat.starttime == self.started)
    }
}

fn stat(pid: i32) -> Option<procfs::process::Stat> {
    procfs::process::Process::new(pid).ok()?.stat().ok()
}

/// Their ids, in the order of their creation.
pub fn threads(pid: i32) -> io::Result<Vec<i32>> {
    Ok(std::fs::read_dir(format!("/proc/{pid}/task"))?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect())
}

static FIRST_DESCRIPTOR_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

pub fn raise_descriptor_limit() {
    let _ = setrlimit(Resource::Nofile, Rlimit { current: FIRST_DESCRIPTOR_LIMIT.maximum, ..*FIRST_DESCRIPTOR_LIMIT });
}

/// For a program of the user's that this process starts.
pub fn restore_descriptor_limit() {
    let _ = setrlimit(Resource::Nofile, *FIRST_DESCRIPTOR_LIMIT);
}

/// A process and its ancestors, by a table of parents.
pub fn lineage(parents: &HashMap<i32, i32>, pid: i32) -> impl Iterator<Item = i32> {
    std::iter::successors(Some(pid), |pid| parents.get(pid).copied()).take(256)
}
