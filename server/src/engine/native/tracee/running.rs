//! Sets threads running, past the traps that they stand at.

use super::Tracee;
use crate::engine::native::cpu::{self, Flow};
use crate::sys::ptrace::{self, Event};

impl Tracee {
    pub fn resume(&mut self) {
        while self.backlog.is_empty()
            && let Some(thread) = self.threads.iter_mut().find(|thread| thread.seen.is_some())
        {
            let (tid, seen, signal) = (thread.tid, thread.seen.take(), thread.signal);
            // With a fault to deliver, the instruction does not run now.
            if seen == Some(self.pc(tid)) && self.memory.has_trap(self.pc(tid)) && self.signals.passed(signal) == 0 {
                self.advance(tid);
            }
        }
        if self.backlog.is_empty() && self.end.is_none() {
            self.libraries.get_mut().is_stale = true;
            for thread in self.threads.iter_mut().filter(|thread| !thread.is_running && !thread.is_held) {
                let signal = self.signals.passed(std::mem::take(&mut thread.signal));
                let _ =
                    if thread.is_suspended { ptrace::listen(thread.tid) } else { ptrace::resume(thread.tid, signal) };
                thread.is_running = true;
            }
        }
    }

    /// Runs one instruction of a stopped thread. A system call is only begun, since it may wait for the others.
    pub fn advance(&mut self, tid: i32) {
        let Some(registers) = self.registers(tid) else { return };
        let pc = registers[cpu::PC];
        self.change(tid, |thread| thread.seen = None);
        if self.watched.is_empty()
            && let Some(after) = cpu::emulate(tid, &self.memory.read(pc, cpu::LONGEST_INSTRUCTION), registers)
        {
            return self.set_registers(tid, after);
        }
        if self.memory.has_trap(pc) {
            self.halt();
        }
        self.memory.arm(pc..pc + 1, false);
        self.execute(tid);
        self.memory.arm(pc..pc + 1, true);
    }

    pub(super) fn execute(&mut self, tid: i32) {
        let pc = self.pc(tid);
        let is_call = self.instruction(pc).is_some_and(|instruction| instruction.flow == Flow::SystemCall);
        let go = if is_call { ptrace::enter_system_call } else { ptrace::step };
        let (mut mask, mut is_sent) = (None, go(tid, 0).is_ok());
        while self.end.is_none()
            && self.thread(tid).is_some()
            && let Some((own, event)) = self.wait()
        {
            let info = ptrace::signal_info(own).unwrap_or_default();
            match event {
                Event::Exec => return self.note(own, event),
                _ if own != tid || !is_sent => self.note(own, event),
                Event::Interrupted | Event::Suspended => is_sent = go(tid, 0).is_ok(),
                Event::Signal(libc::SIGTRAP)
                    if [libc::TRAP_TRACE, libc::TRAP_BRKPT, libc::TRAP_HWBKPT].contains(&info.code) =>
                {
                    self.note(tid, Event::SystemCall);
                    self.note_watched(tid, info);
                    // A repeated string instruction traps after each round.
                    if self.pc(tid) != pc
                        || !self.backlog.is_empty()
                        || self.instruction(pc).is_none_or(|own| own.flow != Flow::Next)
                    {
                        break;
                    }
                    is_sent = go(tid, 0).is_ok();
                }
                // The kernel queues a blocked signal again, as it was, so its handler runs after the instruction.
                Event::Signal(signal) if !super::signals::is_fault(signal, info) => {
                    let blocked = ptrace::blocked_signals(tid).unwrap_or(0);
                    mask.get_or_insert(blocked);
                    let _ = ptrace::block_signals(tid, blocked | 1 << (signal - 1));
                    is_sent = go(tid, signal).is_ok();
                }
                event => {
                    self.note(tid, event);
                    break;
                }
            }
        }
        mask.map(|mask| ptrace::block_signals(tid, mask));
    }
}
