//! Core files. What one lacks is read from the program's files only if those are proven to be the same.

use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as Le, elf};

use super::{file_name, modified};
use crate::endian::{word_of, words_of};
use crate::environment::Variables;
use crate::symbols::Object;

const OWN_MACHINE: elf::Machine = if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };
/// Where `elf_prstatus` has the signal, the thread's id and the registers.
const STATUS: [usize; 3] = [12, 32, 112];
/// Where `elf_prpsinfo` has the process's id.
const INFO_PID: usize = 24;
/// The kernel allows a quarter of the stack, which is 8 MiB by default.
const MAX_ENVIRONMENT: u64 = 2 << 20;

#[derive(Clone)]
pub enum Dump {
    Host(Arc<Core>),
    Cuda { core: PathBuf, program: Option<PathBuf> },
}

pub struct Core {
    file: File,
    /// In the order of their addresses.
    segments: Vec<Segment>,
    pub mappings: Vec<Mapping>,
    pub auxiliary_vector: Vec<u8>,
    /// The one that has got the signal comes first.
    pub threads: Vec<CoreThread>,
    pub signal: i32,
    pub pid: i32,
    pub program: PathBuf,
    /// What the user must know before trusting it.
    pub flaws: Vec<String>,
}

struct Segment {
    addresses: Range<u64>,
    offset: u64,
    /// How much of it was to be written.
    stored: u64,
    is_writable: bool,
}

pub struct Mapping {
    pub addresses: Range<u64>,
    offset: u64,
    pub path: PathBuf,
    /// It is an executable or a library, and the file is still that build.
    pub is_trusted: bool,
}

pub struct CoreThread {
    pub tid: i32,
    pub registers: Vec<u64>,
    pub vectors: Vec<u64>,
}

impl Dump {
    pub fn open(path: &Path, program: Option<&Path>) -> Result<Self> {
        let bytes = crate::sys::map(path)?;
        let header = elf::FileHeader64::<Le>::parse(&*bytes).ok().filter(|header| header.e_type(Le) == elf::ET_CORE);
        let header = header.context("it is no core file of a 64-bit process; unpack one that is compressed")?;
        match header.e_machine(Le) {
            elf::EM_CUDA => Ok(Self::Cuda { core: std::path::absolute(path)?, program: program.map(Into::into) }),
            OWN_MACHINE => Ok(Self::Host(Core::read_from(path, header, &bytes, program)?.into())),
            _ => bail!("it is of another processor than this one; open it on the cluster, with --profile"),
        }
    }
}

impl Core {
    fn read_from(path: &Path, header: &elf::FileHeader64<Le>, bytes: &[u8], program: Option<&Path>) -> Result<Self> {
        const CUT: &str = "it is truncated before its registers; check `ulimit -c` and the disk's quota";
        let (segments, mappings, auxiliary_vector, threads, signal, pid, flaws) = Default::default();
        let (file, named) = (File::open(path)?, program.map(std::path::absolute).transpose()?);
        let mut core =
            Self { file, segments, mappings, auxiliary_vector, threads, signal, pid, program: PathBuf::new(), flaws };
        for part in header.program_headers(Le, bytes).ok().context(CUT)? {
            if part.p_type(Le) == elf::PT_LOAD {
                let addresses = part.p_vaddr(Le)..part.p_vaddr(Le).saturating_add(part.p_memsz(Le));
                let is_writable = part.p_flags(Le).0 & elf::PF_W.0 != 0;
                core.segments.push(Segment {
                    addresses,
                    offset: part.p_offset(Le),
                    stored: part.p_filesz(Le),
                    is_writable,
                });
            }
            for note in part.notes(Le, bytes).ok().context(CUT)?.into_iter().flatten() {
                let note = note.ok().context(CUT)?;
                core.take_note(note.n_type(Le), note.desc());
            }
        }
        ensure!(!core.threads.is_empty(), CUT);
        core.segments.sort_by_key(|segment| segment.addresses.start);
        let whole =
            core.segments.iter().filter(|own| own.stored > 0).map(|own| own.offset.saturating_add(own.stored)).max();
        if let Some(whole) = whole.filter(|&whole| whole > bytes.len() as u64) {
            core.flaws.push(format!(
                "{} is truncated: it has {} of {whole} bytes, so stacks may end early and values be missing; check `ulimit -c` and the disk's quota",
                path.display(),
                bytes.len()
            ));
        }
        core.check_files(named, modified(path))?;
        Ok(core)
    }

    fn take_note(&mut self, kind: elf::NoteType, bytes: &[u8]) -> Option<()> {
        let number = |at: usize, size: usize| Some(word_of(bytes.get(at..at + size)?) as i32);
        match kind {
            elf::NT_PRSTATUS => {
                self.signal = if self.threads.is_empty() { number(STATUS[0], 2)? } else { self.signal };
                let registers = words_of(bytes.get(STATUS[2]..)?);
                self.threads.push(CoreThread { tid: number(STATUS[1], 4)?, registers, vectors: Vec::new() });
            }
            // The second is longer, and starts as the first does.
            elf::NT_FPREGSET | elf::NT_X86_XSTATE => self.threads.last_mut()?.vectors = words_of(bytes),
            elf::NT_PRPSINFO => self.pid = number(INFO_PID, 4)?,
            elf::NT_AUXV => self.auxiliary_vector = bytes.into(),
            elf::NT_FILE => {
                let words = words_of(bytes);
                let (&[count, page], rows) = words.split_first_chunk()?;
                let names = bytes.get((count as usize).checked_mul(24)?.checked_add(16)?..)?.split(|&byte| byte == 0);
                let mapping = |(&[start, end, pages], name): (&[u64; 3], &[u8])| Mapping {
                    addresses: start..end,
                    offset: pages.wrapping_mul(page),
                    path: OsStr::from_bytes(name.strip_suffix(b" (deleted)").unwrap_or(name)).into(),
                    is_trusted: false,
                };
                self.mappings = rows.as_chunks().0.iter().zip(names).take(count as usize).map(mapping).collect();
            }
            _ => {}
        }
        Some(())
    }

    fn auxiliary(&self, key: u64) -> Option<u64> {
        words_of(&self.auxiliary_vector).as_chunks().0.iter().find(|[own, _]| *own == key).map(|[_, value]| *value)
    }

    /// A core file holds the first page of each executable and library, and so its build's id.
    fn check_files(&mut self, named: Option<PathBuf>, dumped: Option<u64>) -> Result<()> {
        let entry = self.auxiliary(libc::AT_ENTRY).unwrap_or(0);
        let own =
            self.mappings.iter().find(|mapping| mapping.addresses.contains(&entry)).map(|mapping| mapping.path.clone());
        let own = own.context("it does not name its program")?;
        self.program = named.unwrap_or(own.clone());
        self.mappings
            .iter_mut()
            .filter(|mapping| mapping.path == own)
            .for_each(|mapping| mapping.path = self.program.clone());
        let starts = self.mappings.iter().filter(|mapping| mapping.offset == 0);
        let mut starts = Vec::from_iter(starts.map(|mapping| (mapping.path.clone(), mapping.addresses.start)));
        starts.dedup_by(|one, other| one.0 == other.0);
        for (path, start) in starts {
            let (head, is_program) = (self.stored(start, 1024), path == self.program);
            if !head.starts_with(&elf::ELFMAG) && !is_program && !file_name(&path).contains(".so") {
                continue;
            }
            let flaw = match Object::open(&path, crate::engine::is_runtime_library(&path.to_string_lossy())) {
                Err(_) => Some("cannot be read"),
                Ok(object) => match object
                    .signature()
                    .map(|(at, id)| (self.stored(start + (at - object.span.start), id.len()), id))
                {
                    Some((kept, id)) if kept.len() == id.len() => {
                        (kept != id).then_some("is another build than the one that ran")
                    }
                    _ => {
                        (modified(&path) > dumped).then_some("is newer than the core file, which cannot tell its build")
                    }
                },
            };
            match flaw {
                None => self.mappings.iter_mut().filter(|own| own.path == path).for_each(|own| own.is_trusted = true),
                Some(flaw) if is_program => {
                    bail!("its program {} {flaw}; name the right one with --program", path.display())
                }
                Some(flaw) => {
                    self.flaws.push(format!("{} {flaw}, so it is not used, and stacks may end in it", path.display()))
                }
            }
        }
        Ok(())
    }

    fn segment_at(&self, address: u64) -> Option<&Segment> {
        self.segments
            .get(self.segments.partition_point(|own| own.addresses.end <= address))
            .filter(|own| own.addresses.contains(&address))
    }

    pub fn end_of_segment(&self, address: u64) -> Option<u64> {
        Some(self.segment_at(address)?.addresses.end)
    }

    fn stored(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let length = self.read_stored(&mut bytes, address).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }

    /// `None` if this address was not meant to be in the file.
    fn read_stored(&self, bytes: &mut [u8], address: u64) -> Option<usize> {
        let segment = self.segment_at(address)?;
        let within = address - segment.addresses.start;
        let length = segment.stored.checked_sub(within).filter(|&rest| rest > 0)?.min(bytes.len() as u64);
        Some(self.file.read_at(&mut bytes[..length as usize], segment.offset.saturating_add(within)).unwrap_or(0))
    }

    fn read_mapped(&self, bytes: &mut [u8], address: u64) -> Option<usize> {
        let mapping = self.mappings.iter().find(|own| own.is_trusted && own.addresses.contains(&address))?;
        let length = (mapping.addresses.end - address).min(bytes.len() as u64) as usize;
        let file =
            File::open(&mapping.path).ok().filter(|_| self.segment_at(address).is_none_or(|own| !own.is_writable))?;
        file.read_at(&mut bytes[..length], mapping.offset.saturating_add(address - mapping.addresses.start)).ok()
    }

    /// Returns how many of these bytes are known.
    pub fn read(&self, bytes: &mut [u8], address: u64) -> usize {
        let mut done = 0;
        while let (rest @ [_, ..], Some(at)) = (&mut bytes[done..], address.checked_add(done as u64))
            && let Some(count @ 1..) = self.read_stored(rest, at).or_else(|| self.read_mapped(rest, at))
        {
            done += count;
        }
        done
    }

    /// Those that the process started with. On its stack, they end where the program's name begins.
    pub fn variables(&self) -> Variables {
        let end = self.auxiliary(libc::AT_EXECFN).unwrap_or(0);
        let start =
            self.segment_at(end).map_or(end, |stack| stack.addresses.start.max(end.saturating_sub(MAX_ENVIRONMENT)));
        let bytes = Some(self.stored(start, (end - start) as usize)).filter(|bytes| bytes.len() as u64 == end - start);
        let entries = bytes.iter().flat_map(|bytes| bytes.rsplit(|&byte| byte == 0).skip(1));
        entries.map_while(crate::environment::variable_of).collect()
    }
}
