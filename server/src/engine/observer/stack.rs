//! A thread's stack, as far as it can be had, and what it tells of the thread.

use dbg_protocol::answer::Stack;
use dbg_protocol::state;

use crate::endian::words_of;
use crate::engine::code;
use crate::engine::native::tracee::{Frame, Module, Tracee};

const DEPTH: usize = 200;

pub struct Unwound {
    frames: Vec<Frame>,
    described: Vec<state::Frame>,
    /// The level of the user's innermost frame.
    pub home: Option<usize>,
    /// It has come to the thread's start, and met only libraries that serve others.
    pub is_library: bool,
    pub is_whole: bool,
}

fn is_service(module: Module) -> bool {
    let is_helper =
        |name: &str| ["libevent", "openblas", "libuct_", "libpsm", "libmkl"].iter().any(|part| name.contains(part));
    module.object.is_runtime || is_helper(crate::program::file_name(module.name))
}

/// The kernel does not tell a sleeping thread's frame pointer. But a caller leaves its address somewhere on the stack.
fn has_only_services(tracee: &Tracee, top: &Frame) -> bool {
    const PIECE: usize = 8 << 10;
    const PIECES: usize = 32;
    let Some(sp) = top.stack_pointer().filter(|_| top.tid != tracee.pid) else { return false };
    let users: Vec<_> = tracee.modules().into_iter().filter(|&module| !is_service(module)).collect();
    let is_code = |word: u64| {
        users.iter().any(|own| own.span().contains(&word) && own.object.unwinding_at(word - own.bias).is_some())
    };
    let pieces = (sp..).step_by(PIECE).take(PIECES).map(|address| tracee.memory.read(address, PIECE));
    let words = pieces.flat_map(|piece| words_of(&piece));
    // On x86-64, the stack ends at the thread's descriptor, which starts with its own address. Elsewhere, it is found by the map.
    let end = if cfg!(target_arch = "x86_64") { None } else { tracee.mapping_at(sp).map(|map| map.address.1 - 8) };
    let is_end = |address: u64, word: u64| {
        end.map_or_else(
            || word == address && tracee.memory.word(address + 16) == Some(address) && address.is_multiple_of(64),
            |end| address == end,
        )
    };
    (sp..)
        .step_by(8)
        .zip(words)
        .find(|&(address, word)| is_end(address, word) || is_code(word))
        .is_some_and(|(_, word)| !is_code(word))
}

impl Unwound {
    pub fn from(tracee: &Tracee, top: Option<Frame>) -> Self {
        let frames: Vec<_> = tracee.frames_from(top).take(DEPTH).collect();
        let home = frames
            .iter()
            .position(Frame::is_users)
            .or_else(|| frames.iter().position(|frame| !frame.module.is_some_and(is_service)));
        let is_whole = frames.last().is_some_and(|last| last.is_main() || last.is_outermost()) || frames.len() == DEPTH;
        let described = frames.iter().map(|frame| tracee.describe(frame)).collect();
        Self {
            is_library: home.is_none()
                && (is_whole || frames.first().is_some_and(|top| has_only_services(tracee, top))),
            frames,
            described,
            home,
            is_whole,
        }
    }

    /// The library and function of each frame below the user's.
    pub fn libraries(&self) -> Vec<(&str, &str)> {
        let below = self.frames.iter().zip(&self.described).take(self.home.unwrap_or(DEPTH));
        // What is neither the user's nor a library's is a system header's, inlined.
        let of_libraries = below
            .filter(|(frame, _)| frame.module.is_none_or(|module| !module.name.is_empty()) && frame.scopes.is_empty());
        of_libraries
            .map(|(frame, own)| {
                (frame.module.map_or("", |module| module.name), own.function.as_deref().unwrap_or_default())
            })
            .collect()
    }

    pub fn is_in(&self, stems: &str) -> bool {
        self.libraries().iter().any(|(library, _)| code::is_among(library, stems))
    }

    /// Of a thread without code of the user's: whether it is OpenMP's, or the C library's for timers and the like.
    pub fn may_call_back(&self, is_team_at_work: bool) -> bool {
        let is_of_libc = self.libraries().iter().all(|(library, _)| code::is_among(library, "libc librt libpthread"));
        is_of_libc || is_team_at_work && self.is_in(code::OPENMP_LIBRARIES)
    }

    pub fn may_be_in_parallel_region(&self) -> bool {
        let is_openmp =
            |frame: &Frame| frame.module.is_some_and(|module| code::is_among(module.name, code::OPENMP_LIBRARIES));
        !self.is_library && (!self.is_whole || self.frames.iter().any(is_openmp))
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn has_source(&self) -> bool {
        self.home.is_some_and(|home| self.frames[home].is_users())
    }

    pub fn starts_in_interposer(&self) -> bool {
        self.frames.first().is_some_and(Frame::is_interposer)
    }

    /// Whether code of the caller's own file runs instead of the recorded call: in a callback, a handler, or after an exception.
    /// Tools and libraries do much in `MPI_Finalize`, so there any code counts that is not MPI's.
    pub fn belies(&self, recorded: &Self, is_finalize: bool) -> bool {
        let file = |frame: &Frame| frame.module.map(|module| module.bias);
        let caller = recorded.home.and_then(|home| file(&recorded.frames[home]));
        let inner = self.frames.iter().take_while(|frame| !frame.is_interposer());
        let is_mpi = |module: Module| crate::program::file_name(module.name).starts_with("libmpi");
        let modules = inner.clone().filter_map(|frame| frame.module);
        // Another profiling tool, which has yet to call MPI or is back from it.
        let is_in_tool = self.frames.iter().any(Frame::is_interposer)
            && !modules.clone().any(is_mpi)
            && modules.last().is_some_and(|module| !is_service(module));
        is_in_tool
            || inner.into_iter().any(|frame| {
                is_finalize && frame.module.is_some_and(|module| !is_service(module))
                    || frame.is_users()
                        && (file(frame) == caller || frame.module.is_some_and(|module| module.name.is_empty()))
            })
    }

    /// By the name that the user knows, where the library has several.
    pub fn call(&self) -> Option<String> {
        let below = self.libraries();
        let names = || below.iter().rev().map(|(_, name)| *name).filter(|name| !name.is_empty());
        let of_mpi = |name: &str| {
            let rest = name.strip_prefix('P').unwrap_or(name).strip_prefix("MPI_")?;
            rest.contains(char::is_lowercase).then(|| format!("MPI_{rest}"))
        };
        let bare = |name: &str| {
            ["__GI_", "__libc_", "_IO_"]
                .iter()
                .fold(name, |name, start| name.trim_start_matches(start))
                .trim_start_matches('_')
                .to_owned()
        };
        let of_fortran = |name: &str| {
            let lower = name.to_lowercase();
            let rest = ["pmpi_", "mpi_"].iter().find_map(|start| lower.strip_prefix(start))?.trim_end_matches('_');
            let rest = rest.split("_f08").next()?;
            Some(format!("MPI_{}{}", rest.get(..1)?.to_uppercase(), &rest[1..]))
        };
        self.home
            .and(names().find_map(of_mpi).or_else(|| names().find_map(of_fortran)).or_else(|| names().next().map(bare)))
    }

    pub fn into_stack(self) -> Stack {
        Stack { frames: self.described, truncated: self.frames.len() == DEPTH, home: self.home.unwrap_or(0) as u32 }
    }
}
