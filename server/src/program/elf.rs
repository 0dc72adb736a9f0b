//! The little that dbg needs to know about an executable or library before a debugger reads it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

#[derive(Default)]
pub struct Elf {
    /// The size of its debug information, in itself or in a file that it links to beside it.
    pub debug_bytes: u64,
    pub calls_mpi: bool,
}

pub fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == object::elf::ELFMAG
}

/// The processor that it is for, as Rust names it. `None` for a script.
pub fn architecture(path: &Path) -> Option<String> {
    let bytes = crate::sys::map(path).ok()?;
    Some(format!("{:?}", object::File::parse(&*bytes).ok()?.architecture()).to_lowercase())
}

impl Elf {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = crate::sys::map(path)?;
        let file = object::File::parse(&*bytes)?;
        let beside = || {
            let name = std::str::from_utf8(file.gnu_debuglink().ok()??.0).ok()?;
            let folder = path.canonicalize().ok()?.parent()?.to_owned();
            [folder.join(name), folder.join(".debug").join(name)]
                .iter()
                .find_map(|path| Some(path.metadata().ok()?.len()))
        };
        let is_init = |name: &str| name.to_ascii_lowercase().starts_with("mpi_init");
        Ok(Self {
            debug_bytes: file.section_by_name(".debug_info").map(|section| section.size()).or_else(beside).unwrap_or(0),
            calls_mpi: file.dynamic_symbols().any(|symbol| symbol.name().is_ok_and(is_init)),
        })
    }
}

/// Of a program for this processor that glibc's loader starts.
pub struct Linking {
    pub needed: Vec<String>,
}

impl Linking {
    pub fn read(path: &Path) -> Option<Self> {
        let bytes = crate::sys::map(path).ok()?;
        let file = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
        let loader = String::from_utf8_lossy(file.section_by_name(".interp")?.data().ok()?);
        loader.contains("/ld-linux").then_some(Self { needed: needed(&file).ok()? })
    }
}

/// The names of the libraries that it links to.
pub fn needed(file: &ElfFile64<Endianness>) -> Result<Vec<String>> {
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let Some((entries, names)) = sections.dynamic(endian, file.data())? else { return Ok(Vec::new()) };
    let names = sections.strings(endian, file.data(), names)?;
    let needed = entries.iter().filter(|entry| entry.tag(endian) == object::elf::DT_NEEDED);
    Ok(needed
        .filter_map(|entry| entry.string(endian, names).ok())
        .map(|name| String::from_utf8_lossy(name).into())
        .collect())
}

/// Those of `names` that the file defines.
pub fn defined(path: &Path, names: &[String]) -> Result<Vec<String>> {
    let bytes = crate::sys::map(path)?;
    let file = object::File::parse(&*bytes)?;
    let mut found = Vec::new();
    for symbol in file.dynamic_symbols().chain(file.symbols()).filter(|symbol| !symbol.is_undefined()) {
        let name = symbol.name_bytes().unwrap_or_default();
        found.extend(names.iter().find(|wanted| wanted.as_bytes() == name).cloned());
    }
    found.sort();
    found.dedup();
    Ok(found)
}
