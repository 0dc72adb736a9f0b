//! ptrace requests and their events.
//!
//! A tracee belongs to the thread that seized it, and is let go when that thread ends.
//! Any request fails if the tracee has just been killed, which the next wait reports.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub enum Event {
    Ended(ExitStatus),
    Exec,
    /// Stopped as a job is, by SIGSTOP or the like.
    Suspended,
    /// By `interrupt`, or at the start of a new thread or process.
    Interrupted,
    /// It is about to get this signal.
    Signal(i32),
    Clone,
    Fork,
    Vfork,
    VforkDone,
    Exiting,
    SystemCall,
}

#[derive(Clone, Copy, Default)]
pub struct SignalInfo {
    pub code: i32,
    /// The faulting address or, in its lower half, the sender.
    pub source: u64,
}

/// Traces the process and all that it starts.
pub fn seize(pid: i32) -> io::Result<()> {
    let births = libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    let others = libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACEVFORKDONE
        | libc::PTRACE_O_TRACEEXIT
        | libc::PTRACE_O_TRACESYSGOOD;
    request(libc::PTRACE_SEIZE, pid, births | others)
}

/// Traces only this thread, and hears of nothing but its stops.
pub fn borrow(tid: i32) -> io::Result<()> {
    request(libc::PTRACE_SEIZE, tid, 0)
}

pub fn resume(pid: i32, signal: i32) -> io::Result<()> {
    request(libc::PTRACE_CONT, pid, signal)
}

pub fn step(pid: i32, signal: i32) -> io::Result<()> {
    request(libc::PTRACE_SINGLESTEP, pid, signal)
}

pub fn enter_system_call(pid: i32, signal: i32) -> io::Result<()> {
    request(libc::PTRACE_SYSCALL, pid, signal)
}

pub fn interrupt(pid: i32) -> io::Result<()> {
    request(libc::PTRACE_INTERRUPT, pid, 0)
}

/// Leaves a suspended process so until it gets SIGCONT.
pub fn listen(pid: i32) -> io::Result<()> {
    request(libc::PTRACE_LISTEN, pid, 0)
}

pub fn detach(pid: i32, signal: i32) -> io::Result<()> {
    request(libc::PTRACE_DETACH, pid, signal)
}

/// The id of the thread or process that was born or, at an exit, the status.
pub fn event_message(pid: i32) -> io::Result<i32> {
    let mut message = [0];
    transfer(libc::PTRACE_GETEVENTMSG, pid, 0, &mut message).map(|_| message[0] as i32)
}

/// As many words as a `siginfo_t` has.
const INFO: usize = 16;

pub fn signal_info(pid: i32) -> io::Result<SignalInfo> {
    let mut info = [0; INFO];
    transfer(libc::PTRACE_GETSIGINFO, pid, 0, &mut info).map(|_| SignalInfo { code: info[1] as i32, source: info[2] })
}

/// Whether the thread has caused a trap that it has not reported yet.
pub fn owes_trap(pid: i32) -> bool {
    const COUNT: usize = 8;
    let (range, mut infos) = (libc::ptrace_peeksiginfo_args { off: 0, flags: 0, nr: COUNT as i32 }, [0; INFO * COUNT]);
    let count =
        transfer(libc::PTRACE_PEEKSIGINFO, pid, (&raw const range).expose_provenance(), &mut infos).unwrap_or(0);
    infos.chunks(INFO).take(count as usize).any(|info| info[0] as i32 == libc::SIGTRAP && info[1] as i32 > 0)
}

pub fn blocked_signals(pid: i32) -> io::Result<u64> {
    let mut mask = [0];
    transfer(libc::PTRACE_GETSIGMASK, pid, 8, &mut mask).map(|_| mask[0])
}

pub fn block_signals(pid: i32, mask: u64) -> io::Result<()> {
    transfer(libc::PTRACE_SETSIGMASK, pid, 8, &mut [mask]).map(drop)
}

/// Returns how many words the set has filled.
pub fn read_registers(pid: i32, set: i32, words: &mut [u64]) -> io::Result<usize> {
    let mut vector = [words.as_mut_ptr().expose_provenance() as u64, size_of_val(words) as u64];
    transfer(libc::PTRACE_GETREGSET, pid, set as usize, &mut vector).map(|_| vector[1] as usize / 8)
}

pub fn write_registers(pid: i32, set: i32, words: &[u64]) -> io::Result<()> {
    let mut vector = [words.as_ptr().expose_provenance() as u64, size_of_val(words) as u64];
    transfer(libc::PTRACE_SETREGSET, pid, set as usize, &mut vector).map(drop)
}

#[cfg(target_arch = "x86_64")]
pub fn debug_register(pid: i32, number: usize, new: Option<u64>) -> io::Result<u64> {
    let offset = std::mem::offset_of!(libc::user, u_debugreg) + 8 * number;
    let request = if new.is_some() { libc::PTRACE_POKEUSER } else { libc::PTRACE_PEEKUSER };
    // SAFETY: neither takes a pointer. No debug register has all bits set, which would look like an error.
    checked(unsafe { libc::ptrace(request, pid, offset, new.unwrap_or(0)) }).map(|value| value as u64)
}

/// Reads or writes memory as the process itself could, which `/proc/PID/mem` goes beyond.
pub fn access(pid: i32, address: u64, bytes: &mut [u8], write: bool) -> bool {
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), ..local };
    let call = if write { libc::process_vm_writev } else { libc::process_vm_readv };
    // SAFETY: `local` is the slice.
    unsafe { call(pid, &local, 1, &remote, 1, 0) == bytes.len() as isize }
}

pub const ANY: i32 = -1;

/// The next event of one or any of this thread's tracees. Children of other threads are left to those.
pub fn wait(pid: i32) -> io::Result<(i32, Event)> {
    loop {
        if let Some(event) = try_wait(pid, true)? {
            return Ok(event);
        }
    }
}

/// `None` if there is none yet or, when blocking, if a signal has come first.
pub fn try_wait(pid: i32, block: bool) -> io::Result<Option<(i32, Event)>> {
    let (mut status, options) = (0, libc::__WALL | libc::__WNOTHREAD | if block { 0 } else { libc::WNOHANG });
    // SAFETY: `status` is valid for the call.
    let pid = match checked(unsafe { libc::waitpid(pid, &mut status, options) }.into()) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(None),
        Ok(0) => return Ok(None),
        result => result? as i32,
    };
    let event = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Event::Ended(ExitStatus::from_raw(status)),
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Event::SystemCall,
        (0, signal) => Event::Signal(signal),
        (libc::PTRACE_EVENT_EXEC, _) => Event::Exec,
        (libc::PTRACE_EVENT_CLONE, _) => Event::Clone,
        (libc::PTRACE_EVENT_FORK, _) => Event::Fork,
        (libc::PTRACE_EVENT_VFORK, _) => Event::Vfork,
        (libc::PTRACE_EVENT_VFORK_DONE, _) => Event::VforkDone,
        (libc::PTRACE_EVENT_EXIT, _) => Event::Exiting,
        (_, libc::SIGTRAP) => Event::Interrupted,
        _ => Event::Suspended,
    };
    Ok(Some((pid, event)))
}

fn request(request: libc::c_uint, pid: i32, data: i32) -> io::Result<()> {
    // SAFETY: none of the requests that come here takes a pointer.
    checked(unsafe { libc::ptrace(request, pid, 0usize, data as usize) }).map(drop)
}

fn transfer(request: libc::c_uint, pid: i32, address: usize, data: &mut [u64]) -> io::Result<libc::c_long> {
    // SAFETY: each caller above passes as many words as its request reads or writes.
    checked(unsafe { libc::ptrace(request, pid, address, data.as_mut_ptr()) })
}

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
