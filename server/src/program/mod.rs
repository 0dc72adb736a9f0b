//! Which of the executables that a rank runs is the user's program.

pub mod checks;
pub mod core;
pub mod device;
pub mod elf;
pub mod refusal;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use elf::Elf;

/// Programs that stand in front of another one, or belong to a launcher.
const WRAPPERS: &[&str] = &[
    "apptainer",
    "bash",
    "busybox",
    "bwrap",
    "ch-run",
    "chroot",
    "chrt",
    "conmon",
    "crun",
    "csh",
    "dash",
    "enroot",
    "env",
    "fish",
    "flock",
    "flux-shell",
    "hwloc-bind",
    "hydra_bstrap_proxy",
    "hydra_pmi_proxy",
    "ionice",
    "ksh",
    "likwid-pin",
    "nice",
    "nohup",
    "nsenter",
    "numactl",
    "orted",
    "palsd",
    "podman",
    "prlimit",
    "prted",
    "runc",
    "setarch",
    "setpriv",
    "setsid",
    "sh",
    "shifter",
    "singularity",
    "slurmstepd",
    "ssh",
    "starter",
    "stdbuf",
    "taskset",
    "tcsh",
    "time",
    "timeout",
    "unshare",
    "xargs",
    "zsh",
];

pub fn file_name(path: &(impl AsRef<OsStr> + ?Sized)) -> &str {
    Path::new(path).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

pub fn is_wrapper(path: &(impl AsRef<OsStr> + ?Sized)) -> bool {
    WRAPPERS.contains(&file_name(path))
}

/// Looks in `search_path` and then in the working folder, as launchers and gdb do.
pub fn find(word: &OsStr, search_path: Option<&OsStr>) -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    which::which_in(word, search_path, &here).or_else(|_| which::which_in(word, Some(&here), &here)).ok()
}

/// Why `find` gave nothing, and what to do.
pub fn not_found(word: &OsStr) -> String {
    let (name, host) = (word.display(), crate::environment::host_name());
    match Path::new(word) {
        path if path.is_dir() => format!("{name} is a folder, not a program"),
        path if path.exists() => format!("the program {name} is not executable; try `chmod +x {name}`"),
        _ if word.as_bytes().contains(&b'/') => {
            let folder = std::env::current_dir().unwrap_or_default();
            format!(
                "the program {name} was not found on {host} (working folder {}); check the path, and that it is built",
                folder.display()
            )
        }
        _ => format!("the program {name} was not found on {host}; give its path, or load the module that has it"),
    }
}

/// The program that a rank's command line names, behind any scripts and wrappers.
pub fn named_in(words: &[OsString], search_path: Option<&OsStr>) -> Option<PathBuf> {
    let mut behind_script = false;
    for (index, word) in words.iter().enumerate() {
        let Some(path) = find(word, search_path) else { continue };
        if !elf::is_elf(&path) {
            behind_script = true;
        } else if is_wrapper(word) && index + 1 < words.len() {
            continue;
        // A script's argument, such as `test`, may be a tool's name by chance.
        } else if !behind_script || word.as_bytes().contains(&b'/') || is_likely(&path, &path) {
            return Some(path);
        }
    }
    None
}

/// Whether a process that has just run `exec` is the program: the named one, or else a likely one.
pub fn is_program(pid: i32, named: Option<&Path>) -> bool {
    let link = PathBuf::from(format!("/proc/{pid}/exe"));
    let Ok(path) = link.read_link() else { return false };
    match named {
        // In a container, the same name stands for another file.
        Some(named) => same_file(named, &link) || named.file_name() == path.file_name(),
        None => is_likely(&path, &link),
    }
}

pub fn same_file(one: &Path, other: &Path) -> bool {
    file_id(one).is_some_and(|one| Some(one) == file_id(other))
}

/// In seconds since 1970.
pub fn modified(path: &Path) -> Option<u64> {
    path.metadata().ok()?.mtime().try_into().ok()
}

pub fn file_id(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Whether an executable is more than one of the system's tools that scripts call. It opens as `file`.
fn is_likely(path: &Path, file: &Path) -> bool {
    let of_system =
        ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec"].iter().any(|folder| path.starts_with(folder));
    let is_application = || Elf::read(file).is_ok_and(|elf| elf.debug_bytes > 0 || elf.calls_mpi);
    !is_wrapper(path) && (!of_system || file_name(path).starts_with("python") || is_application())
}

/// The executable as it opens from here, and the process's root folder if that differs from ours.
pub fn locate(proc: &Path) -> anyhow::Result<(PathBuf, Option<PathBuf>)> {
    let link = proc.join("exe");
    let path = link.read_link()?;
    let contained = proc.join("ns/mnt").read_link().ok() != Path::new("/proc/self/ns/mnt").read_link().ok()
        || !same_file(&proc.join("root"), "/".as_ref());
    let root = contained.then(|| proc.join("root"));
    let inside = root.as_ref().map(|root| root.join(path.strip_prefix("/").unwrap_or(&path)));
    // A program that was rebuilt while it runs opens only by its link.
    let executable = [Some(path), inside].into_iter().flatten().find(|path| same_file(path, &link));
    Ok((executable.unwrap_or(link), root))
}
