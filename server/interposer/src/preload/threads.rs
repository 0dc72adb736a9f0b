//! Each thread's entry, and the call that it is in.

use core::mem::MaybeUninit;
use core::sync::atomic::{Ordering, compiler_fence};

use super::{LEDGER, system};
use crate::ledger::{Operation, THREADS, Thread, Wait};

pub struct Call {
    pub thread: *mut Thread,
    pub number: u16,
}

/// Each new thread looks at so many entries for one whose thread has ended.
const PROBES: u32 = 4;

#[cold]
#[inline(never)]
unsafe extern "C" fn enrol() -> *mut Thread {
    static mut TURN: u32 = 0;
    static mut SPARE: Thread = unsafe { core::mem::zeroed() };
    let thread = system::alone(|| {
        let used = LEDGER.head.threads;
        let mut turns = (0..if used as usize == THREADS { used } else { used.min(PROBES) }).map(|_| {
            TURN = (TURN + 1) % used;
            TURN
        });
        let has_ended = |&index: &u32| LEDGER.threads.get(index as usize).is_some_and(|own| system::has_ended(own.tid));
        let index = turns.find(has_ended).unwrap_or(used);
        // A thread without an entry is never taken to wait.
        let Some(thread) = LEDGER.threads.get_mut(index as usize) else { return &raw mut SPARE };
        *thread = Thread { tid: system::thread_id(), ..core::mem::zeroed() };
        LEDGER.head.threads = used.max(index + 1);
        thread
    });
    system::thread_word(Some(thread as usize)) as *mut Thread
}

/// The thread's entry, made on first need.
#[inline(always)]
pub unsafe fn own() -> *mut Thread {
    match system::thread_word(None) {
        0 => enrol(),
        address => address as *mut Thread,
    }
}

/// Lets a call through its gate, and then goes back to any that it is made in, by a callback or a tool.
#[inline(always)]
pub unsafe fn with_current(thread: *mut Thread, gate: u64, work: impl FnOnce() -> i32) -> i32 {
    let (current, call) = ((*thread).current, (*thread).call);
    (&raw mut (*thread).current).write_volatile(gate);
    let result = work();
    (&raw mut (*thread).call).write_volatile(call);
    (&raw mut (*thread).current).write_volatile(current);
    result
}

impl Call {
    #[inline(always)]
    pub unsafe fn through(gate: u64, number: u16) -> Option<Self> {
        let thread = system::thread_word(None) as *mut Thread;
        (!thread.is_null() && (*thread).current == gate).then_some(Self { thread, number })
    }

    #[inline(always)]
    unsafe fn enter(&self, current: u64) {
        (*self.thread).call = self.number;
        compiler_fence(Ordering::Release);
        (&raw mut (*self.thread).current).write_volatile(current);
    }

    #[inline(always)]
    pub unsafe fn enter_briefly(&self) {
        self.enter(1);
    }

    /// `objects` are an address and a count.
    #[inline(always)]
    pub unsafe fn enter_wait(
        &self,
        wait: &mut MaybeUninit<Wait>,
        operations: &[Operation],
        objects: Option<(usize, usize)>,
    ) {
        let wait = wait.as_mut_ptr();
        ((*wait).pc, (*wait).frame_pointer) = system::here();
        objects.inspect(|&(address, count)| ((*wait).object, (*wait).count) = (address as u64, count as u64));
        for (index, operation) in operations.iter().enumerate() {
            (*wait).operations[index] = *operation;
        }
        (*self.thread).sequence += 1;
        self.enter(wait as u64);
    }

    #[inline(always)]
    pub unsafe fn leave(&self) {
        (&raw mut (*self.thread).current).write_volatile(0);
        compiler_fence(Ordering::SeqCst);
    }
}
