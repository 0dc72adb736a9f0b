//! The few ptrace requests that follow a rank through scripts to its program.
//!
//! A tracee belongs to the thread that seized it, and is let go when that thread ends.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub enum Event {
    Ended(ExitStatus),
    Exec,
    /// Stopped as a job is, by SIGSTOP or the like.
    Suspended,
    /// To be resumed with this signal, or with 0.
    Other(i32),
}

/// Traces the process and all that it starts.
pub fn seize(pid: i32) -> io::Result<()> {
    let options =
        libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE;
    request(libc::PTRACE_SEIZE, pid, options)
}

pub fn resume(pid: i32, signal: i32) -> io::Result<()> {
    request(libc::PTRACE_CONT, pid, signal)
}

/// Leaves a suspended process so until it gets SIGCONT.
pub fn listen(pid: i32) -> io::Result<()> {
    request(libc::PTRACE_LISTEN, pid, 0)
}

pub fn detach(pid: i32) -> io::Result<()> {
    request(libc::PTRACE_DETACH, pid, 0)
}

/// The next event of this thread's tracees. Children of other threads are left to those.
pub fn wait() -> io::Result<(i32, Event)> {
    let mut status = 0;
    let pid = loop {
        // SAFETY: `status` is valid for the call.
        match checked(unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) }.into()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => break result? as i32,
        }
    };
    let event = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Event::Ended(ExitStatus::from_raw(status)),
        (libc::PTRACE_EVENT_EXEC, _) => Event::Exec,
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Event::Suspended,
        (0, signal) => Event::Other(signal),
        _ => Event::Other(0),
    };
    Ok((pid, event))
}

fn request(request: libc::c_uint, pid: i32, data: i32) -> io::Result<()> {
    // SAFETY: none of the requests above takes a pointer.
    checked(unsafe { libc::ptrace(request, pid, 0usize, data as usize) }).map(drop)
}

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
