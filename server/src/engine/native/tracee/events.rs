//! Takes note of what the kernel reports. A thread that reports is stopped until `resume`.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use dbg_protocol::state::State;

use super::{Happening, Memory, Tracee};
use crate::engine::native::cpu;
use crate::sys::bell::Bell;
use crate::sys::process::signal_name;
use crate::sys::ptrace::{self, ANY, Event, SignalInfo};

const QUICK: Duration = Duration::from_micros(200);
const STREAK: u8 = 16;

impl Tracee {
    /// Runs until something happens. `None` if the bell rings first, or the process has ended.
    pub fn run(&mut self, bell: &Bell) -> Option<(i32, Happening)> {
        while self.end.is_none() {
            self.resume();
            if self.has_backlog() || self.end.is_some() {
                match self.take_backlog() {
                    None => continue,
                    happening => return happening,
                }
            }
            match bell.during(|| self.wait_briskly()) {
                Ok(event) => event.map(|(tid, event)| self.note(tid, event))?,
                Err(error) => self.lose(&error),
            }
        }
        None
    }

    /// Waking a processor takes longer than a round of a hot loop, so while events come in quick succession, this does not sleep.
    fn wait_briskly(&mut self) -> std::io::Result<Option<(i32, Event)>> {
        let (start, mut event) = (Instant::now(), None);
        while self.quick_events > STREAK && event.is_none() && start.elapsed() < QUICK {
            std::thread::yield_now();
            event = ptrace::try_wait(ANY, false)?;
        }
        let event = event.map_or_else(|| ptrace::try_wait(ANY, true), |event| Ok(Some(event)));
        self.quick_events = if start.elapsed() < QUICK { self.quick_events.saturating_add(1) } else { 0 };
        event
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn take_backlog(&mut self) -> Option<(i32, Happening)> {
        match self.backlog.pop_front()? {
            (tid, Happening::Vfork(child)) => {
                self.let_vfork(tid, child);
                self.take_backlog()
            }
            happening => Some(happening),
        }
    }

    /// Even a stopped process can be killed.
    pub fn check_for_end(&mut self) {
        let holds_exit = std::mem::take(&mut self.holds_exit);
        while self.end.is_none()
            && let Ok(Some((tid, event))) = ptrace::try_wait(ANY, false)
        {
            self.note(tid, event);
            self.halt();
        }
        self.holds_exit = holds_exit;
    }

    pub fn wait_for_end(&mut self) {
        // No signal reaches a thread that is held at its exit.
        if std::mem::take(&mut self.holds_exit) {
            self.threads.iter().for_each(|thread| drop(ptrace::resume(thread.tid, 0)));
        }
        while self.end.is_none() {
            self.wait_once();
        }
    }

    fn wait_once(&mut self) {
        if let Some((tid, event)) = self.wait() {
            self.note(tid, event);
        }
    }

    /// Never for one thread: a main thread's end is not reported while others live, and exec changes an id.
    pub(super) fn wait(&mut self) -> Option<(i32, Event)> {
        ptrace::wait(ANY).inspect_err(|error| self.lose(error)).ok()
    }

    fn lose(&mut self, error: &std::io::Error) {
        // A main thread that had ended before the attach was never ours.
        let has_ended = error.raw_os_error() == Some(libc::ECHILD);
        self.end = Some(if has_ended {
            State::Exited(None)
        } else {
            State::Lost(format!("it cannot be waited for: {error}"))
        });
    }

    pub fn halt(&mut self) {
        self.threads.iter().filter(|thread| thread.is_running).for_each(|thread| drop(ptrace::interrupt(thread.tid)));
        while self.end.is_none() && (self.threads.is_empty() || self.threads.iter().any(|thread| thread.is_running)) {
            self.wait_once();
        }
        // These threads stand before their traps, and meet them again if they are still there.
        self.backlog.retain(|(_, happening)| !matches!(happening, Happening::Trap(_)));
        self.memory.forget_retired();
    }

    pub(super) fn note(&mut self, tid: i32, event: Event) {
        let is_known = self.thread(tid).is_some();
        self.change(tid, |thread| {
            thread.registers.set(None);
            (thread.is_running, thread.is_suspended) = (false, matches!(event, Event::Suspended));
        });
        match event {
            Event::Ended(status) if tid == self.pid => {
                self.end = Some(
                    status.signal().map_or(State::Exited(status.code()), |signal| State::Killed(signal_name(signal))),
                );
            }
            Event::Exiting if let Some(status) = self.end_of_process(tid) => {
                if !self.backlog.iter().any(|(_, happening)| matches!(happening, Happening::Dying(_))) {
                    self.backlog.push_back((tid, Happening::Dying(status)));
                }
            }
            Event::Ended(_) | Event::Exiting => {
                self.threads.retain(|thread| thread.tid != tid);
                self.backlog.retain(|(own, _)| *own != tid);
                let _ = ptrace::resume(tid, 0);
            }
            Event::Exec => self.on_exec(),
            _ if !is_known => drop(self.early.insert(tid, event)),
            // If that trap came after a detach, it would kill the rank.
            Event::Interrupted | Event::Suspended if ptrace::owes_trap(tid) => {
                self.change(tid, |thread| thread.is_running = ptrace::resume(tid, 0).is_ok());
            }
            Event::Interrupted | Event::Suspended => self.hide_interruption(tid),
            Event::Signal(signal) => self.on_signal(tid, signal, ptrace::signal_info(tid).unwrap_or_default()),
            Event::Clone | Event::Fork | Event::Vfork => self.on_birth(tid, &event),
            Event::VforkDone | Event::SystemCall => {}
        }
    }

    /// The status, if this thread's exit is that of the process and is to be held.
    fn end_of_process(&self, tid: i32) -> Option<ExitStatus> {
        let (registers, status) =
            self.holds_exit.then(|| self.registers(tid).zip(ptrace::event_message(tid).ok()))??;
        let call = cpu::system_call(&registers);
        (call == libc::SYS_exit_group || status != 0 && call != libc::SYS_exit).then(|| ExitStatus::from_raw(status))
    }

    fn hide_interruption(&self, tid: i32) {
        if let Some(mut registers) = self.registers(tid)
            && cpu::hide_interruption(&mut registers)
        {
            self.set_registers(tid, registers);
        }
    }

    fn on_signal(&mut self, tid: i32, signal: i32, info: SignalInfo) {
        if signal == libc::SIGTRAP
            && info.code > 0
            && let Some(mut registers) = self.registers(tid)
        {
            registers[cpu::PC] = registers[cpu::PC].wrapping_sub(cpu::PAST_TRAP);
            if [libc::SI_KERNEL, libc::TRAP_BRKPT].contains(&info.code) && self.memory.has_had_trap(registers[cpu::PC])
            {
                self.set_registers(tid, registers);
                return self.backlog.push_back((tid, Happening::Trap(registers[cpu::PC])));
            } else if info.code == libc::TRAP_HWBKPT {
                return self.note_watched(tid, info);
            }
        }
        // A program may stop itself to wait for a debugger. Any other stop is the scheduler's.
        let is_own_stop = signal == libc::SIGSTOP && info.source as i32 == self.pid && !self.holds_exit;
        if self.signals.stops(signal) || is_own_stop || signal == libc::SIGFPE && self.is_float_trap(tid) {
            self.backlog.push_back((tid, Happening::Signal(signal)));
        } else {
            self.hide_interruption(tid);
            self.change(tid, |thread| thread.signal = signal);
        }
    }

    pub(super) fn note_watched(&mut self, tid: i32, info: SignalInfo) {
        let triggered = if self.watched.is_empty() { Vec::new() } else { cpu::triggered(tid, info, &self.watched) };
        if triggered.is_empty() {
            return;
        }
        if cpu::WATCHES_BEFORE_ACCESS {
            let _ = cpu::watch(tid, &[]);
            self.execute(tid);
            let _ = cpu::watch(tid, &self.watched);
        }
        self.backlog.push_back((tid, Happening::Watched(triggered)));
    }

    fn on_birth(&mut self, parent: i32, event: &Event) {
        let Ok(child) = ptrace::event_message(parent) else { return };
        let Some(first) = self.early.remove(&child).or_else(|| Some(ptrace::wait(child).ok()?.1)) else { return };
        if !matches!(first, Event::Interrupted | Event::Suspended) {
            return self.note(child, first);
        }
        match event {
            Event::Vfork => self.backlog.push_front((parent, Happening::Vfork(child))),
            Event::Clone if std::fs::exists(format!("/proc/{}/task/{child}", self.pid)).unwrap_or(false) => {
                self.add_thread(child, false);
                // It may be born into a suspension.
                self.change(child, |thread| thread.is_suspended = matches!(first, Event::Suspended));
                if !self.watched.is_empty() {
                    let _ = cpu::watch(child, &self.watched);
                }
            }
            _ => {
                self.memory.clean(child);
                self.floats.mask(child);
                let _ = ptrace::detach(child, 0);
            }
        }
    }

    /// The child runs in the parent's memory, so there are no traps until it is done, and no thread that could miss one.
    fn let_vfork(&mut self, parent: i32, child: i32) {
        self.halt();
        self.memory.arm(0..u64::MAX, false);
        let _ = ptrace::detach(child, 0);
        let _ = ptrace::resume(parent, 0);
        while self.end.is_none()
            && self.thread(parent).is_some()
            && let Some((tid, event)) = self.wait()
        {
            match event {
                Event::VforkDone => break,
                Event::Interrupted | Event::Suspended if tid == parent => drop(ptrace::resume(parent, 0)),
                event => self.note(tid, event),
            }
        }
        self.change(parent, |thread| thread.registers.set(None));
        self.memory.arm(0..u64::MAX, true);
    }

    fn on_exec(&mut self) {
        (self.threads, self.threads_so_far, self.floats, self.watched, self.calls, self.aside) = Default::default();
        self.add_thread(self.pid, false);
        self.libraries.take();
        self.backlog = [(self.pid, Happening::Exec)].into();
        match Memory::of(self.pid) {
            Ok(memory) => self.memory = memory,
            Err(error) => self.end = Some(State::Lost(format!("it runs a program that cannot be read: {error}"))),
        }
    }
}
