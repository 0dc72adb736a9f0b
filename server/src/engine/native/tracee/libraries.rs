//! The program and its libraries, from the loader's own list.
//!
//! An MPI rank loads and unloads a hundred while it starts, so the list is read only when an address needs it.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Owner, Tracee};
use crate::engine::code;
use crate::engine::native::cpu;
use crate::symbols::{Memo, Object, Symbol, SymbolKind};

const DT_DEBUG: u64 = 21;
/// A list that is longer has been overwritten.
const MAX_LIBRARIES: usize = 20_000;

#[derive(Default)]
pub struct Libraries {
    /// The program comes first.
    all: Vec<Module>,
    pub is_stale: bool,
    /// Ranges that have been unloaded. `Some` if anything has changed since this was taken.
    changes: Option<Vec<Range<u64>>>,
}

/// A file where it is loaded.
#[derive(Clone, Copy)]
pub struct Module {
    pub object: &'static Object,
    /// What is added to the file's addresses.
    pub bias: u64,
    /// As the loader names it; empty for the program.
    pub name: &'static str,
    /// The loader's record of it, and the address of its dynamic section.
    pub link: (u64, u64),
    /// It was loaded with the program, and so stays.
    pub is_permanent: bool,
}

impl Module {
    pub fn span(&self) -> Range<u64> {
        self.object.span.start.wrapping_add(self.bias)..self.object.span.end.wrapping_add(self.bias)
    }

    pub fn is_vdso(&self) -> bool {
        self.object.built.is_none()
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.object.symbols_named(name).first().map(|symbol| symbol.address + self.bias)
    }
}

impl Tracee {
    pub fn auxiliary(&self, key: u64) -> Option<u64> {
        value_of(&self.auxiliary_vector(), key).filter(|&value| value != 0)
    }

    pub fn modules(&self) -> Vec<Module> {
        self.refresh();
        self.libraries.borrow().all.clone()
    }

    pub fn module_at(&self, address: u64) -> Option<Module> {
        let find = || self.libraries.borrow().all.iter().find(|module| module.span().contains(&address)).copied();
        find().filter(|module| module.is_permanent).or_else(|| {
            self.refresh();
            find()
        })
    }

    /// For when the program has just started.
    pub fn mark_modules_permanent(&self) {
        self.refresh();
        self.libraries.borrow_mut().all.iter_mut().for_each(|module| module.is_permanent = true);
    }

    /// Those that stay or, where none is known to, all.
    pub fn lasting_modules(&self) -> Vec<Module> {
        let permanent: Vec<_> =
            self.libraries.borrow().all.iter().filter(|module| module.is_permanent).copied().collect();
        if permanent.iter().any(|module| !module.name.is_empty() && !module.is_vdso()) {
            permanent
        } else {
            self.modules()
        }
    }

    /// As it opens from the rank's root folder.
    pub fn path_of(&self, module: &Module) -> String {
        if module.name.starts_with('/') && self.memory.core().is_none() {
            module.name.into()
        } else {
            module.object.path.canonicalize().unwrap_or_default().to_string_lossy().into()
        }
    }

    pub fn has_changes(&self) -> bool {
        self.libraries.borrow().changes.is_some()
    }

    /// Whether libraries have been seen to come or go since the last call.
    pub fn take_changes(&mut self) -> bool {
        self.forget_unloaded();
        self.libraries.get_mut().changes.take().is_some()
    }

    fn forget_unloaded(&mut self) {
        self.libraries
            .get_mut()
            .changes
            .iter_mut()
            .flat_map(|gone| gone.drain(..))
            .for_each(|range| self.memory.forget(range));
    }

    /// Gives the owner just these traps. Fails with an address that cannot take one, after placing the others.
    pub fn set_traps(&mut self, owner: Owner, addresses: &[u64]) -> Result<(), u64> {
        // First, since the new traps may be in a library that has taken an unloaded one's place.
        self.forget_unloaded();
        self.memory.set_traps(owner, addresses)
    }

    /// What the loader calls before and after each change.
    pub fn loader_hook(&self) -> Option<u64> {
        let program = *self.modules().first()?;
        let told = self.loader_record(&program).and_then(|record| self.memory.word(record + 16));
        told.or_else(|| {
            let Some((_, name)) = program.object.section(".interp") else {
                return program.address_of("_dl_debug_state");
            };
            let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?;
            self.open(name.to_bytes(), self.auxiliary(libc::AT_BASE)?, (0, 0))?.address_of("_dl_debug_state")
        })
    }

    pub fn is_loader_busy(&self) -> bool {
        let program = self.libraries.borrow().all.first().copied();
        program
            .and_then(|program| self.memory.word(self.loader_record(&program)? + 24))
            .is_some_and(|state| state as u32 != 0)
    }

    /// Its `r_debug`, which is absent until the loader has started.
    fn loader_record(&self, program: &Module) -> Option<u64> {
        let dynamic = program
            .object
            .section(".dynamic")
            .map(|(address, bytes)| self.memory.read(address + program.bias, bytes.len()));
        dynamic
            .map_or_else(|| program.address_of("_r_debug"), |dynamic| value_of(&dynamic, DT_DEBUG))
            .filter(|&record| record != 0)
    }

    fn refresh(&self) {
        let libraries = &mut *self.libraries.borrow_mut();
        if !std::mem::take(&mut libraries.is_stale) && !libraries.all.is_empty() {
            return;
        }
        let mut all: Vec<_> = if libraries.all.is_empty() {
            self.first_modules()
        } else {
            libraries.all.iter().filter(|module| module.is_permanent).copied().collect()
        };
        let mut next = all.first().and_then(|program| self.memory.word(self.loader_record(program)? + 8));
        for index in 0..MAX_LIBRARIES {
            let Some(link) = next.filter(|&link| link != 0) else { break };
            let record = self.memory.read(link, 32);
            let [bias, name, dynamic, following] = [0, 8, 16, 24].map(|at| word_at(&record, at).unwrap_or(0));
            next = Some(following);
            if index == 0 {
                all[0].link = (link, dynamic);
            } else if !all.iter().any(|module| module.span().contains(&dynamic)) {
                all.extend(
                    self.memory.text(name, 256).or_else(|| self.memory.text(name, libc::PATH_MAX as usize)).and_then(
                        |name| {
                            let known = libraries
                                .all
                                .iter()
                                .find(|module| module.link == (link, dynamic) && module.name.as_bytes() == name);
                            known.copied().or_else(|| self.open(&name, bias, (link, dynamic)))
                        },
                    ),
                );
            }
        }
        let is_same = |one: &Module, other: &Module| std::ptr::eq(one.object, other.object) && one.bias == other.bias;
        let gone: Vec<_> =
            libraries.all.iter().filter(|old| !all.iter().any(|new| is_same(old, new))).map(Module::span).collect();
        if !gone.is_empty() || all.len() != libraries.all.len() {
            libraries.changes.get_or_insert_default().extend(gone);
        }
        libraries.all = all;
    }

    /// Those that the kernel loads.
    fn first_modules(&self) -> Vec<Module> {
        let module =
            |object: &'static Object, bias, name| Module { object, bias, name, link: (0, 0), is_permanent: true };
        let Ok(program) = self.executable().and_then(|(path, _)| Object::open(&path, false)) else {
            return Vec::new();
        };
        let bias = self.auxiliary(libc::AT_ENTRY).map_or(0, |entry| entry.wrapping_sub(program.entry_point()));
        let vdso = self.auxiliary(libc::AT_SYSINFO_EHDR).and_then(|start| {
            let read = || Some(self.memory.read(start, (self.end_of_mapping(start)? - start) as usize));
            Object::vdso(read).map(|object| module(object, start.wrapping_sub(object.span.start), "linux-vdso.so.1"))
        });
        [module(program, bias, "")].into_iter().chain(vdso).collect()
    }

    /// A file that has been rebuilt since it was loaded is refused: traps would land amid instructions.
    fn open(&self, name: &[u8], bias: u64, link: (u64, u64)) -> Option<Module> {
        static NAMES: std::sync::LazyLock<Memo<Vec<u8>, String>> = std::sync::LazyLock::new(Memo::default);
        let (given, name) =
            (Path::new(OsStr::from_bytes(name)), NAMES.get(name.into(), || String::from_utf8_lossy(name).into()));
        let open = |path: &Path| {
            let inside = path
                .strip_prefix("/")
                .map_or_else(|_| Path::new("cwd").join(path), |path| Path::new("root").join(path));
            let is_loaded = |object: &&Object| {
                object.signature().is_none_or(|(address, bytes)| {
                    self.memory.read(address + bias, bytes.len().min(64)) == bytes[..bytes.len().min(64)]
                })
            };
            let mut paths = [path.into()].into_iter().chain(self.proc_folder().map(|folder| folder.join(inside)));
            paths.find_map(|path: PathBuf| Object::open(&path, code::is_runtime_library(name)).ok().filter(is_loaded))
        };
        // A relative name may be from an earlier working folder.
        let object = self.proc_folder().and_then(|_| open(given)).or_else(|| open(&self.file_at(link.1)?))?;
        Some(Module { object, bias, name, link, is_permanent: false })
    }

    pub fn symbol_at(&self, address: u64) -> Option<(Module, &'static Symbol)> {
        let module = self.module_at(address)?;
        Some((module, module.object.symbol_at(address - module.bias)?))
    }

    /// The name of the function that the stub at this address leads to.
    pub fn stub_target(&self, address: u64) -> Option<&'static str> {
        let module = self.module_at(address)?;
        let own = address - module.bias;
        let mut stubs = [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|name| module.object.section(name));
        let code = stubs
            .find_map(|(start, bytes)| bytes.get(own.checked_sub(start)? as usize..).filter(|rest| !rest.is_empty()))?;
        let slot = cpu::stub_slot(code, own)?;
        module.object.slots().iter().find(|(own, _)| *own == slot)?.1.ok()
    }

    /// The function that a chooser has given, as far as some slot has been filled with it.
    pub fn chosen(&self, home: &Module, chooser: &Symbol) -> Option<u64> {
        let is_function = |address: &u64| {
            home.span().contains(address)
                && home.object.unwinding_at(address - home.bias).is_some()
                && self.symbol_at(*address).is_none_or(|(_, symbol)| symbol.kind == SymbolKind::Code)
        };
        self.modules().iter().find_map(|module| {
            let fits = |target: &Result<&str, u64>| {
                *target == Ok(chooser.name) || module.bias == home.bias && *target == Err(chooser.address)
            };
            let slots = module.object.slots().iter().filter(|(_, target)| fits(target));
            slots.filter_map(|(slot, _)| self.memory.word(slot + module.bias)).find(is_function)
        })
    }

    /// Where a thread has its copy of a module's thread-local variable. `None` before its first use.
    pub fn thread_local(&self, tid: i32, link: u64, offset: u64) -> Option<u64> {
        let modules = self.modules();
        let module = modules.iter().find(|module| module.link.0 == link)?;
        // The C library describes its structures for debuggers: a field's size, count and offset.
        let field = modules.iter().find_map(|module| module.address_of("_thread_db_link_map_l_tls_modid"));
        let number = match field {
            _ if module.name.is_empty() => 1,
            Some(field) => self.memory.word(link + (self.memory.word(field + 4)? >> 32))?,
            None if module.is_permanent => {
                modules.iter().filter(|own| own.object.has_thread_storage()).position(|own| own.link.0 == link)? as u64
                    + 1
            }
            None => return None,
        };
        let table = self.memory.word(cpu::thread_table(tid, &self.registers(tid)?))?;
        let block = self
            .memory
            .word(table + 16 * number)
            .filter(|_| self.memory.word(table.wrapping_sub(16)) >= Some(number))?;
        (block != 0 && block != u64::MAX).then(|| block + offset)
    }
}

fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// In a list of keys and values.
fn value_of(pairs: &[u8], key: u64) -> Option<u64> {
    word_at(pairs.chunks(16).find(|pair| word_at(pair, 0) == Some(key))?, 8)
}
