//! Each thread's entry, and the call that it is in.

use core::mem::MaybeUninit;
use core::sync::atomic::{Ordering, compiler_fence};

use super::{LEDGER, system};
use crate::ledger::{CALL_SHIFT, Operation, THREADS, Thread, Wait};

pub struct Call {
    pub thread: *mut Thread,
    pub number: u16,
    /// The call that this one is made in, by a callback or a tool.
    outer: u64,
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
    *system::thread_word() = thread as usize;
    thread
}

impl Call {
    #[inline(always)]
    pub unsafe fn new(number: u16) -> Self {
        let thread = match *system::thread_word() {
            0 => enrol(),
            address => address as *mut Thread,
        };
        Self { thread, number, outer: (*thread).current }
    }

    /// `None` where nothing is recorded: without MPI, and when another tool passes on a call that is recorded already.
    #[inline(always)]
    pub unsafe fn of_mpi(number: u16, is_inner_name: bool) -> Option<Self> {
        if LEDGER.head.handle_mask == 0 {
            return None;
        }
        Some(Self::new(number)).filter(|call| !is_inner_name || !call.is_repeated())
    }

    #[inline(always)]
    pub fn is_repeated(&self) -> bool {
        self.outer >> CALL_SHIFT == u64::from(self.number)
    }

    #[inline(always)]
    pub unsafe fn enter(&self, wait: usize) {
        compiler_fence(Ordering::Release);
        (&raw mut (*self.thread).current).write_volatile(u64::from(self.number) << CALL_SHIFT | wait as u64);
    }

    #[inline(always)]
    pub unsafe fn enter_wait(
        &self,
        wait: &mut MaybeUninit<Wait>,
        operations: &[Operation],
        object: usize,
        count: usize,
    ) {
        let wait = wait.as_mut_ptr();
        ((*wait).pc, (*wait).frame_pointer) = system::here();
        ((*wait).object, (*wait).count) = (object as u64, count as u64);
        for (index, operation) in operations.iter().enumerate() {
            (*wait).operations[index] = *operation;
        }
        (*self.thread).sequence += 1;
        self.enter(wait as usize);
    }

    #[inline(always)]
    pub unsafe fn leave(&self) {
        (&raw mut (*self.thread).current).write_volatile(self.outer);
        compiler_fence(Ordering::SeqCst);
    }
}
