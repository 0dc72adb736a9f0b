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
#[cfg(feature = "openmp")]
mod openmp;
mod requests;
mod system;
mod threads;

use core::ffi::CStr;

use crate::ledger::Ledger;

#[unsafe(export_name = "dbg_ledger")]
static mut LEDGER: Ledger = unsafe { core::mem::zeroed() };

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn() = leave_environment;

/// The agent has added a variable for the loader. Neither the program nor its children should see it.
unsafe extern "C" fn leave_environment() {
    let (mut kept, mut next) = (system::environ, system::environ);
    while !next.is_null() && !(*next).is_null() {
        let variable = CStr::from_ptr(*next).to_bytes();
        if !(variable.starts_with(b"LD_PRELOAD=") && system::contains(variable, crate::FILE_STEM)) {
            *kept = *next;
            kept = kept.add(1);
        }
        next = next.add(1);
    }
    if kept != next {
        *kept = core::ptr::null();
    }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { system::abort() }
}
