//! Has floating-point exceptions trap, without the program's knowledge.

use super::Tracee;
use crate::engine::native::cpu::{self, MASK_SHIFT};
use crate::sys::ptrace;

/// Sets of exceptions, by their flags.
#[derive(Default)]
pub struct Floats {
    unmasked: u32,
    /// A thread may get these back from a context that was saved meanwhile.
    ever_unmasked: u32,
    /// A thread whose next SIGFPE is the program's own.
    genuine: Option<i32>,
}

impl Floats {
    /// For a thread or child that is let go.
    pub(super) fn mask(&self, tid: i32) {
        if self.ever_unmasked != 0 {
            cpu::float_control(tid, |control| control | self.ever_unmasked << MASK_SHIFT);
        }
    }
}

impl Tracee {
    /// For all threads; new ones inherit it. Those that the program itself has trap are left to it. False if the processor cannot.
    pub fn trap_floats(&mut self, wanted: u32) -> bool {
        if wanted == self.floats.unmasked {
            return true;
        }
        self.halt();
        let Some(control) = self.threads.first().and_then(|thread| cpu::float_control(thread.tid, |control| control))
        else {
            return wanted == 0;
        };
        let floats = &mut self.floats;
        floats.unmasked = wanted & (control >> MASK_SHIFT | floats.ever_unmasked);
        floats.ever_unmasked |= floats.unmasked;
        let change = |control| (control | floats.ever_unmasked << MASK_SHIFT) & !(floats.unmasked << MASK_SHIFT);
        self.threads.iter().for_each(|thread| _ = cpu::float_control(thread.tid, change));
        true
    }

    /// Whether the SIGFPE that the thread stands at may be of dbg's making.
    pub fn is_float_trap(&self, tid: i32) -> bool {
        /// Lower ones are those of integers and of `kill`.
        const FIRST_CODE: i32 = 3;
        let is_pending = |control: u32| control & !(control >> MASK_SHIFT) & self.floats.ever_unmasked != 0;
        self.floats.ever_unmasked != 0
            && self.floats.genuine != Some(tid)
            && ptrace::signal_info(tid).is_ok_and(|info| info.code >= FIRST_CODE)
            && cpu::float_control(tid, |control| control).is_some_and(is_pending)
    }

    /// Runs the instruction as it would have run, and returns the exceptions that it raises.
    pub fn pass_float_trap(&mut self, tid: i32) -> u32 {
        let (ours, unmasked, pc) = (self.floats.ever_unmasked, self.floats.unmasked, self.pc(tid));
        let before = cpu::float_control(tid, |control| control & !ours | ours << MASK_SHIFT).unwrap_or(0);
        self.advance(tid);
        self.floats.genuine = (self.pc(tid) == pc).then_some(tid);
        let after = cpu::float_control(tid, |control| (control | before & ours) & !(unmasked << MASK_SHIFT));
        after.unwrap_or(0) & unmasked
    }
}
