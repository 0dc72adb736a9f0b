//! Looks at a process that is to run on: where it can, without stopping any thread.

use std::io;
use std::time::{Duration, Instant};

use super::{Frame, GENERAL_SET, Memory, Tracee};
use crate::engine::native::cpu;
use crate::sys::ptrace::{self, ANY, Event};

/// A thread that has not stopped by then has gone to sleep in the kernel.
const HALT_PATIENCE: Duration = Duration::from_millis(1500);
const LONGEST_NAP: Duration = Duration::from_millis(2);

impl Tracee {
    /// For a process that is not this thread's tracee.
    pub fn peek(pid: i32) -> io::Result<Self> {
        let mut tracee = Self::new(pid, Memory::of(pid)?);
        tracee.is_brief = true;
        Ok(tracee)
    }

    /// That of a thread which sleeps, or is in a call, where only these registers are known.
    pub fn frame_with(&self, tid: i32, pc: u64, sp: Option<u64>, frame_pointer: Option<u64>) -> Frame {
        let mut registers = [None; _];
        (registers[usize::from(cpu::DWARF_SP)], registers[usize::from(cpu::DWARF_FP)]) = (sp, frame_pointer);
        self.frame_at(tid, pc, pc, registers)
    }

    /// If the thread is stopped under this tracer.
    pub fn top_at_rest(&self, tid: i32) -> Option<Frame> {
        self.thread(tid).filter(|thread| !thread.is_running).and_then(|_| self.top(tid))
    }

    /// Stops these threads, as far as that is allowed and they answer. `let_run` must follow.
    pub fn halt_briefly(&mut self, tids: &[i32]) -> Vec<Frame> {
        let is_own = !self.threads.is_empty();
        let asked = tids
            .iter()
            .copied()
            .filter(|&tid| (is_own || ptrace::borrow(tid).is_ok()) && ptrace::interrupt(tid).is_ok());
        let (mut awaited, mut tops) = (asked.collect::<Vec<_>>(), Vec::new());
        let (start, mut nap) = (Instant::now(), Duration::from_micros(20));
        while !awaited.is_empty() && self.end.is_none() && start.elapsed() < HALT_PATIENCE {
            let Ok(news) = ptrace::try_wait(ANY, false) else { break };
            let Some((tid, event)) = news else {
                std::thread::sleep(nap);
                nap = LONGEST_NAP.min(nap * 2);
                continue;
            };
            let top = if is_own {
                self.note(tid, event);
                self.top_at_rest(tid)
            } else {
                self.top_of_borrowed(tid, event)
            };
            tops.extend(top.filter(|_| awaited.contains(&tid)));
            awaited.retain(|&own| own != tid);
        }
        tops
    }

    fn top_of_borrowed(&mut self, tid: i32, event: Event) -> Option<Frame> {
        self.borrowed.push((tid, if let Event::Signal(signal) = event { signal } else { 0 }));
        let mut registers = [0; _];
        ptrace::read_registers(tid, GENERAL_SET, &mut registers).ok()?;
        if cpu::hide_interruption(&mut registers) {
            let _ = ptrace::write_registers(tid, GENERAL_SET, &registers);
        }
        Some(Frame { is_innermost: true, ..self.frame_of(tid, &registers) })
    }

    /// A tracer's own threads go on with its next `run`. One that never stopped is let go when this thread ends.
    pub fn let_run(&mut self) {
        self.borrowed.drain(..).for_each(|(tid, signal)| drop(ptrace::detach(tid, signal)));
    }
}
