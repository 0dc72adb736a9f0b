//! Exports a function, and finds the one that it stands in front of.

use core::ffi::CStr;
use core::sync::atomic::{AtomicUsize, Ordering};

use super::system::{self, RTLD_LAZY_NOLOAD, RTLD_NEXT};

/// The next definition of one name. Going by the same name keeps other profiling tools in the chain.
pub struct Next {
    address: AtomicUsize,
}

/// A library that has MPI among its dependencies, where that is not in the global scope, as under Python.
static LATE_LIBRARY: AtomicUsize = AtomicUsize::new(0);

/// 0 if there is none. `name` ends with a zero.
pub unsafe fn find(name: &str, caller: usize) -> usize {
    let in_library = |library| {
        let address = if library == 0 { 0 } else { system::dlsym(library, name.as_ptr().cast()) };
        let is_own = |path: &CStr| system::contains(path.to_bytes(), crate::FILE_STEM);
        Some(address).filter(|&address| address != 0 && !system::file_at(address).is_some_and(is_own))
    };
    let by_caller = || {
        let library = system::dlopen(system::file_at(caller)?.as_ptr(), RTLD_LAZY_NOLOAD);
        in_library(library).inspect(|_| LATE_LIBRARY.store(library, Ordering::Relaxed))
    };
    let found = in_library(RTLD_NEXT).or_else(by_caller).or_else(|| in_library(LATE_LIBRARY.load(Ordering::Relaxed)));
    // A miss is not the program's to hear of.
    system::dlerror();
    found.unwrap_or(0)
}

/// `MPI_ERR_OTHER` of Open MPI, and an error of any MPI.
extern "C" fn absent() -> i32 {
    16
}

impl Next {
    pub const fn new() -> Self {
        Self { address: AtomicUsize::new(0) }
    }

    #[inline(always)]
    pub unsafe fn get(&self, names: &'static &'static [&'static str]) -> usize {
        match self.address.load(Ordering::Relaxed) {
            0 => self.resolve(names, system::return_address()),
            address => address,
        }
    }

    #[cold]
    #[inline(never)]
    unsafe extern "C" fn resolve(&self, names: &&[&str], caller: usize) -> usize {
        let found = names.iter().map(|name| find(name, caller)).find(|&address| address != 0);
        found.inspect(|&address| self.address.store(address, Ordering::Relaxed)).unwrap_or(absent as *const () as usize)
    }
}

/// Exports `$symbol`. In `$body`, `$next!()` calls the first `$target` that there is, with the arguments as they are then.
macro_rules! export {
    ($symbol:expr, [$($target:expr),*], ($($argument:ident)*), |$next:ident| $body:expr) => {
        const _: () = {
            static NEXT: $crate::preload::forward::Next = $crate::preload::forward::Next::new();
            #[unsafe(export_name = $symbol)]
            #[allow(unused_mut, clippy::too_many_arguments)]
            unsafe extern "C" fn wrapper($(mut $argument: usize),*) -> i32 {
                type Function = unsafe extern "C" fn($($argument: usize),*) -> i32;
                macro_rules! $next {
                    () => {
                        core::mem::transmute::<usize, Function>(NEXT.get(&const { &[$(concat!($target, "\0")),*] as &[&str] }))($($argument),*)
                    };
                }
                $body
            }
        };
    };
}

/// Exports `MPI_X` and `PMPI_X`, since Fortran's bindings call either. `$call` is a `Call`.
/// With `large`, also MPI 4's forms for large counts.
macro_rules! wrap {
    ($name:literal $arguments:tt large $counts:tt |$call:ident, $next:ident| $body:expr) => {
        wrap!($name $arguments |$call, $next| $body);
        wrap!(@large "MPI_", $name $arguments $counts |$call, $next| $body);
        wrap!(@large "PMPI_", $name $arguments $counts |$call, $next| $body);
    };
    ($name:literal $arguments:tt |$call:ident, $next:ident| $body:expr) => {
        export!(concat!("MPI_", $name), [concat!("MPI_", $name)], $arguments, |$next| wrap!(@body "MPI_", $name |$call, $next| $body));
        export!(concat!("PMPI_", $name), [concat!("PMPI_", $name)], $arguments, |$next| wrap!(@body "PMPI_", $name |$call, $next| $body));
    };
    // A program may take the name's presence to mean that its MPI has it, so the older form stands in, for counts that fit.
    (@large $prefix:literal, $name:literal $arguments:tt ($($count:ident)*) |$call:ident, $next:ident| $body:expr) => {
        export!(concat!($prefix, $name, "_c"), [concat!($prefix, $name, "_c"), concat!($prefix, $name)], $arguments, |$next| {
            let name = concat!($prefix, $name, "_c\0");
            if ($($count)|*) > i32::MAX as usize && $crate::preload::abi::lacks_large_counts(name) {
                return $crate::preload::abi::ERR_COUNT;
            }
            wrap!(@body $prefix, $name |$call, $next| $body)
        });
    };
    (@body $prefix:literal, $name:literal |$call:ident, $next:ident| $body:expr) => {
        match $crate::preload::threads::Call::of_mpi(const { $crate::calls::number($name) }, $prefix == "PMPI_") {
            Some($call) => $body,
            None => $next!(),
        }
    };
}

/// Runs `$work` as a call that does not block.
macro_rules! briefly {
    ($call:ident, $work:expr) => {{
        $call.enter(0);
        let result = $work;
        $call.leave();
        result
    }};
}

/// Runs `$work` as a wait for some operations, or for `$count` of what is at `$object`.
macro_rules! waiting {
    ($call:ident, [$($operation:expr),*], $work:expr) => {{
        let operations = [$($operation),*];
        waiting!($call, &operations, 0, operations.len(), $work)
    }};
    ($call:ident, $operations:expr, $object:expr, $count:expr, $work:expr) => {{
        let mut wait = core::mem::MaybeUninit::uninit();
        $call.enter_wait(&mut wait, $operations, $object, $count);
        let result = $work;
        $call.leave();
        result
    }};
}
