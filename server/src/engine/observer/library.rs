//! The interposer as a file. It shows a program only the names that are safe for it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use dbg_interposer::{FILE_STEM, calls, ledger};
use object::elf::Sym64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::records::Records;

/// Empty on a processor that it does not know.
pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/interposer.so"));

/// How the names of this build's files start.
pub static NAME: LazyLock<String> =
    LazyLock::new(|| format!("{FILE_STEM}{}", hex::encode(&dbg_protocol::sha256(BYTES)[..6])));

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Edition {
    pub mpi: Mpi,
    /// A program that brings its OpenMP later may bring two, and their locks must not be mixed.
    pub links_openmp: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mpi {
    Absent,
    /// Such as mpi4py, which takes a name's presence to mean that its MPI has the function.
    Possible,
    Linked,
}

/// Of the variable that holds the ledger's address.
pub fn ledger_offset() -> Option<u64> {
    Some(
        object::File::parse(BYTES)
            .ok()?
            .dynamic_symbols()
            .find(|symbol| symbol.name() == Ok(ledger::SYMBOL))?
            .address(),
    )
}

impl Edition {
    fn file_name(self) -> String {
        format!("{}-{}{}.so", *NAME, self.mpi as u8, u8::from(self.links_openmp))
    }

    fn shows(self, name: &str) -> bool {
        match name.trim_start_matches('P').starts_with("MPI_") {
            true => self.mpi == Mpi::Linked || self.mpi == Mpi::Possible && !calls::is_irreplaceable(name),
            false => self.links_openmp || name == ledger::SYMBOL,
        }
    }

    /// The loader passes over a symbol whose value is 0.
    fn bytes(self) -> Vec<u8> {
        let (mut bytes, file) = (BYTES.to_vec(), object::File::parse(BYTES).expect("it is a library"));
        let table =
            file.section_by_name(".dynsym").and_then(|section| section.file_range()).expect("it exports symbols").0;
        for symbol in file
            .dynamic_symbols()
            .filter(|symbol| symbol.is_definition() && !self.shows(symbol.name().unwrap_or_default()))
        {
            let at = table as usize
                + symbol.index().0 * size_of::<Sym64<LittleEndian>>()
                + std::mem::offset_of!(Sym64<LittleEndian>, st_value);
            bytes[at..at + size_of::<u64>()].fill(0);
        }
        bytes
    }

    /// It stays, since whoever looks at the rank later needs it.
    pub fn install(self, base: &Path) -> Result<PathBuf> {
        let folder = Records::open(base.to_str())?.into_folder();
        let path = folder.join(self.file_name());
        ensure!(
            !path.to_string_lossy().contains([' ', ':', '$']),
            "the loader cannot take the path {}",
            path.display()
        );
        ensure!(
            !statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
            "{} is mounted noexec",
            folder.display()
        );
        let bytes = self.bytes();
        if std::fs::read(&path).ok().as_deref() != Some(&bytes[..]) {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&bytes[..])?;
            // Another node may be running its own copy by now, which must not go.
            if let Err(refused) = file.persist_noclobber(&path)
                && std::fs::read(&path)? != bytes
            {
                refused.file.persist(&path)?;
            }
        }
        Ok(path)
    }
}
