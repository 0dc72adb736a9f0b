//! What file systems do differently. On Windows, names are text and files have no modes.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};
pub use own::*;

/// False if the name is taken, or the system cannot tell in one step.
#[cfg(target_os = "linux")]
pub fn rename_if_new(folder: &Dir, from: &Path, to: &Path) -> bool {
    rustix::fs::renameat_with(folder, from, folder, to, rustix::fs::RenameFlags::NOREPLACE).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn rename_if_new(_: &Dir, _: &Path, _: &Path) -> bool {
    false
}

#[cfg(unix)]
mod own {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};

    use cap_std::fs::OpenOptionsExt;

    use super::*;

    pub fn bytes_of(path: &Path) -> Vec<u8> {
        path.as_os_str().as_bytes().into()
    }

    pub fn path_of(bytes: &[u8]) -> &Path {
        std::ffi::OsStr::from_bytes(bytes).as_ref()
    }

    pub fn mode_of(metadata: &Metadata) -> Option<u32> {
        Some(metadata.mode() & 0o777)
    }

    pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
        file.set_permissions(PermissionsExt::from_mode(mode & 0o777))
    }

    pub fn private(options: &mut OpenOptions) -> &mut OpenOptions {
        options.mode(0o600)
    }

    pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        file.read_exact_at(bytes, offset)
    }

    pub fn link(folder: &Dir, target: &Path, name: &Path) -> io::Result<()> {
        folder.symlink_contents(target, name)
    }
}

#[cfg(windows)]
mod own {
    use std::io::{Read, Seek, SeekFrom};

    use super::*;

    pub fn bytes_of(path: &Path) -> Vec<u8> {
        path.to_string_lossy().replace('\\', "/").into()
    }

    /// No file can have the name that stands for one which is not text.
    pub fn path_of(bytes: &[u8]) -> &Path {
        str::from_utf8(bytes).unwrap_or("?").as_ref()
    }

    pub fn mode_of(_: &Metadata) -> Option<u32> {
        None
    }

    pub fn set_mode(_: &File, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub fn private(options: &mut OpenOptions) -> &mut OpenOptions {
        options
    }

    pub fn read_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes))
    }

    pub fn link(folder: &Dir, target: &Path, name: &Path) -> io::Result<()> {
        folder.symlink_file(target, name)
    }
}
