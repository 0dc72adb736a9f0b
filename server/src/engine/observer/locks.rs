//! What a thread waits for within its own process.

use dbg_interposer::ledger::Thread;
use dbg_protocol::waits::{Cause, Holder};

use super::stack::Unwound;
use super::task::Futex;
use crate::engine::code::{self, OPENMP_LIBRARIES};
use crate::engine::native::tracee::Tracee;

/// Of `__owner` in glibc's `pthread_mutex_t`.
const OWNER: u64 = 8;
/// These call the user back from threads of their own.
pub const GPU_LIBRARIES: &str = "libcuda libze_loader libomptarget libamdhip64 libOpenCL";
const THREAD_LIBRARIES: &str = "libc libpthread libstdc++ libc++ libasan libtsan";

pub struct Process<'a> {
    pub tracee: &'a Tracee,
    /// Each thread's inner id and number.
    pub numbers: &'a [(u32, u32)],
}

impl Process<'_> {
    fn number(&self, tid: u32) -> Option<u32> {
        self.numbers.iter().find(|(own, _)| *own == tid).map(|(_, number)| *number)
    }

    fn word(&self, address: u64) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.tracee.memory.read(address, 4).first_chunk()?))
    }

    fn lock(&self, address: u64, holder: Holder) -> Cause {
        let name = self.tracee.symbolic(address).map(|(name, offset)| {
            let name = name.trim_start_matches(".gomp_critical_user_").trim_end_matches(".var");
            let name = name.split_once("_MOD_").map_or(name, |(_, own)| own);
            if offset == 0 { name.into() } else { format!("{name}+{offset}") }
        });
        Cause::Lock { name: name.filter(|name| !name.is_empty()), holder }
    }

    /// `entries` are those of the ledger, unless locks pass between threads.
    pub fn openmp_lock(&self, address: u64, entries: &[Thread]) -> Cause {
        let mut holders =
            entries.iter().filter(|entry| entry.held.iter().take(entry.held_count as usize).any(|&own| own == address));
        let holder = match (holders.next(), holders.next()) {
            (Some(only), None) => self.number(only.tid).map_or(Holder::Ended, Holder::Thread),
            _ => Holder::Unknown,
        };
        self.lock(address, holder)
    }

    /// With the call's name. `None` for a sleep that something outside the process may end.
    pub fn sleep(&self, futex: Futex, stack: &Unwound, has_gpu_thread: bool) -> Option<(&'static str, Cause)> {
        let below = stack.libraries();
        let has = |part: &str| below.iter().any(|(_, function)| function.contains(part));
        let is_plain = below
            .iter()
            .all(|(library, _)| code::is_among(library, THREAD_LIBRARIES) || code::is_among(library, OPENMP_LIBRARIES));
        let is_unchanged = self.word(futex.address) == Some(futex.value);
        if !is_plain {
            None
        } else if has("pthread_mutex_lock") && !stack.is_in(OPENMP_LIBRARIES) {
            let owner = self.word(futex.address + OWNER).filter(|&owner| owner != 0);
            let holder = owner
                .and_then(|owner| self.number(owner).map(Holder::Thread).or(futex.is_private.then_some(Holder::Ended)));
            Some(("pthread_mutex_lock", self.lock(futex.address, holder.unwrap_or(Holder::Unknown))))
        } else if let Some(number) =
            self.number(futex.value).filter(|_| is_unchanged && !futex.is_private && self.is_id_of_thread(futex))
        {
            Some(("pthread_join", Cause::Join(number)))
        } else if !futex.is_private || !is_unchanged || has_gpu_thread && !stack.is_library {
            None
        } else if stack.is_in(OPENMP_LIBRARIES) {
            Some((if has("critical") || has("_lock") { "OpenMP lock" } else { "OpenMP barrier" }, Cause::Threads))
        } else {
            ["pthread_cond_wait", "pthread_barrier_wait"]
                .into_iter()
                .find(|name| has(name) && stack.has_source())
                .map(|name| (name, Cause::Threads))
        }
    }

    /// The kernel clears the id in a thread's descriptor when it ends. That lies in private memory, unlike a lock between processes.
    fn is_id_of_thread(&self, futex: Futex) -> bool {
        let is_private = |map: &procfs::process::MemoryMap| map.perms.contains(procfs::process::MMPermissions::PRIVATE);
        self.tracee.mapping_at(futex.address).is_some_and(|map| is_private(&map))
    }
}
