//! The C library and the processor.

use core::arch::{asm, global_asm};
use core::ffi::{c_char, c_int, c_long};
use core::sync::atomic::{AtomicBool, Ordering};

pub const RTLD_DEFAULT: usize = 0;
pub const RTLD_NEXT: usize = usize::MAX;
pub const RTLD_LAZY_NOLOAD: c_int = 5;
pub const CLOCK_MONOTONIC: c_int = 1;

unsafe extern "C" {
    pub static mut environ: *mut *const c_char;
    #[cfg(panic = "abort")]
    pub fn abort() -> !;
    pub fn backtrace(addresses: *mut u64, count: c_int) -> c_int;
    pub fn calloc(count: usize, size: usize) -> usize;
    pub fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    fn dladdr(address: usize, info: &mut [*const c_char; 4]) -> c_int;
    /// The linker's name for this library's start.
    static __ehdr_start: u8;
    pub fn dlclose(library: usize) -> c_int;
    pub fn dlerror() -> usize;
    pub fn dlopen(path: *const c_char, flags: c_int) -> usize;
    pub fn dlsym(library: usize, name: *const c_char) -> usize;
    pub fn free(address: usize);
    fn sched_yield() -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn __errno_location() -> *mut c_int;
}

/// The path of the file that is loaded there.
pub unsafe fn file_at(address: usize) -> Option<&'static core::ffi::CStr> {
    let mut info = [core::ptr::null(); 4];
    (dladdr(address, &mut info) != 0 && !info[0].is_null()).then(|| core::ffi::CStr::from_ptr(info[0]))
}

pub fn is_own(address: usize) -> bool {
    ((&raw const __ehdr_start).addr()..(&raw const super::LEDGER).addr()).contains(&address)
}

pub fn contains(text: &[u8], part: &str) -> bool {
    text.windows(part.len()).any(|own| own == part.as_bytes())
}

pub unsafe fn thread_id() -> u32 {
    syscall(if cfg!(target_arch = "x86_64") { 186 } else { 178 }) as u32
}

const TKILL: c_long = if cfg!(target_arch = "x86_64") { 200 } else { 130 };

/// Stops for a tracer, by a signal that is otherwise ignored.
pub unsafe fn knock() {
    const SIGURG: c_long = 23;
    syscall(TKILL, c_long::from(thread_id()), SIGURG);
}

pub unsafe fn has_ended(tid: u32) -> bool {
    let errno = *__errno_location();
    let has_ended = syscall(TKILL, c_long::from(tid), 0 as c_long) != 0;
    *__errno_location() = errno;
    has_ended
}

/// For the rare changes to a table. `change` calls no MPI.
pub unsafe fn alone<T>(change: impl FnOnce() -> T) -> T {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    while IS_TAKEN.swap(true, Ordering::Acquire) {
        sched_yield();
    }
    let result = change();
    IS_TAKEN.store(false, Ordering::Release);
    result
}

// Without its standard library, stable Rust has no thread-local variables.
global_asm!(
    ".section .tbss,\"awT\",%nobits",
    ".balign 8",
    ".globl dbg_thread",
    ".hidden dbg_thread",
    ".type dbg_thread,%object",
    "dbg_thread: .zero 8",
    ".text"
);

/// A word that each thread has its own of. With a value, it is set first.
#[inline(always)]
pub unsafe fn thread_word(new: Option<usize>) -> usize {
    let (place, word): (usize, usize);
    #[cfg(target_arch = "x86_64")]
    {
        asm!("mov {}, [rip + dbg_thread@GOTTPOFF]", out(reg) place, options(nostack, pure, nomem));
        new.inspect(|&new| asm!("mov fs:[{}], {}", in(reg) place, in(reg) new, options(nostack)));
        asm!("mov {}, fs:[{}]", lateout(reg) word, in(reg) place, options(nostack, readonly));
    }
    #[cfg(target_arch = "aarch64")]
    {
        asm!(
            "adrp {0}, :gottprel:dbg_thread", "ldr {0}, [{0}, :gottprel_lo12:dbg_thread]", "mrs {1}, tpidr_el0", "add {0}, {0}, {1}",
            out(reg) place, out(reg) _, options(nostack, pure, nomem)
        );
        new.inspect(|&new| *(place as *mut usize) = new);
        word = *(place as *const usize);
    }
    word
}

/// The program counter and the frame pointer.
#[inline(always)]
pub unsafe fn here() -> (u64, u64) {
    let (pc, frame_pointer);
    // Without `nostack`, these come after the function's prologue.
    #[cfg(target_arch = "x86_64")]
    asm!("lea {}, [rip]", "mov {}, rbp", out(reg) pc, out(reg) frame_pointer);
    #[cfg(target_arch = "aarch64")]
    asm!("adr {}, .", "mov {}, x29", out(reg) pc, out(reg) frame_pointer);
    (pc, frame_pointer)
}

/// The innermost return address outside this library, all of whose functions keep frame pointers.
#[inline(always)]
pub unsafe fn caller() -> usize {
    let mut frame = here().1 as *const [usize; 2];
    while is_own((*frame)[1]) {
        frame = (*frame)[0] as *const _;
    }
    (*frame)[1]
}
