//! The table of pending requests, and the calls that start and complete them.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use super::abi::{ABI, Status, handle_at};
use super::messages::{count_received, count_sent, needs_status};
use super::{LEDGER, system};
use crate::ledger::flag::{CANCELLED, INACTIVE, PERSISTENT};
use crate::ledger::{Operation, REQUEST_SETS, Request, SUPERSEDED, role, spread};

/// Once a request has had a wildcard. Filling in statuses costs MPI some time.
static NEEDS_STATUSES: AtomicBool = AtomicBool::new(false);
/// How many entries are marked so.
static SUPERSEDED_COUNT: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
unsafe fn key(request: *mut Request) -> &'static AtomicU64 {
    AtomicU64::from_ptr(&raw mut (*request).handle)
}

/// Among the entries that a handle may have, the one with this key.
#[inline(always)]
unsafe fn entry(handle: u64, wanted: u64) -> Option<*mut Request> {
    let set = LEDGER.requests[spread(handle, REQUEST_SETS)].as_mut_ptr();
    (0..4).map(|way| set.add(way)).find(|&request| key(request).load(Ordering::Acquire) == wanted)
}

/// The request at this address. A bad address is for MPI to refuse.
#[inline(always)]
unsafe fn known(address: usize) -> Option<*mut Request> {
    let handle =
        Some(address).filter(|&address| address != 0).map(|address| handle_at(address)).filter(|&own| own != 0)?;
    entry(handle, handle)
}

#[inline(always)]
pub unsafe fn add(result: i32, address: usize, operation: &Operation) -> i32 {
    if result == 0 {
        if operation.role == role::RECEIVE && needs_status(operation) {
            NEEDS_STATUSES.store(true, Ordering::Relaxed);
        }
        let handle = handle_at(address);
        let first = LEDGER.requests[spread(handle, REQUEST_SETS)].as_mut_ptr();
        if entry(handle, handle).is_none() && claim(first, handle) {
            (*first).operation = *operation;
        } else {
            add_among_others(handle, operation);
        }
    }
    result
}

#[inline(always)]
unsafe fn claim(request: *mut Request, handle: u64) -> bool {
    key(request).compare_exchange(0, handle, Ordering::Acquire, Ordering::Relaxed).is_ok()
}

#[inline(never)]
unsafe extern "C" fn add_among_others(handle: u64, operation: &Operation) {
    let is_light =
        |operation: &Operation| matches!(operation.role, role::SEND | role::DONE) && operation.flags & PERSISTENT == 0;
    if let Some(old) = entry(handle, handle) {
        // Requests that are complete at once share one handle.
        if is_light(&(*old).operation) && is_light(operation) {
            (*old).operation.role = role::DONE;
            return;
        }
        let is_marked =
            key(old).compare_exchange(handle, handle | SUPERSEDED, Ordering::AcqRel, Ordering::Relaxed).is_ok();
        SUPERSEDED_COUNT.fetch_add(is_marked.into(), Ordering::AcqRel);
    }
    while let Some(free) = entry(handle, 0) {
        if claim(free, handle) {
            (*free).operation = *operation;
            return;
        }
    }
    LEDGER.head.hides_receives |= u32::from(operation.role == role::RECEIVE);
    LEDGER.head.is_incomplete |= u32::from(operation.flags & PERSISTENT != 0);
}

#[inline(always)]
unsafe fn remove(request: *mut Request) {
    if key(request).swap(0, Ordering::AcqRel) & SUPERSEDED != 0 {
        SUPERSEDED_COUNT.fetch_sub(1, Ordering::AcqRel);
    }
}

#[inline(always)]
unsafe fn complete(handle: u64, status: usize) {
    let superseded =
        (SUPERSEDED_COUNT.load(Ordering::Acquire) != 0).then(|| entry(handle, handle | SUPERSEDED)).flatten();
    let Some(request) = superseded.or_else(|| entry(handle, handle)) else { return };
    let flags = (*request).operation.flags;
    if flags & (CANCELLED | INACTIVE) == 0 && (*request).operation.role == role::RECEIVE {
        count_received(&(*request).operation, status);
    }
    if flags & PERSISTENT == 0 {
        remove(request);
    } else {
        (*request).operation.flags = flags & !CANCELLED | INACTIVE;
    }
}

/// So many requests need no memory from the heap.
const FEW: usize = 32;

/// A copy of some handles, which MPI overwrites, and room for their statuses.
struct Copies {
    handles: usize,
    count: usize,
}

type Room = MaybeUninit<[(u64, Status); FEW]>;

impl Copies {
    /// Gives `statuses` a place, if the caller has none.
    #[inline(always)]
    unsafe fn of(room: &mut Room, count: usize, requests: usize, statuses: &mut usize) -> Self {
        let wanted = if requests == 0 { 0 } else { (count as i32).max(0) as usize };
        let handles =
            if wanted <= FEW { room.as_mut_ptr() as usize } else { system::calloc(wanted, size_of::<(u64, Status)>()) };
        let count = if handles == 0 { 0 } else { wanted };
        LEDGER.head.is_incomplete |= u32::from(count != wanted);
        for index in 0..count {
            *(handles as *mut u64).add(index) = handle_at(requests + index * ABI.handle_size);
        }
        if NEEDS_STATUSES.load(Ordering::Relaxed) && *statuses == ABI.no_status && count > 0 {
            *statuses = handles + count * size_of::<u64>();
        }
        Self { handles, count }
    }

    #[inline(always)]
    unsafe fn complete(&self, index: i32, status: usize) {
        if (index as usize) < self.count {
            complete(*(self.handles as *const u64).add(index as usize), status);
        }
    }

    #[inline(always)]
    unsafe fn complete_all(&self, statuses: usize) {
        (0..self.count).for_each(|index| self.complete(index as i32, statuses + index * ABI.status_size));
    }

    #[inline(always)]
    unsafe fn complete_some(&self, count: usize, indices: usize, statuses: usize) {
        for turn in 0..number_at(count).max(0) as usize {
            self.complete(number_at(indices + turn * size_of::<i32>()), statuses + turn * ABI.status_size);
        }
    }
}

#[inline(always)]
unsafe fn number_at(address: usize) -> i32 {
    *(address as *const i32)
}

/// Runs a call that may complete requests, and then `$note` if it has succeeded.
macro_rules! completing {
    ($how:ident $call:ident, $next:ident, $count:expr, $requests:ident, $statuses:ident, |$copies:ident| $note:expr) => {{
        let mut room = Room::uninit();
        let $copies = Copies::of(&mut room, $count, $requests, &mut $statuses);
        let result = completing!(@$how $call, $copies, $next);
        if result == 0 {
            $note;
        } else {
            // It is not known which have been freed.
            LEDGER.head.is_incomplete = 1;
        }
        if $copies.count > FEW {
            system::free($copies.handles);
        }
        result
    }};
    (@waits $call:ident, $copies:ident, $next:ident) => { waiting!($call, [], @of ($copies.handles, $copies.count), $next!()) };
    (@tests $call:ident, $copies:ident, $next:ident) => { briefly!($call, $next!()) };
}

wrap! { "Wait" (request status) |call, next| completing!(waits call, next, 1, request, status, |copies| copies.complete(0, status)) }
wrap! { "Waitall" (count requests statuses) |call, next| {
    completing!(waits call, next, count, requests, statuses, |copies| copies.complete_all(statuses))
}}
wrap! { "Waitany" (count requests index status) |call, next| {
    completing!(waits call, next, count, requests, status, |copies| copies.complete(number_at(index), status))
}}
wrap! { "Waitsome" (count requests done indices statuses) |call, next| {
    completing!(waits call, next, count, requests, statuses, |copies| copies.complete_some(done, indices, statuses))
}}
wrap! { "Test" (request is_done status) |call, next| {
    completing!(tests call, next, 1, request, status, |copies| if number_at(is_done) != 0 { copies.complete(0, status) })
}}
wrap! { "Testall" (count requests is_done statuses) |call, next| {
    completing!(tests call, next, count, requests, statuses, |copies| if number_at(is_done) != 0 { copies.complete_all(statuses) })
}}
wrap! { "Testany" (count requests index is_done status) |call, next| {
    completing!(tests call, next, count, requests, status, |copies| if number_at(is_done) != 0 { copies.complete(number_at(index), status) })
}}
wrap! { "Testsome" (count requests done indices statuses) |call, next| {
    completing!(tests call, next, count, requests, statuses, |copies| copies.complete_some(done, indices, statuses))
}}

#[inline(always)]
unsafe fn start(address: usize) {
    if let Some(request) = known(address) {
        count_sent(&(*request).operation);
        (*request).operation.flags &= !INACTIVE;
    }
}

wrap! { "Start" (request) |call, next| {
    start(request);
    briefly!(call, next!())
}}
wrap! { "Startall" (count requests) |call, next| {
    (0..if requests == 0 { 0 } else { count as i32 }).for_each(|index| start(requests + index as usize * ABI.handle_size));
    briefly!(call, next!())
}}
wrap! { "Cancel" (request) |call, next| {
    known(request).inspect(|&own| (*own).operation.flags |= CANCELLED);
    briefly!(call, next!())
}}
wrap! { "Request_free" (request) |call, next| {
    if let Some(own) = known(request) {
        let Operation { role, flags, .. } = (*own).operation;
        LEDGER.head.hides_receives |= u32::from(role == role::RECEIVE && flags & (INACTIVE | CANCELLED) == 0);
        remove(own);
    }
    briefly!(call, next!())
}}
