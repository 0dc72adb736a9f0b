//! The system calls that have no safe wrapper. All `unsafe` code of the server is in this folder.
#![allow(unsafe_code)]

pub mod process;
pub mod ptrace;

/// Maps a file for a brief read.
pub fn map(path: &std::path::Path) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: only executables in use are mapped, and linkers replace those rather than change them.
    unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?) }
}
