//! The system calls that have no safe wrapper. All `unsafe` code of the server is in this folder.
#![allow(unsafe_code)]

pub mod bell;
pub mod process;
pub mod ptrace;
pub mod text;

pub fn map(path: &std::path::Path) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: only executables and core files are mapped, which are replaced rather than changed.
    unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?) }
}

/// Gives back the pages of a mapped file that these bytes fill. Other memory is left alone.
pub fn release(bytes: &'static [u8]) {
    const LARGE: usize = 1 << 20;
    let (start, page) = (bytes.as_ptr(), rustix::param::page_size());
    let is_of_file = |map: &procfs::process::MemoryMap| {
        map.inode != 0 && (map.address.0..map.address.1).contains(&(start.addr() as u64))
    };
    if bytes.len() > LARGE
        && procfs::process::Process::myself().and_then(|me| me.maps()).is_ok_and(|maps| maps.iter().any(is_of_file))
    {
        let whole = &bytes[start.align_offset(page)..];
        // SAFETY: the file is mapped for reading only, so its pages come back as they were.
        unsafe { libc::madvise(whole.as_ptr().cast_mut().cast(), whole.len() / page * page, libc::MADV_DONTNEED) };
    }
}
