//! Finds functions, variables and lines by name.
//!
//! Building an index would mean parsing every unit. Instead, the raw bytes are searched for the name,
//! which is a hundred times as quick, and only units that mention it are parsed.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use gimli::{Section, constants::*};
use memchr::memmem;

use super::table::{base_name, names};
use super::units::{Slot, Units};
use super::{Entry, Language, Memo, Object, Scope, SymbolKind, Unit, lines};

#[derive(Default)]
pub struct Found {
    functions: Memo<String, Vec<&'static Scope>>,
    variables: Memo<String, Vec<(Entry, String)>>,
    definitions: Memo<&'static str, bool>,
    all_variables: OnceLock<Vec<Global>>,
    lines: Memo<(String, u32), Option<Vec<Statement>>>,
}

/// A variable outside functions, with its file and full name.
pub type Global = (&'static str, String, Entry);

#[derive(Clone)]
pub struct Statement {
    pub address: u64,
    pub path: &'static str,
    pub line: u32,
    /// The line before it was moved past a function's prologue.
    pub written: u32,
}

/// More places than this in the table of strings, and it is quicker to parse all units.
const MAX_SPELLINGS: usize = 32;

/// Gives the pages back afterwards, so that a search costs no memory.
fn offsets(bytes: &'static [u8], patterns: &[Vec<u8>]) -> Vec<usize> {
    let found = patterns.iter().flat_map(|pattern| memmem::find_iter(bytes, pattern)).collect();
    crate::sys::release(bytes);
    found
}

/// Whether the user's name for a file fits this path.
pub fn is_file(path: &str, wanted: &str) -> bool {
    let real = |path: &str| std::path::Path::new(path).canonicalize().ok();
    std::path::Path::new(path).ends_with(wanted.trim_start_matches("./"))
        || wanted.starts_with('/')
            && path.ends_with(crate::program::file_name(wanted))
            && real(path).is_some_and(|path| Some(path) == real(wanted))
}

impl Object {
    fn mentioning(&'static self, name: &str) -> Vec<&'static Unit> {
        let Units { dwarf, own, .. } = self.units();
        let spellings = [format!("{name}\0").into_bytes(), format!("{name}<").into_bytes()];
        let strings = dwarf.debug_str.reader().slice();
        // A longer word with this end may share its bytes, but only such as end with a zero.
        let is_whole = |&at: &usize| at == 0 || strings[at - 1] == 0 || strings[at + name.len()] == 0;
        let mut patterns: Vec<_> = offsets(strings, &spellings)
            .into_iter()
            .filter(is_whole)
            .map(|at| (at as u32).to_le_bytes().to_vec())
            .collect();
        let everything = || own.iter().filter_map(Slot::unit).collect();
        let is_split = own.first().and_then(Slot::glance).is_some_and(|unit| unit.dwo_id.is_some());
        if dwarf.sup().is_some() || is_split || patterns.len() > MAX_SPELLINGS {
            return everything();
        }
        // clang refers to a string by its place in a table of the unit.
        let in_tables = offsets(dwarf.debug_str_offsets.reader().slice(), &patterns);
        patterns.push(spellings[0].clone());
        let mut positions: BTreeSet<_> = offsets(dwarf.debug_info.reader().slice(), &patterns)
            .into_iter()
            .filter_map(|at| Units::position(own, at))
            .collect();
        if !in_tables.is_empty() {
            let mut bases: Vec<_> = own
                .iter()
                .enumerate()
                .filter_map(|(position, slot)| Some((slot.glance()?.str_offsets_base.0, position)))
                .collect();
            bases.sort_unstable();
            positions.extend(
                in_tables
                    .iter()
                    .filter_map(|at| Some(bases[..bases.partition_point(|(base, _)| base <= at)].last()?.1)),
            );
        }
        let units: Vec<_> = positions.into_iter().filter_map(|position| own[position].unit()).collect();
        // With link-time optimisation, the code is in other units than the names.
        let has_code_elsewhere =
            |unit: &&'static Unit| unit.outline().functions.is_empty() && self.is_optimised_whole();
        if units.iter().any(has_code_elsewhere) { everything() } else { units }
    }

    fn is_optimised_whole(&'static self) -> bool {
        let name = |slot: &Slot| slot.glance()?.name;
        self.units().own.iter().any(|slot| name(slot).is_none_or(|name| name.slice() == b"<artificial>"))
    }

    /// With their inlined instances.
    pub fn functions_named(&'static self, wanted: &str) -> &'static [&'static Scope] {
        fn collect(scope: &'static Scope, fits: &impl Fn(&Scope) -> bool, found: &mut Vec<&'static Scope>) {
            let mut open = vec![scope];
            while let Some(scope) = open.pop() {
                found.extend(Some(scope).filter(|scope| !scope.is_block() && fits(scope)));
                open.extend(scope.inner().iter().rev());
            }
        }
        self.found.functions.get(wanted.into(), || {
            let symbols = self.symbols_named(wanted).iter().filter(|symbol| symbol.kind == SymbolKind::Code);
            let mut found: Vec<_> = symbols.filter_map(|symbol| self.function_at(symbol.address)).collect();
            let (base, lower) = (base_name(wanted), wanted.to_lowercase());
            let fits = |scope: &Scope| match scope.entry.unit.language {
                Language::Fortran => scope.name().is_some_and(|name| names(&name.to_lowercase(), &lower)),
                _ => {
                    scope.entry.name().is_some_and(|name| name.starts_with(base))
                        && [scope.name(), scope.signature().filter(|_| wanted.contains('('))]
                            .into_iter()
                            .flatten()
                            .any(|name| names(name, wanted))
                }
            };
            for spelling in BTreeSet::from([base, base_name(&lower)]) {
                let functions = self.mentioning(spelling).into_iter().flat_map(|unit| &unit.outline().functions);
                functions.filter_map(|function| function.scope()).for_each(|scope| collect(scope, &fits, &mut found));
            }
            found.sort_by_key(|scope| scope.start());
            found.dedup_by_key(|scope| scope.start());
            found
        })
    }

    /// The definitions outside functions that have this last name, each with its full name.
    pub fn variables_named(&'static self, name: &str) -> &'static [(Entry, String)] {
        self.found.variables.get(name.into(), || {
            self.mentioning(name)
                .into_iter()
                .flat_map(|unit| unit.meanings(name))
                .filter(|(entry, _)| entry.is_definition())
                .cloned()
                .collect()
        })
    }

    /// Whether anything of this last name is more than declared.
    pub fn defines(&'static self, name: &'static str) -> bool {
        *self.found.definitions.get(name, || {
            let mut meanings = self.mentioning(name).into_iter().flat_map(|unit| unit.meanings(name));
            meanings.any(|(entry, _)| !entry.has(DW_AT_declaration))
        })
    }

    /// The statements of the first line from this one on that has any, one for each block. `None` if there is no such file.
    pub fn statements_from(&'static self, file: &str, line: u32) -> Option<&'static [Statement]> {
        let search = || {
            let units = self.units_with_file(file)?;
            let statements = units.iter().flat_map(|unit| unit.statements_in(|path| is_file(path, file)));
            let mut all: Vec<_> = statements
                .filter(|(_, row)| row.line >= line)
                .map(|(path, row)| Statement { address: row.address, path, line: row.line, written: row.line })
                .collect();
            let (first, mut blocks) = (all.iter().map(|statement| statement.line).min(), BTreeSet::new());
            all.retain(|statement| Some(statement.line) == first);
            all.sort_by_key(|statement| statement.address);
            all.retain_mut(|statement| {
                let Some(function) = self.function_at(statement.address) else { return blocks.insert(0) };
                let named = function
                    .down_to(statement.address)
                    .filter(|scope| !scope.is_block() || !scope.variables().is_empty());
                let block = named.last().map_or(0, |scope| std::ptr::from_ref(scope).addr());
                if statement.address == function.start() && function.body() != function.start() {
                    statement.address = function.body();
                    statement.line =
                        function.entry.unit.line_at(statement.address).map_or(statement.line, |line| line.line);
                }
                blocks.insert(block)
            });
            Some(all)
        };
        self.found.lines.get((file.into(), line), search).as_deref()
    }

    fn units_with_file(&'static self, file: &str) -> Option<Vec<&'static Unit>> {
        let Units { dwarf, own, .. } = self.units();
        let name = [format!("{}\0", crate::program::file_name(file)).into_bytes()];
        let sections = [dwarf.debug_line_str.reader(), dwarf.debug_line.reader(), dwarf.debug_str.reader()];
        sections.iter().find(|section| !offsets(section.slice(), &name).is_empty())?;
        let has_file = |unit: gimli::Unit<_>| {
            let is_named = |entry: &gimli::FileEntry<_>| {
                dwarf
                    .attr_string(&unit, entry.path_name())
                    .is_ok_and(|own: super::Reader| own.ends_with(&name[0][..name[0].len() - 1]))
            };
            unit.line_program.iter().any(|program| program.header().file_names().iter().any(is_named))
                && lines::files(dwarf, &unit).iter().any(|path| is_file(path, file))
        };
        Some(own.iter().filter(|slot| slot.glance().is_some_and(has_file)).filter_map(Slot::unit).collect())
            .filter(|units: &Vec<_>| !units.is_empty())
    }

    /// This parses every unit.
    pub fn variables(&'static self) -> &'static [Global] {
        self.found.all_variables.get_or_init(|| {
            let units = self.units().own.iter().filter_map(Slot::unit);
            let entries = units
                .flat_map(|unit| unit.outline().declared.iter().filter_map(move |&offset| Entry::at(unit, offset)));
            Vec::from_iter(entries.filter(Entry::is_definition).filter_map(|entry| {
                let file = entry.lineage().find_map(|entry| entry.unit.file(entry.number(DW_AT_decl_file)?))?;
                Some((file, entry.qualified_name()?, entry))
            }))
        })
    }

    pub fn source_files(&'static self) -> impl Iterator<Item = String> {
        let Units { dwarf, own, .. } = self.units();
        own.iter()
            .filter_map(Slot::glance)
            .flat_map(|unit| lines::files(dwarf, &unit))
            .filter(|path| !path.is_empty() && !path.ends_with('>'))
    }
}

impl Unit {
    /// All that has this last name outside functions, each with its full name.
    pub fn meanings(&'static self, name: &str) -> &'static [(Entry, String)] {
        self.meanings.get(name.into(), || {
            let entries = self.outline().declared.iter().filter_map(|&offset| Entry::at(self, offset));
            let is_named = |entry: &Entry| entry.name().or_else(|| entry.follow(DW_AT_import)?.name()) == Some(name);
            let full = |entry: &Entry| entry.qualified_name().or_else(|| entry.follow(DW_AT_import)?.qualified_name());
            entries.filter(is_named).filter_map(|entry| full(&entry).map(|name| (entry, name))).collect()
        })
    }

    /// With `-g3`, gdb expands macros.
    pub fn may_have_macro(&'static self, name: &str) -> bool {
        *self.macros.get(name.into(), || {
            let sections =
                [self.dwarf.debug_str.reader(), self.dwarf.debug_macro.reader(), self.dwarf.debug_macinfo.reader()];
            let is_defined = |bytes: &'static [u8]| {
                offsets(bytes, &[format!("{name} ").into()])
                    .iter()
                    .any(|&at| at == 0 || !bytes[at - 1].is_ascii_alphabetic() && bytes[at - 1] != b' ')
            };
            let root = Entry::at(self, self.raw.header_size());
            root.is_some_and(|root| {
                [DW_AT_macros, DW_AT_GNU_macros, DW_AT_macro_info].into_iter().any(|own| root.has(own))
            }) && sections.iter().any(|section| is_defined(section.slice()))
        })
    }
}
