//! A process's memory, and the traps in it. Reads do not show them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::engine::native::cpu;
use crate::program::core::Core;
use crate::sys::ptrace;

/// The file copies each page twice, which tells from this size on.
const BULK: usize = 64 << 10;

type Code = [u8; cpu::TRAP.len()];

pub struct Memory {
    file: Store,
    /// With what was there, and a bit for each owner.
    traps: BTreeMap<u64, (Code, u8)>,
    /// Taken out since all threads were last stopped. A hit, or a fork, may be yet to be reported.
    retired: BTreeMap<u64, Code>,
}

enum Store {
    Process(File, i32),
    Core(Arc<Core>),
}

impl FileExt for Store {
    fn read_at(&self, bytes: &mut [u8], address: u64) -> io::Result<usize> {
        match self {
            Self::Process(_, pid) if bytes.len() >= BULK && ptrace::access(*pid, address, bytes, false) => {
                Ok(bytes.len())
            }
            Self::Process(file, _) => file.read_at(bytes, address),
            Self::Core(core) => Ok(core.read(bytes, address)),
        }
    }

    fn write_at(&self, bytes: &[u8], address: u64) -> io::Result<usize> {
        match self {
            Self::Process(file, _) => file.write_at(bytes, address),
            Self::Core(_) => Err(io::ErrorKind::ReadOnlyFilesystem.into()),
        }
    }
}

/// One trap may serve several.
#[derive(Clone, Copy)]
pub enum Owner {
    User,
    Hook,
    Loader,
    Step,
    /// Where a step may be left by an exception or a `longjmp`.
    Escape,
    /// The end of a watched variable's frame.
    Watch,
    /// Where a function that gdb has called returns to.
    Call,
}

fn open(pid: i32) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}

impl Memory {
    pub fn of(pid: i32) -> io::Result<Self> {
        Ok(Self { file: Store::Process(open(pid)?, pid), traps: BTreeMap::new(), retired: BTreeMap::new() })
    }

    pub fn of_core(core: Arc<Core>) -> Self {
        Self { file: Store::Core(core), traps: BTreeMap::new(), retired: BTreeMap::new() }
    }

    pub fn core(&self) -> Option<&Core> {
        if let Store::Core(core) = &self.file { Some(core) } else { None }
    }

    /// As many of these bytes as can be read.
    pub fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let length = self.file.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(length);
        for (at, (code, _)) in self.traps.range(address..address + length as u64) {
            bytes[(at - address) as usize..].iter_mut().zip(code).for_each(|(byte, original)| *byte = *original);
        }
        bytes
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_le_bytes(bytes))
    }

    /// Up to its zero, if that is among so many bytes.
    pub fn text(&self, address: u64, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = self.read(address, limit);
        bytes.truncate(memchr::memchr(0, &bytes)?);
        Some(bytes)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, address)?;
        for (&at, (code, _)) in self.traps.range_mut(address..address + bytes.len() as u64) {
            code.iter_mut().zip(&bytes[(at - address) as usize..]).for_each(|(original, byte)| *original = *byte);
            self.file.write_all_at(&cpu::TRAP, at)?;
        }
        Ok(())
    }

    pub(super) fn set_traps(&mut self, owner: Owner, addresses: &[u64]) -> Result<(), u64> {
        let (bit, mut result) = (1 << owner as u8, Ok(()));
        self.traps.values_mut().for_each(|(_, owners)| *owners &= !bit);
        for &address in addresses {
            let mut code = cpu::TRAP;
            if let Some((_, owners)) = self.traps.get_mut(&address) {
                *owners |= bit;
            } else if self
                .file
                .read_exact_at(&mut code, address)
                .and_then(|()| self.file.write_all_at(&cpu::TRAP, address))
                .is_ok()
            {
                self.traps.insert(address, (code, bit));
            } else {
                result = Err(address);
            }
        }
        for (address, (code, _)) in self.traps.extract_if(.., |_, (_, owners)| *owners == 0) {
            let _ = self.file.write_all_at(&code, address);
            self.retired.insert(address, code);
        }
        result
    }

    pub fn has_trap(&self, address: u64) -> bool {
        self.traps.contains_key(&address)
    }

    pub fn owns(&self, owner: Owner, address: u64) -> bool {
        self.traps.get(&address).is_some_and(|(_, owners)| owners & 1 << owner as u8 != 0)
    }

    pub fn has_any(&self, owner: Owner) -> bool {
        self.traps.keys().any(|&address| self.owns(owner, address))
    }

    /// One that stays while the rank runs freely.
    pub fn has_lasting_trap_in(&self, range: Range<u64>) -> bool {
        self.traps.range(range).any(|(&address, _)| self.owns(Owner::User, address) || self.owns(Owner::Hook, address))
    }

    pub fn has_had_trap(&self, address: u64) -> bool {
        self.has_trap(address) || self.retired.contains_key(&address)
    }

    pub fn forget_retired(&mut self) {
        self.retired.clear();
    }

    /// For a library that is gone: another may be there by now.
    pub fn forget(&mut self, range: Range<u64>) {
        self.traps.retain(|address, _| !range.contains(address));
    }

    /// Takes traps out, or puts them back, without forgetting them.
    pub fn arm(&self, range: Range<u64>, armed: bool) {
        for (&address, (code, _)) in self.traps.range(range) {
            let _ = self.file.write_all_at(if armed { &cpu::TRAP } else { code }, address);
        }
    }

    /// A forked child has a copy of each trap.
    pub fn clean(&self, child: i32) {
        let Ok(copy) = open(child) else { return };
        for (&address, code) in self.traps.iter().map(|(address, (code, _))| (address, code)).chain(&self.retired) {
            let _ = copy.write_all_at(code, address);
        }
    }
}
