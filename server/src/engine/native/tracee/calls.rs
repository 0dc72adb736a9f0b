//! Functions that gdb calls in a stopped thread.

use super::{Happening, Tracee};
use crate::engine::native::cpu::Registers;

/// What to restore after one.
#[derive(Clone)]
pub struct Call {
    pub tid: i32,
    pub registers: Registers,
    vectors: Vec<u64>,
    signal: i32,
    seen: Option<u64>,
    pub return_address: u64,
}

impl Tracee {
    pub fn before_call(&self, tid: i32) -> Option<Call> {
        let (thread, registers) = (self.thread(tid)?, self.registers(tid)?);
        Some(Call {
            tid,
            registers,
            vectors: self.vectors(tid),
            signal: thread.signal,
            seen: thread.seen,
            return_address: 0,
        })
    }

    pub fn undo(&mut self, call: &Call) {
        self.set_registers(call.tid, call.registers);
        self.set_vectors(call.tid, &call.vectors);
        self.change(call.tid, |thread| (thread.signal, thread.seen) = (call.signal, call.seen));
    }

    /// Other threads run too, since one may hold a lock, but not those that have something to report.
    pub fn begin_call(&mut self, tid: i32) {
        while let Some((own, happening)) = self.take_backlog() {
            self.put_aside(own, happening);
        }
        self.change(tid, |thread| (thread.signal, thread.seen, thread.is_held) = (0, None, false));
    }

    /// Until the call's end, for which its thread waits.
    pub fn put_aside(&mut self, tid: i32, happening: Happening) {
        self.change(tid, |thread| thread.is_held = true);
        self.aside.push((tid, happening));
    }

    pub fn end_call(&mut self) {
        self.backlog.extend(self.aside.drain(..));
        self.threads.iter_mut().for_each(|thread| thread.is_held = false);
        self.halt();
    }
}
