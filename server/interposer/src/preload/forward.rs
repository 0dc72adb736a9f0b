//! Exports a function, and finds the one that it stands in front of.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::system::{self, RTLD_LAZY_NOLOAD, RTLD_NEXT};
use crate::ledger::spread;

/// The next definition of one name. Going by the same name keeps other profiling tools in the chain.
pub struct Next {
    address: AtomicUsize,
    /// A call is recorded at once if its thread's `current` is this. Any other goes by way of `prepare`.
    gate: AtomicU64,
}

/// No thread's `current` is one of these by itself.
const CLOSED: u64 = 2;
const BY_CALLER: u64 = 3;

/// The MPI, where that is not in the global scope, as under Python.
static LATE_LIBRARY: AtomicUsize = AtomicUsize::new(0);
/// Callers that are known to mean it. Another may bring a serial stand-in for MPI, with the same names.
static CALLERS: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

static HAS_STAND_IN: AtomicBool = AtomicBool::new(false);

/// With a handle of the library that has it. Only that gives a symbol's default version, before glibc 2.36.
unsafe fn find_in(scope: usize, name: &str) -> Option<(usize, usize)> {
    let address = Some(scope).filter(|&scope| scope != 0).map(|scope| system::dlsym(scope, name.as_ptr().cast()))?;
    let home = system::file_at(address).filter(|_| address != 0 && !system::is_own(address));
    let library = system::dlopen(home?.as_ptr(), RTLD_LAZY_NOLOAD);
    Some((if library == 0 { address } else { system::dlsym(library, name.as_ptr().cast()) }, library))
}

/// In the MPI that is recorded; 0 if there is none. `name` ends with a zero.
pub unsafe fn find(name: &str) -> usize {
    let found = find_in(RTLD_NEXT, name).or_else(|| find_in(LATE_LIBRARY.load(Relaxed), name));
    // A miss is not the program's to hear of.
    system::dlerror();
    found.map_or(0, |(address, _)| address)
}

/// `MPI_ERR_OTHER` of Open MPI, and an error of any MPI.
extern "C" fn absent() -> i32 {
    16
}

impl Next {
    pub const fn new() -> Self {
        Self { address: AtomicUsize::new(0), gate: AtomicU64::new(CLOSED) }
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.address.load(Relaxed)
    }

    #[inline(always)]
    pub fn gate(&self) -> u64 {
        self.gate.load(core::sync::atomic::Ordering::Acquire)
    }

    pub unsafe fn of_mpi(&self, name: &str) -> usize {
        if self.address() == 0 {
            self.address.store(find(name), Relaxed);
        }
        self.address()
    }

    /// The function that this caller means and, if the call is to be recorded, the gate.
    #[inline(never)]
    pub unsafe fn route(&self, names: &[&str], is_on: bool) -> (usize, Option<u64>) {
        let caller = system::caller();
        let seen = &CALLERS[spread(caller as u64, CALLERS.len())];
        if self.gate() == 0 || self.gate() == BY_CALLER && seen.load(Relaxed) == caller {
            return (self.address(), Some(self.gate()));
        }
        if self.address() != 0 && !is_on && LATE_LIBRARY.load(Relaxed) == 0 {
            return (self.address(), None);
        }
        let first = |scope| names.iter().find_map(|name| find_in(scope, name));
        let by_caller = || {
            let scope = system::dlopen(system::file_at(caller)?.as_ptr(), RTLD_LAZY_NOLOAD);
            let found = first(scope);
            (scope != 0).then(|| system::dlclose(scope));
            found
        };
        // Open MPI moves itself into the global scope, which would not have moved a stand-in's callers.
        let global = (!HAS_STAND_IN.load(Relaxed)).then(|| first(RTLD_NEXT)).flatten().map(|found| (found, 0));
        let late = || by_caller().or_else(|| first(RTLD_NEXT)).or_else(|| first(LATE_LIBRARY.load(Relaxed)));
        let found = global.or_else(|| late().map(|found| (found, BY_CALLER)));
        let is_recorded = |library| {
            let Some((_, home)) = find_in(library, "PMPI_Get_library_version\0") else { return false };
            LATE_LIBRARY.compare_exchange(0, home, Relaxed, Relaxed).is_ok() || LATE_LIBRARY.load(Relaxed) == home
        };
        let recorded = found.filter(|&((_, library), gate)| gate == 0 || is_recorded(library));
        HAS_STAND_IN.fetch_or(found.is_some() && recorded.is_none(), Relaxed);
        system::dlerror();
        recorded.inspect(|&((address, _), _)| self.address.store(address, Relaxed));
        let gate = recorded.filter(|_| is_on).map(|(_, gate)| gate).inspect(|&gate| {
            self.gate.store(gate, core::sync::atomic::Ordering::Release);
            seen.store(caller, Relaxed);
        });
        (found.map_or(absent as *const () as usize, |((address, _), _)| address), gate)
    }
}

/// Calls a function. Arguments that came on the stack are read from there again, and so take no register meanwhile.
macro_rules! pass {
    ($function:expr, $a:ident $b:ident $c:ident $d:ident $e:ident $f:ident $($stacked:ident)+) => {
        $function($a, $b, $c, $d, $e, $f, $((&raw const $stacked).read_volatile()),+)
    };
    ($function:expr, $($argument:ident)*) => { $function($($argument),*) };
}

/// Exports `$symbol`, which stands in front of the first `$target` that there is.
///
/// Where `$is_on` holds, `$body` runs with `$call` as a `Call`, and its `$next!()` passes the arguments on as they are then.
/// With `$is_inner`, this may be another name of a call that is being recorded already.
macro_rules! export {
    ($symbol:expr, [$($target:expr),*], $number:expr, $is_inner:expr, $is_on:expr, ($($argument:ident)*), |$call:ident, $next:ident| $body:expr) => {
        #[allow(unused_mut, clippy::too_many_arguments)]
        const _: () = {
            use $crate::preload::{forward::Next, threads};
            type Function = unsafe extern "C" fn($($argument: usize),*) -> i32;
            static NEXT: Next = Next::new();
            const NUMBER: u16 = $number;

            #[unsafe(export_name = $symbol)]
            #[inline(never)]
            unsafe extern "C" fn wrapper($(mut $argument: usize),*) -> i32 {
                macro_rules! $next {
                    () => { pass!(core::mem::transmute::<usize, Function>(NEXT.address()), $($argument)*) };
                }
                match threads::Call::through(NEXT.gate(), NUMBER) {
                    Some($call) => $body,
                    None => prepare($($argument),*),
                }
            }

            /// It is apart, so that the usual path has nothing to save for it.
            #[inline(never)]
            unsafe extern "C" fn prepare($($argument: usize),*) -> i32 {
                let (next, gate) = NEXT.route(&[$(concat!($target, "\0")),*], $is_on);
                match gate.map(|gate| (threads::own(), gate)) {
                    // As the last thing, so that this function leaves no frame.
                    Some((thread, gate)) if (*thread).current == gate => wrapper($($argument),*),
                    Some((thread, gate)) if !($is_inner && (*thread).current != 0 && (*thread).call == NUMBER) => {
                        threads::with_current(thread, gate, || wrapper($($argument),*))
                    }
                    _ => core::mem::transmute::<usize, Function>(next)($($argument),*),
                }
            }
        };
    };
}

/// Exports `MPI_X` and `PMPI_X`, since Fortran's bindings call either. With `large` or `arrays`, also MPI 4's forms for large counts.
macro_rules! wrap {
    ($name:literal $arguments:tt $($large:ident $counts:tt)? |$call:ident, $next:ident| $body:expr) => {
        wrap!(@one "MPI_", false, $name $arguments $($large $counts)? |$call, $next| $body);
        wrap!(@one "PMPI_", true, $name $arguments $($large $counts)? |$call, $next| $body);
    };
    (@one $prefix:literal, $is_inner:literal, $name:literal $arguments:tt |$call:ident, $next:ident| $body:expr) => {
        export!(
            concat!($prefix, $name), [concat!($prefix, $name)], $crate::calls::number($name), $is_inner,
            $crate::preload::abi::has_started(), $arguments, |$call, $next| $body
        );
    };
    (@one $prefix:literal, $is_inner:literal, $name:literal $arguments:tt arrays () |$call:ident, $next:ident| $body:expr) => {
        wrap!(@one $prefix, $is_inner, $name $arguments |$call, $next| $body);
        export!(
            concat!($prefix, $name, "_c"), [concat!($prefix, $name, "_c")], $crate::calls::number($name), $is_inner,
            $crate::preload::abi::has_started(), $arguments, |$call, $next| $body
        );
    };
    // A program may take the name's presence to mean that its MPI has it, so the older form stands in, for counts that fit.
    (@one $prefix:literal, $is_inner:literal, $name:literal $arguments:tt large ($($count:ident)*) |$call:ident, $next:ident| $body:expr) => {
        wrap!(@one $prefix, $is_inner, $name $arguments |$call, $next| $body);
        export!(
            concat!($prefix, $name, "_c"), [concat!($prefix, $name, "_c"), concat!($prefix, $name)], $crate::calls::number($name), $is_inner,
            $crate::preload::abi::has_started(), $arguments, |$call, $next| {
                if ($($count)|*) > i32::MAX as usize && $crate::preload::abi::lacks_large_counts(concat!($prefix, $name, "_c\0")) {
                    return $crate::preload::abi::ERR_COUNT;
                }
                $body
            }
        );
    };
}

/// Runs `$work` as a call that does not block.
macro_rules! briefly {
    ($call:ident, $work:expr) => {{
        $call.enter_briefly();
        let result = $work;
        $call.leave();
        result
    }};
}

/// Runs `$work` as a wait for some operations, or for so many objects at an address.
macro_rules! waiting {
    ($call:ident, $operations:expr, $(@of $objects:expr,)? $next:ident!()) => {{
        let mut wait = core::mem::MaybeUninit::uninit();
        $call.enter_wait(&mut wait, &$operations, None$(.or(Some($objects)))?);
        let result = $next!();
        $call.leave();
        result
    }};
}
