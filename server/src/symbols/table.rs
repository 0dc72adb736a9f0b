//! The linker's symbols.

use std::sync::OnceLock;

use cpp_demangle::DemangleOptions;
use object::{Object as _, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolFlags};

use super::{Memo, Object};

#[derive(Default)]
pub struct Table {
    by_address: OnceLock<Vec<Symbol>>,
    by_name: Memo<String, Vec<Symbol>>,
    slots: OnceLock<Vec<(u64, Result<&'static str, u64>)>>,
    demangled: Memo<(&'static str, bool), String>,
}

#[derive(Clone, Copy)]
pub struct Symbol {
    pub name: &'static str,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    is_local: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SymbolKind {
    Code,
    /// Code that chooses the function of this name, as the C library has for `memcpy`.
    Chooser,
    Data,
}

impl Object {
    fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.debug_elf().symbols().chain(self.elf.dynamic_symbols()).filter_map(|symbol| {
            let kind = match (symbol.kind(), symbol.flags()) {
                _ if symbol.section_index().is_none() => return None,
                (_, SymbolFlags::Elf { st_info, .. }) if st_info.st_type() == object::elf::STT_GNU_IFUNC => {
                    SymbolKind::Chooser
                }
                (object::SymbolKind::Text, _) => SymbolKind::Code,
                (object::SymbolKind::Data, _) => SymbolKind::Data,
                _ => return None,
            };
            let name = symbol.name().ok()?;
            let name = name.split_once('@').map_or(name, |(name, _version)| name);
            Some(Symbol { name, address: symbol.address(), size: symbol.size(), kind, is_local: symbol.is_local() })
        })
    }

    pub fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let all = self.table.by_address.get_or_init(|| {
            let mut all: Vec<_> = self.symbols().collect();
            // Of several names, the one that users write: `getenv` and `MPI_Send`.
            all.sort_unstable_by_key(|own| {
                (own.address, own.size == 0, own.is_local, own.name.starts_with('_'), own.name.len(), own.name)
            });
            all.dedup_by_key(|symbol| symbol.address);
            all.shrink_to_fit();
            all
        });
        let last = all[..all.partition_point(|symbol| symbol.address <= address)].last()?;
        (address - last.address < last.size.max(1)).then_some(last)
    }

    /// The first symbol for each of these names that the file defines.
    pub fn defining<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Vec<Symbol> {
        let mut found: Vec<_> = self.symbols().filter(|symbol| names.clone().any(|name| name == symbol.name)).collect();
        found.sort_by_key(|symbol| symbol.name);
        found.dedup_by_key(|symbol| symbol.name);
        found
    }

    /// By the linker's name, or by that in a C++ source.
    pub fn symbols_named(&self, wanted: &str) -> &'static [Symbol] {
        self.table.by_name.get(wanted.into(), || {
            let base = base_name(wanted).trim_start_matches('~');
            let part = if base.starts_with("operator") { String::new() } else { format!("{}{base}", base.len()) };
            let fits = |name: &str| {
                let is_candidate = name.starts_with("_Z") && name.contains(&part) && !name.contains(".cold");
                name == wanted
                    || is_candidate && demangle(name, wanted.contains('(')).is_some_and(|name| names(&name, wanted))
            };
            let mut found: Vec<_> = self.symbols().filter(|symbol| fits(symbol.name)).collect();
            found.sort_by_key(|symbol| symbol.address);
            found.dedup_by_key(|symbol| symbol.address);
            found
        })
    }

    /// As it is in the source, with or without the types of a function's parameters.
    pub fn readable(&self, name: &'static str, parameters: bool) -> &'static str {
        if !name.starts_with("_Z") {
            return name;
        }
        self.table.demangled.get((name, parameters), || demangle(name, parameters).unwrap_or(name.into()))
    }

    /// The words that the loader fills: each with the address of a symbol, or with what the chooser at an address returns.
    pub fn slots(&self) -> &[(u64, Result<&'static str, u64>)] {
        self.table.slots.get_or_init(|| {
            let symbols = self.elf.dynamic_symbol_table();
            let slot = |(address, relocation): (u64, object::Relocation)| match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    Some((address, Ok(symbols?.symbol_by_index(index).ok()?.name().ok()?)))
                }
                _ => {
                    let target = relocation.addend() as u64;
                    self.symbol_at(target)
                        .filter(|symbol| symbol.kind == SymbolKind::Chooser)
                        .map(|_| (address, Err(target)))
                }
            };
            self.elf.dynamic_relocations().into_iter().flatten().filter_map(slot).collect()
        })
    }
}

fn demangle(name: &str, parameters: bool) -> Option<String> {
    let options = DemangleOptions::new().no_return_type();
    let options = if parameters { options } else { options.no_params() };
    cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(&options).ok()
}

/// `far::twice<int>(int)` without its template's arguments and its parameters.
fn plain(name: &str) -> String {
    let (name, operator) = name.split_at(name.find("operator").unwrap_or(name.len()));
    let mut depth = 0;
    let outside = |&letter: &char| {
        let before = depth;
        depth += i32::from("<([".contains(letter)) - i32::from(">)]".contains(letter));
        before == 0 && depth == 0
    };
    name.chars().filter(outside).chain(operator.chars()).collect()
}

/// The last word of a name: `twice`.
pub fn base_name(name: &str) -> &str {
    let word = plain(name).rsplit("::").next().unwrap_or_default().trim_end_matches(" const").trim().to_owned();
    name.rfind(&word).map_or(name, |at| &name[at..at + word.len()])
}

/// Whether `wanted` names this function. As in gdb, it may leave out outer scopes and template arguments.
pub fn names(full: &str, wanted: &str) -> bool {
    let ends = |full: &str| {
        let (full, wanted) = (full.replace(' ', ""), wanted.replace(' ', "").replace("(void)", "()"));
        let full =
            full.strip_suffix("const").filter(|rest| rest.ends_with(')') && wanted.ends_with(')')).unwrap_or(&full);
        full.strip_suffix(&wanted).is_some_and(|outer| outer.is_empty() || outer.ends_with("::"))
            || wanted.strip_prefix("::") == Some(full)
    };
    ends(full) || ends(&plain(full))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_may_leave_out_scopes_and_template_arguments() {
        for wanted in ["twice", "far::twice", "twice<int>", "::far::twice"] {
            assert!(super::names("far::twice<int>", wanted), "{wanted}");
            assert_eq!(super::base_name(wanted), "twice");
        }
        for wanted in ["wice", "near::twice", "twice<long>", "::twice"] {
            assert!(!super::names("far::twice<int>", wanted), "{wanted}");
        }
        assert!(super::names("(anonymous namespace)::Grid<3>::operator<", "Grid::operator<"));
    }
}
