//! What differs between the families of Open MPI and MPICH, and the start and end of MPI.

use super::forward::find;
use super::{LEDGER, communicators, system};
use crate::ledger::Tally;

pub const ERR_COUNT: i32 = 2;
pub const UNDEFINED: i32 = -32766;
/// In words of 32 bits, the largest of any family.
pub type Status = [i32; 6];

pub struct Abi {
    pub is_open_mpi: bool,
    pub handle_size: usize,
    pub any_source: i32,
    pub no_status: usize,
    pub status_size: usize,
    /// The tag follows.
    pub source_offset: usize,
    /// `MPI_COMM_WORLD`, `MPI_COMM_SELF` and `MPI_COMM_NULL`.
    pub world: usize,
    pub alone: usize,
    pub nobody: usize,
}

pub static mut ABI: Abi = unsafe { core::mem::zeroed() };

/// Calls `PMPI_$name`, past this library.
macro_rules! mpi {
    ($name:literal, $($argument:expr),*) => {{
        static NEXT: $crate::preload::forward::Next = $crate::preload::forward::Next::new();
        let address = NEXT.of_mpi(concat!("PMPI_", $name, "\0"));
        core::mem::transmute::<usize, unsafe extern "C" fn($(mpi!(@word $argument)),*) -> i32>(address)($($argument as usize),*)
    }};
    (@word $argument:expr) => { usize };
}
pub(super) use mpi;

#[inline(always)]
pub unsafe fn handle_at(address: usize) -> u64 {
    if ABI.is_open_mpi { *(address as *const u64) } else { (*(address as *const u32)).into() }
}

#[inline(always)]
pub unsafe fn has_started() -> bool {
    LEDGER.head.has_started != 0
}

#[cold]
pub unsafe fn lacks_large_counts(name: &str) -> bool {
    find(name) == 0
}

/// With its null request. Of any other MPI, calls are only passed on.
unsafe fn recognise() -> Option<(Abi, usize)> {
    let object = |name: &str| match system::dlsym(system::RTLD_DEFAULT, name.as_ptr().cast()) {
        0 => find(name),
        // A program has its own copy.
        address => address,
    };
    let home = system::file_at(find("PMPI_Get_library_version\0"))?;
    if system::contains(home.to_bytes(), "libmpi_abi") {
        return None;
    }
    if let world @ 1.. = object("ompi_mpi_comm_world\0") {
        let (alone, nobody) = (object("ompi_mpi_comm_self\0"), object("ompi_mpi_comm_null\0"));
        let abi = Abi {
            is_open_mpi: true,
            handle_size: 8,
            any_source: -1,
            no_status: 0,
            status_size: 24,
            source_offset: 0,
            world,
            alone,
            nobody,
        };
        return Some((abi, object("ompi_request_null\0")));
    }
    let (mut version, mut length) = ([0u8; 8192], 0i32);
    mpi!("Get_library_version", version.as_mut_ptr(), &raw mut length);
    let (world, alone, nobody) = (0x4400_0000, 0x4400_0001, 0x0400_0000);
    let abi = Abi {
        is_open_mpi: false,
        handle_size: 4,
        any_source: -2,
        no_status: 1,
        status_size: 20,
        source_offset: 8,
        world,
        alone,
        nobody,
    };
    ["MPICH", "MVAPICH", "Intel(R) MPI"]
        .iter()
        .any(|name| system::contains(&version, name))
        .then_some((abi, 0x2c00_0000))
}

/// After the innermost `MPI_Init`, so that what a tool sends in its own is counted.
#[inline(never)]
unsafe fn start(result: i32) -> i32 {
    let head = &mut LEDGER.head;
    let Some((abi, null_request)) = (result == 0 && head.size == 0).then(|| recognise()).flatten() else {
        return result;
    };
    (head.any_source, head.null_request) = ((abi.any_source as u32).into(), null_request as u64);
    ABI = abi;
    mpi!("Comm_rank", ABI.world, &raw mut head.rank);
    mpi!("Comm_size", ABI.world, &raw mut head.size);
    mpi!("Query_thread", &raw mut head.thread_level);
    head.tallies = system::calloc(head.size as usize, size_of::<Tally>()) as u64;
    LEDGER.head.has_started = (head.tallies != 0 && communicators::add_first().is_some()).into();
    result
}

macro_rules! starters {
    ($($name:literal $arguments:tt)*) => {$(
        export!($name, [$name], 0, false, true, $arguments, |_call, next| start(next!()));
    )*};
}

starters!("MPI_Init" (count words) "PMPI_Init" (count words) "MPI_Init_thread" (count words wanted given) "PMPI_Init_thread" (count words wanted given));

// A scheduler may kill the agent with the job, so it has to hear of this first.
wrap! { "Abort" (comm status) |call, next| {
    system::knock();
    briefly!(call, next!())
}}

wrap! { "Finalize" () |call, next| {
    LEDGER.head.finalize = 1;
    let result = waiting!(call, [], next!());
    LEDGER.head.finalize = 2;
    result
}}
