//! Who holds OpenMP's locks and critical sections, which the run-time libraries do not note.

use super::LEDGER;
use super::threads::Call;
use crate::calls::{CRITICAL, LOCK};

/// Stands for the critical section without a name.
const UNNAMED: usize = 1;

#[inline(always)]
unsafe fn take(call: &Call, lock: usize) {
    let thread = &mut *call.thread;
    // With no room, its holder is just not known.
    if let Some(entry) = thread.held.get_mut(thread.held_count as usize) {
        *entry = lock as u64;
    }
    thread.held_count = thread.held_count.saturating_add(1);
}

#[inline(always)]
unsafe fn release(call: &Call, lock: usize) {
    let thread = &mut *call.thread;
    match thread.held.get_mut(..thread.held_count as usize) {
        Some([others @ .., last]) if *last == lock as u64 || others.contains(&(lock as u64)) => {
            if let Some(own) = others.iter_mut().find(|own| **own == lock as u64) {
                *own = *last;
            }
            thread.held_count -= 1;
        }
        _ => LEDGER.head.passes_locks = 1,
    }
}

/// One of LLVM's functions may call another, so each may be an inner name.
macro_rules! takers {
    ($($name:literal $arguments:tt => $kind:ident, $lock:expr;)*) => {$(
        export!($name, [$name], $kind, true, true, $arguments, |call, next| {
            let result = waiting!(call, [], @of ($lock, 1), next!());
            take(&call, $lock);
            result
        });
    )*};
}

macro_rules! testers {
    ($($name:literal)*) => {$(
        export!($name, [$name], LOCK, true, true, (lock), |call, next| {
            let is_taken = briefly!(call, next!());
            if is_taken != 0 {
                take(&call, lock);
            }
            is_taken
        });
    )*};
}

macro_rules! releasers {
    ($($name:literal $arguments:tt => $kind:ident, $lock:expr;)*) => {$(
        export!($name, [$name], $kind, true, true, $arguments, |call, next| {
            release(&call, $lock);
            briefly!(call, next!())
        });
    )*};
}

takers! {
    "omp_set_lock" (lock) => LOCK, lock;
    "omp_set_lock_" (lock) => LOCK, lock;
    "omp_set_nest_lock" (lock) => LOCK, lock;
    "omp_set_nest_lock_" (lock) => LOCK, lock;
    "GOMP_critical_start" () => CRITICAL, UNNAMED;
    "GOMP_critical_name_start" (name) => CRITICAL, name;
    "__kmpc_critical" (place thread name) => CRITICAL, name;
    "__kmpc_critical_with_hint" (place thread name hint) => CRITICAL, name;
}

testers!("omp_test_lock" "omp_test_lock_" "omp_test_nest_lock" "omp_test_nest_lock_");

releasers! {
    "omp_unset_lock" (lock) => LOCK, lock;
    "omp_unset_lock_" (lock) => LOCK, lock;
    "omp_unset_nest_lock" (lock) => LOCK, lock;
    "omp_unset_nest_lock_" (lock) => LOCK, lock;
    "GOMP_critical_end" () => CRITICAL, UNNAMED;
    "GOMP_critical_name_end" (name) => CRITICAL, name;
    "__kmpc_end_critical" (place thread name) => CRITICAL, name;
}
