//! What executables and libraries tell of themselves. A node maps each file once and reads each part on
//! first need. Nothing is freed, so all of it is `'static`. Addresses here are those of the file, before loading.
#![expect(non_upper_case_globals, reason = "DWARF's constants have the names of its standard")]

mod cfi;
mod debug_files;
mod entry;
mod functions;
mod lines;
mod search;
mod spelling;
mod table;
mod types;
mod units;

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
pub use cfi::{Rules, Saved};
pub use entry::Entry;
pub use functions::Scope;
pub use lines::Line;
use object::read::elf::ElfFile64;
use object::{Object as _, ObjectSection, ObjectSegment};
pub use search::{Global, Statement, is_file};
pub use table::{Symbol, SymbolKind};
pub use types::{Bound, Dimension, Kind, Member, Type, nested};
pub use units::{Language, Unit};

use crate::Locked;

pub type Reader = gimli::EndianSlice<'static, gimli::LittleEndian>;
type Elf = ElfFile64<'static, object::LittleEndian>;

pub struct Object {
    pub path: PathBuf,
    elf: Elf,
    /// All that is loaded.
    pub span: Range<u64>,
    /// In seconds since 1970.
    pub built: Option<u64>,
    /// Not the user's code, even where it has debug information.
    pub is_runtime: bool,
    debug_file: OnceLock<Option<Elf>>,
    table: table::Table,
    units: OnceLock<units::Units>,
    cfi: cfi::Cfi,
    found: search::Found,
}

/// Values that are worked out once. A thread that needs one in the making waits for it.
pub struct Memo<K, V: 'static>(Mutex<HashMap<K, &'static OnceLock<V>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> Memo<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> &'static V {
        let cell = *self.0.locked().entry(key).or_insert_with(|| leak(OnceLock::new()));
        cell.get_or_init(make)
    }
}

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn map(path: &Path) -> Result<Elf> {
    Ok(Elf::parse(&leak(crate::sys::map(path)?)[..])?)
}

impl Object {
    pub fn open(path: &Path, is_runtime: bool) -> Result<&'static Self> {
        /// Device, inode and time of change.
        type Version = (u64, u64, i64, i64);
        static OPEN: Mutex<BTreeMap<Version, &'static Object>> = Mutex::new(BTreeMap::new());
        let file = path.metadata()?;
        let (key, mut open) = ((file.dev(), file.ino(), file.mtime(), file.mtime_nsec()), OPEN.locked());
        if let Some(object) = open.get(&key) {
            return Ok(object);
        }
        let object = Self::new(map(path)?, path.into(), file.mtime().try_into().ok(), is_runtime);
        Ok(open.entry(key).or_insert(object))
    }

    /// The kernel's library, which has no file and is the same in every process.
    pub fn vdso(read: impl FnOnce() -> Option<Vec<u8>>) -> Option<&'static Self> {
        static VDSO: OnceLock<Option<&'static Object>> = OnceLock::new();
        *VDSO.get_or_init(|| Some(Self::new(Elf::parse(&*read()?.leak()).ok()?, PathBuf::new(), None, true)))
    }

    fn new(elf: Elf, path: PathBuf, built: Option<u64>, is_runtime: bool) -> &'static Self {
        let start = elf.segments().map(|segment| segment.address()).min().unwrap_or(0);
        let end = elf.segments().map(|segment| segment.address() + segment.size()).max().unwrap_or(0);
        let (debug_file, table, units, cfi, found) = Default::default();
        leak(Self { path, elf, span: start..end, built, is_runtime, debug_file, table, units, cfi, found })
    }

    pub fn entry_point(&self) -> u64 {
        self.elf.entry()
    }

    /// The address and content of a section that is stored as it is loaded.
    pub fn section(&self, name: &str) -> Option<(u64, &'static [u8])> {
        let section = self.elf.section_by_name(name)?;
        Some((section.address(), section.data().ok()?))
    }

    /// What tells this build from another, and where it is loaded.
    pub fn signature(&self) -> Option<(u64, &'static [u8])> {
        self.section(".note.gnu.build-id").or_else(|| self.section(".eh_frame_hdr"))
    }

    pub fn has_thread_storage(&self) -> bool {
        [".tbss", ".tdata"].iter().any(|name| self.elf.section_by_name(name).is_some())
    }

    pub fn has_debug_information(&self) -> bool {
        self.debug_elf().section_by_name(".debug_info").is_some()
    }
}
