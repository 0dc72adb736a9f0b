//! Point-to-point calls. Counting messages on both sides tells whether any is under way.

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU16, Ordering};

use super::abi::{ABI, Status};
use super::threads::Call;
use super::{LEDGER, communicators, requests};
use crate::ledger::flag::{BUFFERED, INACTIVE, NEEDS_RECEIVE, PERSISTENT};
use crate::ledger::{ANY, Operation, Tally, bin, role};

/// Of elements. MPIs send far less than this ahead of its receive.
const LARGE: u32 = 1 << 18;

#[inline(always)]
unsafe fn operation(call: &Call, mut role: u8, flags: u8, peer: usize, tag: usize, handle: usize) -> Operation {
    let (slot, communicator) = communicators::find(handle);
    let peer = communicator.peers.rank(peer as u32).unwrap_or_else(|| {
        if slot == 0 {
            role = role::UNKNOWN;
        } else if role == role::SEND || peer as i32 != ABI.any_source {
            role = role::DONE;
        }
        ANY
    });
    Operation { communicator: communicator.label.id, peer, tag: tag as u32, call: call.number, role, flags, slot }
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
    if send.role == role::SEND {
        increment(&raw mut (*tally(send.peer)).sent[bin(send.communicator, send.tag)]);
    }
}

/// After the call has been left, so that no wait is seen with its own message counted.
#[inline(always)]
pub unsafe fn count_received(receive: &Operation, status: usize) {
    if receive.role != role::RECEIVE {
        return;
    }
    let (mut peer, mut tag) = (receive.peer, receive.tag);
    if is_wild(receive) {
        let communicator = LEDGER.communicators.get_unchecked(receive.slot as usize);
        if communicator.handle == 0 || communicator.label.id != receive.communicator {
            return;
        }
        let [source, own] = *((status + ABI.source_offset) as *const [u32; 2]);
        let Some(source) = communicator.peers.rank(source) else { return };
        (peer, tag) = (source, own);
    }
    increment(&raw mut (*tally(peer)).received[bin(receive.communicator, tag)]);
}

#[inline(always)]
fn is_wild(receive: &Operation) -> bool {
    ((receive.peer | receive.tag) as i32) < 0
}

#[inline(always)]
unsafe fn send(call: &Call, flags: u8, count: usize, peer: usize, tag: usize, handle: usize) -> Operation {
    let flags = flags | if count as u32 >= LARGE { NEEDS_RECEIVE } else { 0 };
    let send = operation(call, role::SEND, flags, peer, tag, handle);
    if flags & PERSISTENT == 0 {
        count_sent(&send);
    }
    send
}

/// Runs `$work` with a status, since only that tells what a wildcard has matched.
macro_rules! receiving {
    ($receive:ident, $status:ident, $work:expr, $is_received:expr) => {{
        let mut own = MaybeUninit::<Status>::uninit();
        if $status == ABI.no_status {
            $status = own.as_mut_ptr() as usize;
        }
        let result = $work;
        if result == 0 && $is_received {
            count_received(&$receive, $status);
        }
        result
    }};
}

macro_rules! sends {
    ($($blocking:literal $immediate:literal $persistent:literal $flags:expr;)*) => {$(
        wrap!($blocking (data count kind peer tag comm) large (count) |call, next| {
            waiting!(call, [send(&call, $flags, count, peer, tag, comm)], next!())
        });
        wrap!($immediate (data count kind peer tag comm request) large (count) |call, next| {
            let send = send(&call, $flags, count, peer, tag, comm);
            requests::add(briefly!(call, next!()), request, &send)
        });
        wrap!($persistent (data count kind peer tag comm request) large (count) |call, next| {
            let send = send(&call, $flags | PERSISTENT | INACTIVE, count, peer, tag, comm);
            requests::add(briefly!(call, next!()), request, &send)
        });
    )*};
}

sends! {
    "Send" "Isend" "Send_init" 0;
    "Rsend" "Irsend" "Rsend_init" 0;
    "Ssend" "Issend" "Ssend_init" NEEDS_RECEIVE;
    "Bsend" "Ibsend" "Bsend_init" BUFFERED;
}

wrap!("Recv" (data count kind peer tag comm status) large (count) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, peer, tag, comm);
    receiving!(receive, status, waiting!(call, [receive], next!()), true)
});
wrap!("Irecv" (data count kind peer tag comm request) large (count) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, peer, tag, comm);
    requests::add(briefly!(call, next!()), request, &receive)
});
wrap!("Recv_init" (data count kind peer tag comm request) large (count) |call, next| {
    let receive = operation(&call, role::RECEIVE, PERSISTENT | INACTIVE, peer, tag, comm);
    requests::add(briefly!(call, next!()), request, &receive)
});
wrap!("Sendrecv" (data count kind target tag room space room_kind source wanted comm status) large (count space) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, source, wanted, comm);
    receiving!(receive, status, waiting!(call, [send(&call, 0, count, target, tag, comm), receive], next!()), true)
});
wrap!("Sendrecv_replace" (data count kind target tag source wanted comm status) large (count) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, source, wanted, comm);
    receiving!(receive, status, waiting!(call, [send(&call, 0, count, target, tag, comm), receive], next!()), true)
});
wrap!("Probe" (peer tag comm status) |call, next| waiting!(call, [operation(&call, role::PROBE, 0, peer, tag, comm)], next!()));
// These take the message out of matching, as a receive does.
wrap!("Mprobe" (peer tag comm message status) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, peer, tag, comm);
    receiving!(receive, status, waiting!(call, [receive], next!()), true)
});
wrap!("Improbe" (peer tag comm found message status) |call, next| {
    let receive = operation(&call, role::RECEIVE, 0, peer, tag, comm);
    receiving!(receive, status, briefly!(call, next!()), *(found as *const i32) != 0)
});
