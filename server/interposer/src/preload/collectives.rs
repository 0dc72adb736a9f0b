//! Collective calls. Members make them in the same order, so a call is known by its turn.

use super::threads::Call;
use super::{communicators, requests};
use crate::ledger::{ANY, Operation, RECENT, role};

pub const NO_ROOT: usize = ANY as usize;

#[inline(never)]
pub unsafe extern "C" fn begin(call: &Call, handle: usize, root: usize) -> Operation {
    let communicator = communicators::find(handle);
    // The two sides of an intercommunicator name the root differently.
    let peer = communicator.peers.rank(root as u32).filter(|_| communicator.local.size == 0).unwrap_or(ANY);
    let turn = communicator.begun;
    communicator.recent[turn as usize % RECENT] = [call.number.into(), peer];
    (&raw mut communicator.begun).write_volatile(turn.wrapping_add(1));
    Operation {
        communicator: communicator.label.id,
        peer,
        tag: turn,
        call: call.number,
        role: role::COLLECTIVE,
        flags: 0,
        detail: communicator.slot,
    }
}

macro_rules! collectives {
    ($($blocking:literal $immediate:literal ($($argument:ident)*) $($large:ident $counts:tt)? => $comm:ident, $root:expr;)*) => {$(
        wrap!($blocking ($($argument)*) $($large $counts)? |call, next| waiting!(call, [begin(&call, $comm, $root)], next!()));
        wrap!($immediate ($($argument)* request) $($large $counts)? |call, next| {
            let operation = begin(&call, $comm, $root);
            requests::add(briefly!(call, next!()), request, &operation)
        });
    )*};
}

collectives! {
    "Barrier" "Ibarrier" (comm) => comm, NO_ROOT;
    "Bcast" "Ibcast" (data count kind root comm) large (count) => comm, root;
    "Reduce" "Ireduce" (data room count kind how root comm) large (count) => comm, root;
    "Allreduce" "Iallreduce" (data room count kind how comm) large (count) => comm, NO_ROOT;
    "Scan" "Iscan" (data room count kind how comm) large (count) => comm, NO_ROOT;
    "Exscan" "Iexscan" (data room count kind how comm) large (count) => comm, NO_ROOT;
    "Reduce_scatter_block" "Ireduce_scatter_block" (data room count kind how comm) large (count) => comm, NO_ROOT;
    "Reduce_scatter" "Ireduce_scatter" (data room counts kind how comm) arrays () => comm, NO_ROOT;
    "Gather" "Igather" (data count kind room space room_kind root comm) large (count space) => comm, root;
    "Scatter" "Iscatter" (data count kind room space room_kind root comm) large (count space) => comm, root;
    "Allgather" "Iallgather" (data count kind room space room_kind comm) large (count space) => comm, NO_ROOT;
    "Alltoall" "Ialltoall" (data count kind room space room_kind comm) large (count space) => comm, NO_ROOT;
    "Gatherv" "Igatherv" (data count kind room spaces places room_kind root comm) arrays () => comm, root;
    "Scatterv" "Iscatterv" (data counts places kind room space room_kind root comm) arrays () => comm, root;
    "Allgatherv" "Iallgatherv" (data count kind room spaces places room_kind comm) arrays () => comm, NO_ROOT;
    "Alltoallv" "Ialltoallv" (data counts places kind room spaces room_places room_kind comm) arrays () => comm, NO_ROOT;
    "Alltoallw" "Ialltoallw" (data counts places kinds room spaces room_places room_kinds comm) arrays () => comm, NO_ROOT;
}

wrap! { "Win_create" (base size unit info comm window) |call, next| waiting!(call, [begin(&call, comm, NO_ROOT)], next!()) }
wrap! { "Win_allocate" (size unit info comm base window) |call, next| waiting!(call, [begin(&call, comm, NO_ROOT)], next!()) }
wrap! { "Win_allocate_shared" (size unit info comm base window) |call, next| waiting!(call, [begin(&call, comm, NO_ROOT)], next!()) }
wrap! { "Win_create_dynamic" (info comm window) |call, next| waiting!(call, [begin(&call, comm, NO_ROOT)], next!()) }
wrap! { "File_open" (comm name mode info file) |call, next| waiting!(call, [begin(&call, comm, NO_ROOT)], next!()) }
