//! The ledger's layout. It has a fixed size, and takes memory only where it is written.

/// The name of the library's variable that holds `MARK` and then its address. The mark is gone after an `exec`.
pub const SYMBOL: &str = "dbg_ledger";
pub const MARK: u64 = u64::from_le_bytes(*b"dbgledge");

pub const THREADS: usize = 2048;
pub const COMMUNICATORS: usize = 4096;
pub const REQUEST_SETS: usize = 2048;
pub const STEPS: usize = 256;
pub const STEP_MILLISECONDS: u64 = 100;
/// Of a communicator's collective calls.
pub const RECENT: usize = 16;
/// Messages are counted in so many bins for each peer, by communicator and tag.
pub const BINS: usize = 64;

/// As a peer, a tag or a root.
pub const ANY: u32 = u32::MAX;
pub const WORLD: u64 = 1;
/// Set in the id of each communicator that a call has made. Any other but `WORLD` is a rank's `MPI_COMM_SELF`.
pub const DERIVED: u64 = 1 << 63;

macro_rules! records {
    ($($item:item)*) => { $(#[repr(C)] #[derive(Clone, Copy)] #[cfg_attr(feature = "reader", derive(zerocopy::FromBytes))] $item)* };
}

records! {
    pub struct Ledger {
        pub head: Head,
        pub threads: [Thread; THREADS],
        /// The first stands for all that are not known.
        pub communicators: [Communicator; COMMUNICATORS],
        pub requests: [[Request; 4]; REQUEST_SETS],
        /// A ring.
        pub steps: [Step; STEPS],
    }

    pub struct Head {
        /// With an MPI that is known.
        pub has_started: u64,
        pub null_request: u64,
        /// The address of a `Tally` for each rank of the world.
        pub tallies: u64,
        /// The address of all ranks in order, which groups share.
        pub in_order: u64,
        pub any_source: u64,
        pub rank: u32,
        pub size: u32,
        /// From `MPI_THREAD_SINGLE`, 0, to `MPI_THREAD_MULTIPLE`, 3.
        pub thread_level: u32,
        /// 1 in `MPI_Finalize`, and 2 after it.
        pub finalize: u32,
        /// Some call may have gone uncounted.
        pub is_incomplete: u32,
        /// Some receive may be pending and not be in the table.
        pub hides_receives: u32,
        /// A thread has released a lock that another took.
        pub passes_locks: u32,
        /// The only field that the agent writes.
        pub skips_steps: u32,
        /// How many of each have been used.
        pub threads: u32,
        pub communicators: u32,
        pub steps: u64,
    }

    pub struct Thread {
        /// 0 outside calls. In one that may block, the address of its `Wait`; in any other, a number below `FIRST_ADDRESS`.
        pub current: u64,
        /// Counts the calls that may block.
        pub sequence: u64,
        pub tid: u32,
        /// Its latest.
        pub call: u16,
        pub held_count: u16,
        /// OpenMP's locks and critical sections.
        pub held: [u64; 13],
    }

    /// On the stack of its call.
    pub struct Wait {
        /// Where to unwind from.
        pub pc: u64,
        pub frame_pointer: u64,
        /// Only of a lock: its address. Only of a wait for requests: the address of a copy of their handles, and their number.
        pub object: u64,
        pub count: u64,
        /// Only of other calls. `MPI_Sendrecv` has both.
        pub operations: [Operation; 2],
    }

    pub struct Operation {
        /// 0 if it is not known.
        pub communicator: u64,
        /// A rank of the world. Of a collective call, the root.
        pub peer: u32,
        /// Of a collective call, its turn among those of the communicator.
        pub tag: u32,
        pub call: u16,
        pub role: u8,
        pub flags: u8,
        /// Of a send, its number of elements. Otherwise the communicator's place in the table.
        pub detail: u32,
    }

    pub struct Request {
        /// 0 if the entry is free.
        pub handle: u64,
        pub operation: Operation,
    }

    /// Counts that wrap. A receive counts once it is complete.
    pub struct Tally {
        pub sent: [u16; BINS],
        pub received: [u16; BINS],
    }

    pub struct Communicator {
        /// Its lower half, which is all that MPICH has. 0 if the entry is free.
        pub handle: u32,
        /// Its place in the table.
        pub slot: u32,
        /// Whom its point-to-point calls and roots name.
        pub peers: Group,
        pub label: Label,
        /// Empty, unless it is an intercommunicator.
        pub local: Group,
        /// How many collective calls the rank has begun.
        pub begun: u32,
        /// Whether this rank is the one that records its birth and end.
        pub is_leader: u16,
        /// Another has had its id at the same time, so turns of collective calls tell nothing.
        pub has_twin: u16,
        /// A ring of calls and roots.
        pub recent: [[u32; 2]; RECENT],
    }

    pub struct Group {
        /// The address of its ranks in the world.
        pub ranks: u64,
        pub size: u64,
    }

    pub struct Label {
        /// The same on all members.
        pub id: u64,
        pub parent: u64,
        pub call: u64,
        pub callers: [u64; 8],
        pub name: [u8; 64],
    }

    pub struct Step {
        /// Of the monotonic clock.
        pub number: u64,
        pub created: u32,
        pub freed: u32,
        pub first: [Event; 4],
    }

    pub struct Event {
        pub label: Label,
        pub is_freed: u32,
        pub size: u32,
        /// The first members, as first rank, count and stride.
        pub runs: [[u32; 3]; 8],
    }
}

pub const FIRST_ADDRESS: u64 = 4;
/// Set in a peer that is no member: a wildcard, `MPI_PROC_NULL`, or any of a communicator that is not known.
pub const OUTSIDE: u32 = 1 << 31;

pub mod role {
    /// It needs no other rank.
    pub const DONE: u8 = 1;
    pub const SEND: u8 = 2;
    pub const RECEIVE: u8 = 3;
    pub const PROBE: u8 = 4;
    pub const COLLECTIVE: u8 = 5;
}

pub mod flag {
    pub const SYNCHRONOUS: u8 = 1;
    pub const BUFFERED: u8 = 2;
    pub const PERSISTENT: u8 = 4;
    pub const INACTIVE: u8 = 8;
    pub const CANCELLED: u8 = 16;
}

/// Set in a request's handle if MPI has given it out again, while the thread that completed it has yet to say so.
pub const SUPERSEDED: u64 = 1 << 63;

/// 2³² over the golden ratio squared. Its twin, 0x9e37_79b1, takes an instruction more to multiply by.
const GOLDEN: u32 = 0x61c8_8647;

pub const fn bin(communicator: u64, tag: u32) -> usize {
    (tag.wrapping_add(communicator as u32).wrapping_mul(GOLDEN) >> (32 - BINS.ilog2())) as usize
}

/// An index below `count`, which is a power of two. It spreads handles that are evenly spaced.
pub const fn spread(handle: u64, count: usize) -> usize {
    ((handle as u32).wrapping_mul(GOLDEN) >> (32 - count.ilog2())) as usize
}
