//! Watches an unattended rank for its death, with no trap in it.
//!
//! A fault that the program handles may be survived, so it is only noted. If the rank then dies inside that handler,
//! the frames of the fault are still on its stack, and those are shown.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use dbg_protocol::state::Reason;

use super::cpu;
use super::rank::Debuggee;
use super::stops::{Halt, Run, signal_reason};
use super::tracee::Frame;
use crate::engine::code::{self, HOOKS, Hook};
use crate::program::elf::Linking;
use crate::sys::ptrace;

/// A handler may fault in turn, and other threads may handle faults meanwhile.
const KEPT_FAULTS: usize = 16;

#[derive(Default)]
pub struct Vigil {
    /// The oldest comes first.
    handled: VecDeque<Fault>,
    /// One death has many steps, and the first has been told.
    has_crashed: bool,
}

struct Fault {
    tid: i32,
    signal: i32,
    pc: u64,
    sp: u64,
}

impl Debuggee<'_> {
    /// LeakSanitizer fails under a tracer, and letting go in time would need a trap.
    pub fn checks_leaks(&self) -> bool {
        let is_sanitizer =
            |name: &String| code::is_among(name, "libasan liblsan") || name.starts_with("libclang_rt.asan");
        self.tracee.modules().first().is_some_and(|program| {
            program.address_of("__lsan_do_leak_check").is_some()
                || Linking::read(&program.object.path).is_some_and(|linking| linking.needed.iter().any(is_sanitizer))
        })
    }

    /// For a signal that may end the rank. The thread gets it when it is resumed.
    pub fn on_threat(&mut self, tid: i32, signal: i32) -> Run<()> {
        if signal == libc::SIGURG {
            let is_own = ptrace::signal_info(tid).is_ok_and(|info| info.source as i32 == self.tracee.pid);
            if !(is_own && self.tracee.frames(tid).take(3).any(|frame| frame.is_interposer())) {
                return Ok(());
            }
            self.tracee.change(tid, |thread| thread.signal = 0);
            return self.crash(tid, Reason::Fault("MPI_Abort".into()));
        }
        let fault = Fault { tid, signal, pc: self.tracee.pc(tid), sp: self.tracee.sp(tid) };
        if let Some(vigil) = self.vigil.as_mut().filter(|_| self.process.catches(signal)) {
            vigil.handled.drain(..vigil.handled.len().saturating_sub(KEPT_FAULTS));
            vigil.handled.push_back(fault);
            return Ok(());
        }
        if self.process.ignores(signal) { Ok(()) } else { self.crash(tid, signal_reason(signal, true)) }
    }

    pub fn on_dying(&mut self, any: i32, status: ExitStatus) -> Run<()> {
        self.tracee.halt();
        self.tracee.holds_exit = false;
        let tids = Vec::from_iter(self.tracee.threads.iter().map(|thread| thread.tid));
        let has_exited =
            |tid: &&i32| self.tracee.registers(**tid).is_some_and(|own| cpu::system_call(&own) == libc::SYS_exit_group);
        let tid = *tids.iter().find(has_exited).or(tids.first()).unwrap_or(&any);
        let aborts = || tids.iter().find_map(|&tid| Some((tid, self.abort_under_way(tid)?)));
        if !status.success() {
            if let Some((tid, cause)) = aborts() {
                self.crash(tid, Reason::Fault(cause.into()))?;
            } else if let Some((tid, signal, _)) = self.original_fault() {
                self.crash(tid, signal_reason(signal, true))?;
            }
        }
        match (status.signal(), status.code().unwrap_or(0)) {
            // These are somebody's wish.
            (Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP | libc::SIGPIPE), _) => Ok(()),
            (Some(signal), _) => self.crash(tid, signal_reason(signal, true)),
            (None, status) => {
                if self.post.observer.owes_finalize(self.post.rank, &self.tracee) {
                    self.crash(tid, Reason::Fault(format!("exit with status {status} before MPI_Finalize")))?;
                }
                Err(Halt::At(tid, Reason::Exiting { status, finalized: true }, None))
            }
        }
    }

    fn crash(&mut self, tid: i32, reason: Reason) -> Run<()> {
        if self.vigil.as_mut().is_none_or(|vigil| std::mem::replace(&mut vigil.has_crashed, true)) {
            return Ok(());
        }
        self.tracee.halt();
        Err(match self.original_fault() {
            Some((tid, signal, above)) => Halt::Below(tid, signal_reason(signal, true), above),
            None => Halt::InUserCode(tid, reason),
        })
    }

    /// The thread and signal of the first fault whose handler has not returned, and the number of frames above it.
    fn original_fault(&self) -> Option<(i32, i32, usize)> {
        self.vigil.as_ref()?.handled.iter().find_map(|&Fault { tid, signal, pc, sp }| {
            let is_it = |frame: Frame| !frame.is_innermost && frame.address == pc && frame.stack_pointer() == Some(sp);
            Some((tid, signal, self.tracee.frames(tid).take(code::LIBRARY_DEPTH).position(is_it)?))
        })
    }

    fn abort_under_way(&self, tid: i32) -> Option<&'static str> {
        let cause = |frame: Frame| {
            let (_, symbol) = self.tracee.symbol_at(frame.address)?;
            match HOOKS.iter().find(|(name, _)| [Some(*name), name.strip_prefix('P')].contains(&Some(symbol.name)))?.1 {
                Hook::Abort(cause) => Some(cause),
                Hook::MpiError => Some(code::MPI_ERROR),
                _ => None,
            }
        };
        // The outermost tells most: MPI_Abort goes by way of the functions for errors.
        self.tracee.frames(tid).take(code::LIBRARY_DEPTH).filter_map(cause).last()
    }
}
