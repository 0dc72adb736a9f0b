//! The library itself. All of it is unsafe: it stands between two pieces of C, and its arguments are theirs.
//!
//! Each argument is taken as a word and passed on untouched, so no header of an MPI is needed.
//! What a wrapper calls on its usual path is inlined, so that the wrapper is the only frame that it adds.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, static_mut_refs)]

#[macro_use]
mod forward;

mod abi;
mod collectives;
mod communicators;
mod history;
mod messages;
mod openmp;
mod requests;
mod system;
mod threads;

use core::ffi::CStr;

use crate::ledger::{Ledger, MARK};

static mut LEDGER: Ledger = unsafe { core::mem::zeroed() };

/// What is exported itself would cost a load at each use.
#[unsafe(export_name = "dbg_ledger")]
static mut ADDRESS: [*const Ledger; 2] = [core::ptr::without_provenance(MARK as usize), &raw const LEDGER];

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn() = leave_environment;

/// The agent has added a variable for the loader. Neither the program nor its children should see it.
unsafe extern "C" fn leave_environment() {
    let is_own = |variable: &[u8]| variable.starts_with(b"LD_PRELOAD=") && system::contains(variable, crate::FILE_STEM);
    let all = system::environ;
    let mut variables = (0..).take_while(|&index| !all.is_null() && !(*all.add(index)).is_null());
    if let Some(own) = variables.find(|&index| is_own(CStr::from_ptr(*all.add(index)).to_bytes())) {
        // The list keeps its end, since some programs seek the kernel's vector behind that.
        all.copy_to(all.add(1), own);
        system::environ = all.add(1);
    }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { system::abort() }
}
