//! The little that dbg needs to know about an executable or library before a debugger reads it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol};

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
