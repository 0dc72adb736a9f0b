//! Point-to-point calls. Counting messages on both sides tells whether any is under way.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU16, Ordering};

use super::abi::{ABI, Status};
use super::threads::Call;
use super::{
    LEDGER,
    communicators::{self, find},
    requests,
};
use crate::ledger::flag::{BUFFERED, INACTIVE, PERSISTENT, SYNCHRONOUS};
use crate::ledger::{Communicator, OUTSIDE, Operation, Tally, bin, role};

#[inline(always)]
unsafe fn operation(call: &Call, role: u8, flags: u8, peer: usize, tag: usize, on: &Communicator) -> Operation {
    let peer = on.peers.rank(peer as u32).unwrap_or_else(|| {
        core::hint::cold_path();
        peer as u32 | OUTSIDE
    });
    Operation { communicator: on.label.id, peer, tag: tag as u32, call: call.number, role, flags, detail: on.slot }
}

#[inline(always)]
unsafe fn tally(peer: u32) -> *mut Tally {
    (LEDGER.head.tallies as *mut Tally).add(peer as usize)
}

#[inline(always)]
unsafe fn increment(count: *mut u16) {
    AtomicU16::from_ptr(count).fetch_add(1, Ordering::Relaxed);
}

/// Before the call, so that no message is under way uncounted.
#[inline(always)]
pub unsafe fn count_sent(send: &Operation) {
    if send.role == role::SEND && send.peer & OUTSIDE == 0 {
        increment(&raw mut (*tally(send.peer)).sent[bin(send.communicator, send.tag)]);
    }
}

/// After the call has been left, so that no wait is seen with its own message counted.
#[inline(always)]
pub unsafe fn count_received(receive: &Operation, status: usize) {
    if !needs_status(receive) {
        increment(&raw mut (*tally(receive.peer)).received[bin(receive.communicator, receive.tag)]);
    } else if let Some(on) =
        communicators::of(receive).filter(|_| receive.peer & OUTSIDE == 0 || receive.peer as i32 == ABI.any_source)
    {
        let [source, tag] = *((status + ABI.source_offset) as *const [u32; 2]);
        on.peers
            .rank(source)
            .inspect(|&peer| increment(&raw mut (*tally(peer)).received[bin(receive.communicator, tag)]));
    }
}

/// Only that tells what a wildcard has matched.
#[inline(always)]
pub fn needs_status(receive: &Operation) -> bool {
    (receive.peer | receive.tag) & OUTSIDE != 0
}

#[inline(always)]
unsafe fn send(call: &Call, flags: u8, count: usize, peer: usize, tag: usize, on: &Communicator) -> Operation {
    let send = Operation { detail: count as u32, ..operation(call, role::SEND, flags, peer, tag, on) };
    if flags & PERSISTENT == 0 {
        count_sent(&send);
    }
    send
}

/// Runs `$work`, and counts what it has received. Each case has its own code, so that the usual one is short.
macro_rules! receiving {
    ($receive:ident, $status:ident, $work:expr, $is_received:expr) => {
        if needs_status(&$receive) {
            let mut own = MaybeUninit::<Status>::uninit();
            if $status == ABI.no_status {
                $status = own.as_mut_ptr() as usize;
            }
            let result = $work;
            if result == 0 && $is_received {
                count_received(&$receive, $status);
            }
            result
        } else {
            let count = &raw mut (*tally($receive.peer)).received[bin($receive.communicator, $receive.tag)];
            let result = $work;
            if result == 0 && $is_received {
                increment(count);
            }
            result
        }
    };
}

macro_rules! sends {
    ($($blocking:literal $immediate:literal $persistent:literal $flags:expr;)*) => {$(
        wrap!($blocking (data count kind peer tag comm) large (count) |call, next| {
            waiting!(call, [send(&call, $flags, count, peer, tag, find(comm))], next!())
        });
        wrap!($immediate (data count kind peer tag comm request) large (count) |call, next| {
            let send = send(&call, $flags, count, peer, tag, find(comm));
            requests::add(briefly!(call, next!()), request, &send)
        });
        wrap!($persistent (data count kind peer tag comm request) large (count) |call, next| {
            let send = send(&call, $flags | PERSISTENT | INACTIVE, count, peer, tag, find(comm));
            requests::add(briefly!(call, next!()), request, &send)
        });
    )*};
}

sends! {
    "Send" "Isend" "Send_init" 0;
    "Rsend" "Irsend" "Rsend_init" 0;
    "Ssend" "Issend" "Ssend_init" SYNCHRONOUS;
    "Bsend" "Ibsend" "Bsend_init" BUFFERED;
}

wrap! { "Recv" (data count kind peer tag comm status) large (count) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, peer, tag, find(comm));
    receiving!(receive, status, waiting!(call, [receive], next!()), true)
}}
wrap! { "Irecv" (data count kind peer tag comm request) large (count) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, peer, tag, find(comm));
    requests::add(briefly!(call, next!()), request, &receive)
}}
wrap! { "Recv_init" (data count kind peer tag comm request) large (count) |call, next| {
    let receive = operation(&call, role::RECEIVE, PERSISTENT | INACTIVE, peer, tag, find(comm));
    requests::add(briefly!(call, next!()), request, &receive)
}}
wrap! { "Sendrecv" (data count kind target tag room space room_kind source wanted comm status) large (count space) |call, next| {
    let on = find(comm);
    let receive = operation(&call, role::RECEIVE, 0, source, wanted, on);
    receiving!(receive, status, waiting!(call, [send(&call, 0, count, target, tag, on), receive], next!()), true)
}}
wrap! { "Sendrecv_replace" (data count kind target tag source wanted comm status) large (count) |call, next| {
    let on = find(comm);
    let receive = operation(&call, role::RECEIVE, 0, source, wanted, on);
    receiving!(receive, status, waiting!(call, [send(&call, 0, count, target, tag, on), receive], next!()), true)
}}
wrap! { "Isendrecv" (data count kind target tag room space room_kind source wanted comm request) arrays () |call, next| {
    send(&call, 0, count, target, tag, find(comm));
    requests::add(briefly!(call, next!()), request, &operation(&call, role::RECEIVE, 0, source, wanted, find(comm)))
}}
wrap! { "Isendrecv_replace" (data count kind target tag source wanted comm request) arrays () |call, next| {
    send(&call, 0, count, target, tag, find(comm));
    requests::add(briefly!(call, next!()), request, &operation(&call, role::RECEIVE, 0, source, wanted, find(comm)))
}}
wrap! { "Probe" (peer tag comm status) |call, next| waiting!(call, [operation(&call, role::PROBE, 0, peer, tag, find(comm))], next!()) }
// These take the message out of matching, as a receive does.
wrap! { "Mprobe" (peer tag comm message status) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, peer, tag, find(comm));
    receiving!(receive, status, waiting!(call, [receive], next!()), true)
}}
wrap! { "Improbe" (peer tag comm found message status) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, peer, tag, find(comm));
    receiving!(receive, status, briefly!(call, next!()), *(found as *const i32) != 0)
}}
