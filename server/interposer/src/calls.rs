//! The calls that are recorded. The ledger knows each by its place here, counted from 1.

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "Finalize", "Abort",
    "Send", "Bsend", "Ssend", "Rsend", "Recv", "Sendrecv", "Sendrecv_replace", "Probe", "Mprobe", "Improbe",
    "Isend", "Ibsend", "Issend", "Irsend", "Irecv", "Isendrecv", "Isendrecv_replace",
    "Send_init", "Bsend_init", "Ssend_init", "Rsend_init", "Recv_init",
    "Start", "Startall", "Cancel", "Request_free",
    "Wait", "Waitall", "Waitany", "Waitsome", "Test", "Testall", "Testany", "Testsome",
    "Barrier", "Bcast", "Reduce", "Allreduce", "Gather", "Gatherv", "Scatter", "Scatterv", "Allgather", "Allgatherv",
    "Alltoall", "Alltoallv", "Alltoallw", "Reduce_scatter", "Reduce_scatter_block", "Scan", "Exscan",
    "Ibarrier", "Ibcast", "Ireduce", "Iallreduce", "Igather", "Igatherv", "Iscatter", "Iscatterv", "Iallgather", "Iallgatherv",
    "Ialltoall", "Ialltoallv", "Ialltoallw", "Ireduce_scatter", "Ireduce_scatter_block", "Iscan", "Iexscan",
    "Win_create", "Win_allocate", "Win_allocate_shared", "Win_create_dynamic", "File_open",
    "Comm_dup", "Comm_dup_with_info", "Comm_idup", "Comm_split", "Comm_split_type", "Comm_create", "Comm_create_group",
    "Cart_create", "Cart_sub", "Graph_create", "Dist_graph_create", "Dist_graph_create_adjacent",
    "Intercomm_create", "Intercomm_merge", "Comm_free", "Comm_disconnect", "Comm_set_name",
    // These are OpenMP's.
    "lock", "critical",
];

pub const LOCK: u16 = number("lock");
pub const CRITICAL: u16 = number("critical");

pub const fn number(name: &str) -> u16 {
    let mut index = 0;
    while !NAMES[index].eq_ignore_ascii_case(name) {
        index += 1;
    }
    index as u16 + 1
}

/// Without `MPI_`.
pub fn name(number: u16) -> Option<&'static str> {
    NAMES.get(usize::from(number).checked_sub(1)?).copied()
}

/// Whether this is a function of MPI 4 for which no older one can stand in.
pub fn is_irreplaceable(symbol: &str) -> bool {
    symbol.contains("_Isendrecv")
        || ["v_c", "w_c", "educe_scatter_c"].iter().any(|end| symbol.ends_with(end)) && !symbol.ends_with("ecv_c")
}
