//! Has the loader put the interposer into a rank.
//!
//! The variable for that is added when the rank becomes the program, so scripts and launchers never see it,
//! and the program is known: whether it can load the library, and what must come before it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use super::library::{self, Edition, Mpi};
use crate::endian::bytes_of;
use crate::engine::code::{self, OPENMP_LIBRARIES};
use crate::engine::native::cpu;
use crate::engine::native::tracee::{GENERAL_SET, Memory};
use crate::program::elf::Linking;
use crate::program::{self, file_id};
use crate::symbols::Memo;
use crate::sys::ptrace;
use crate::ticket::Ticket;

pub struct Preloader {
    /// The folder that all nodes share.
    shared: PathBuf,
    /// Whether a launcher runs the ranks, so that they may load MPI later.
    is_parallel: bool,
    installed: Memo<Edition, Result<PathBuf, String>>,
}

impl Preloader {
    pub fn of(ticket: &Ticket) -> Self {
        let shared = Path::new(&ticket.card).ancestors().nth(2).map(PathBuf::from).unwrap_or_default();
        Self { shared, installed: Memo::default(), is_parallel: ticket.launcher != crate::launcher::table::PLAIN.name }
    }

    /// For a tracee of this thread, at the stop after its `exec`.
    pub fn add_to(&self, pid: i32) -> Result<()> {
        type FileId = Option<(u64, u64)>;
        static PROGRAMS: LazyLock<Memo<FileId, Option<Linking>>> = LazyLock::new(Memo::default);
        let (executable, root) = (PathBuf::from(format!("/proc/{pid}/exe")), format!("/proc/{pid}/root"));
        let Some(linking) = PROGRAMS.get(file_id(&executable), || Linking::read(&executable)) else { return Ok(()) };
        let links_mpi = linking.needed.iter().any(|name| name.starts_with("libmpi"));
        let mpi = if links_mpi {
            Mpi::Linked
        } else if self.is_parallel {
            Mpi::Possible
        } else {
            Mpi::Absent
        };
        let edition =
            Edition { mpi, links_openmp: linking.needed.iter().any(|name| code::is_among(name, OPENMP_LIBRARIES)) };
        if library::BYTES.is_empty() || mpi == Mpi::Absent && !edition.links_openmp {
            return Ok(());
        }
        let install = || {
            edition
                .install(&self.shared)
                .or_else(|_| edition.install(&std::env::temp_dir()))
                .map_err(|error| format!("{error:#}"))
        };
        let path = self.installed.get(edition, install).clone().map_err(anyhow::Error::msg)?;
        let inside = format!("{root}{}", path.display());
        ensure!(program::same_file(inside.as_ref(), &path), "the rank's container does not show {}", path.display());

        // AddressSanitizer insists on being first, and before glibc 2.34 the library needs libdl.
        let users = procfs::process::Process::new(pid)?
            .environ()?
            .remove(std::ffi::OsStr::new("LD_PRELOAD"))
            .unwrap_or_default();
        let sanitizer =
            linking.needed.iter().find(|name| name.starts_with("libasan.") || name.starts_with("libclang_rt.asan"));
        let sanitizer = sanitizer.filter(|_| users.is_empty()).map_or(&[][..], |name| name.as_bytes());
        let list = [sanitizer, users.as_encoded_bytes(), path.as_os_str().as_encoded_bytes(), b"libdl.so.2"];
        let list: Vec<_> = list.into_iter().filter(|part| !part.is_empty()).collect();
        add_variable(pid, &[b"LD_PRELOAD=", &list.join(&b':')[..], b"\0"].concat())
    }
}

/// The loader finds arguments, variables and the kernel's vector at the stack pointer. A copy with one more variable goes below them.
/// Of two with one name, it takes the last.
fn add_variable(pid: i32, variable: &[u8]) -> Result<()> {
    let (mut registers, mut memory): (cpu::Registers, _) = ([0; _], Memory::of(pid)?);
    ptrace::read_registers(pid, GENERAL_SET, &mut registers)?;
    let sp = registers[cpu::SP];
    let pages = (sp..).step_by(4096).map(|address| memory.read(address, 4096)).take_while(|page| !page.is_empty());
    let mut stack = pages.flat_map(|page| crate::endian::words_of(&page));
    let count = stack.next().context("the rank's stack cannot be read")?;
    let mut words: Vec<_> = [count].into_iter().chain(stack.by_ref().take(count as usize + 1)).collect();
    words.extend(stack.by_ref().take_while(|&word| word != 0));
    let text = (sp - variable.len() as u64) & !15;
    words.extend([text, 0]);
    while let Some((key @ 1.., value)) = stack.next().zip(stack.next()) {
        words.extend([key, value]);
    }
    words.extend([0, 0]);
    drop(stack);
    registers[cpu::SP] = (text - size_of_val(&words[..]) as u64) & !15;
    memory.write(text, variable)?;
    memory.write(registers[cpu::SP], &bytes_of(&words)).context("the rank's arguments are too many")?;
    Ok(ptrace::write_registers(pid, GENERAL_SET, &registers)?)
}
