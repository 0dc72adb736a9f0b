//! A unit's functions with their blocks and inlined calls, and its names outside functions.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{AttributeValue, constants::*};

use super::lines::Row;
use super::{Entry, Language, Object, Unit};

/// What one pass over a unit finds. Entries are known by their offsets.
#[derive(Default)]
pub struct Outline {
    pub functions: Vec<Function>,
    by_address: Vec<(Range<u64>, usize)>,
    /// Namespaces, classes and modules, each with all that it holds.
    containers: Vec<Range<usize>>,
    /// All else that may have a name outside functions.
    pub declared: Vec<usize>,
    /// Whether variables move, as they do in optimised code.
    is_optimised: bool,
}

pub struct Function {
    unit: &'static Unit,
    offset: usize,
    scope: OnceLock<Scope>,
}

/// A function, an inlined call or a block.
pub struct Scope {
    pub entry: Entry,
    pub ranges: Vec<Range<u64>>,
    inner: OnceLock<Vec<Scope>>,
    name: OnceLock<Option<String>>,
    variables: OnceLock<Vec<(&'static str, Entry)>>,
    nearby: OnceLock<Vec<(&'static str, Entry, bool)>>,
    call_sites: OnceLock<Vec<Entry>>,
}

impl Unit {
    pub(super) fn outline(&'static self) -> &'static Outline {
        self.outline.get_or_init(|| {
            let mut outline = Outline::default();
            // What was read before a fault still holds.
            let _ = self.survey(&mut outline);
            outline.by_address.sort_unstable_by_key(|(range, _)| range.start);
            outline
        })
    }

    fn survey(&'static self, outline: &mut Outline) -> gimli::Result<()> {
        let mut entries = self.raw.entries_raw(None)?;
        // For each entry that this one is in: its place among the containers, and whether it is a function.
        let mut parents = Vec::<(Option<usize>, bool)>::new();
        while !entries.is_empty() {
            let offset = entries.next_offset().0;
            let Some(form) = entries.read_abbreviation()? else {
                parents
                    .pop()
                    .and_then(|(container, _)| container)
                    .inspect(|&index| outline.containers[index].end = offset);
                continue;
            };
            entries.skip_attributes(form.attributes())?;
            let form_of = |name| form.attributes().iter().find(|own| own.name() == name).map(|own| own.form());
            let (tag, in_function) = (form.tag(), parents.last().is_some_and(|parent| parent.1));
            outline.is_optimised |= matches!(form_of(DW_AT_location), Some(DW_FORM_sec_offset | DW_FORM_loclistx));
            let is_instance_member = tag == DW_TAG_member && form_of(DW_AT_declaration).is_none();
            if !in_function
                && !is_instance_member
                && (tag == DW_TAG_variable || form_of(DW_AT_name).or(form_of(DW_AT_import)).is_some())
            {
                outline.declared.push(offset);
            }
            if tag == DW_TAG_subprogram && form_of(DW_AT_low_pc).or(form_of(DW_AT_ranges)).is_some() {
                let ranges = Entry::at(self, offset).map(|entry| entry.ranges()).unwrap_or_default();
                outline.by_address.extend(ranges.iter().map(|range| (range.clone(), outline.functions.len())));
                outline.functions.extend(ranges.first().map(|_| Function {
                    unit: self,
                    offset,
                    scope: OnceLock::new(),
                }));
            }
            if form.has_children() {
                let contains = [
                    DW_TAG_namespace,
                    DW_TAG_module,
                    DW_TAG_class_type,
                    DW_TAG_structure_type,
                    DW_TAG_union_type,
                    DW_TAG_subprogram,
                ]
                .contains(&tag);
                parents.push((contains.then_some(outline.containers.len()), in_function || tag == DW_TAG_subprogram));
                outline.containers.extend(contains.then_some(offset..offset));
            }
        }
        Ok(())
    }
}

impl Object {
    pub fn function_at(&'static self, address: u64) -> Option<&'static Scope> {
        let outline = self.unit_at(address)?.outline();
        let before = &outline.by_address[..outline.by_address.partition_point(|(range, _)| range.start <= address)];
        outline.functions[before.last().filter(|(range, _)| range.contains(&address))?.1].scope()
    }
}

impl Function {
    pub fn scope(&'static self) -> Option<&'static Scope> {
        self.scope
            .get()
            .or_else(|| Entry::at(self.unit, self.offset).map(|entry| self.scope.get_or_init(|| Scope::read(entry))))
    }
}

impl Entry {
    /// The namespaces, classes, modules and functions around its declaration, from the innermost.
    pub fn containers(&self) -> impl Iterator<Item = Entry> + use<> {
        let declared = self.lineage().last().unwrap_or(self.clone());
        let (unit, offset) = (declared.unit, declared.offset());
        let all = &unit.outline().containers;
        let around = all[..all.partition_point(|range| range.start < offset)]
            .iter()
            .rev()
            .filter(move |range| range.contains(&offset));
        around.filter_map(move |range| Entry::at(unit, range.start))
    }

    pub fn qualified_name(&self) -> Option<String> {
        let outer = self.containers().take_while(|outer| {
            outer.tag() != DW_TAG_subprogram
                || self.unit.language == Language::Fortran
                    && self.tag() == DW_TAG_subprogram
                    && !self.has(DW_AT_artificial)
        });
        let anonymous = |outer: &Entry| (outer.tag() == DW_TAG_namespace).then_some("(anonymous namespace)");
        let names =
            outer.filter(|_| self.unit.language != Language::C).filter_map(|outer| outer.name().or(anonymous(&outer)));
        Some(names.fold(self.name()?.into(), |inner: String, outer| format!("{outer}::{inner}")))
    }
}

impl Scope {
    fn read(entry: Entry) -> Self {
        let (inner, name, variables, nearby, call_sites) = Default::default();
        Self { ranges: entry.ranges(), entry, inner, name, variables, nearby, call_sites }
    }

    /// The blocks and inlined calls that are directly in it.
    pub fn inner(&self) -> &[Scope] {
        self.inner.get_or_init(|| {
            let (mut inner, mut open) = (Vec::new(), self.entry.children());
            open.reverse();
            while let Some(entry) = open.pop() {
                if [DW_TAG_lexical_block, DW_TAG_inlined_subroutine].contains(&entry.tag()) {
                    match Self::read(entry) {
                        // A block without code of its own may hold some that have.
                        empty if empty.ranges.is_empty() => open.extend(empty.entry.children().into_iter().rev()),
                        scope => inner.push(scope),
                    }
                }
            }
            inner
        })
    }

    /// The records of the calls that it makes, also in its blocks and inlined calls.
    pub fn call_sites(&self) -> &[Entry] {
        self.call_sites.get_or_init(|| {
            let (mut open, mut sites) = (self.entry.children(), Vec::new());
            while let Some(entry) = open.pop() {
                match entry.tag() {
                    DW_TAG_call_site | DW_TAG_GNU_call_site => sites.push(entry),
                    DW_TAG_lexical_block | DW_TAG_inlined_subroutine => open.extend(entry.children()),
                    _ => {}
                }
            }
            sites
        })
    }

    pub fn is_block(&self) -> bool {
        self.entry.tag() == DW_TAG_lexical_block
    }

    pub fn is_inlined(&self) -> bool {
        self.entry.tag() == DW_TAG_inlined_subroutine
    }

    pub fn contains(&self, address: u64) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }

    pub fn start(&self) -> u64 {
        self.ranges.first().map_or(0, |range| range.start)
    }

    /// This scope, and those in it that hold the address.
    pub fn down_to(&'static self, address: u64) -> impl Iterator<Item = &'static Self> {
        std::iter::successors(Some(self), move |scope| scope.inner().iter().find(|inner| inner.contains(address)))
    }

    fn demangled(&self, parameters: bool) -> Option<&'static str> {
        let linked = self
            .entry
            .lineage()
            .find_map(|entry| entry.text(DW_AT_linkage_name).or(entry.text(DW_AT_MIPS_linkage_name)))?;
        Some(self.entry.unit.object.readable(linked, parameters)).filter(|&name| name != linked)
    }

    pub fn name(&self) -> Option<&str> {
        let name = || {
            self.demangled(false)
                .map(|name| name.trim_end_matches(" const").into())
                .or_else(|| self.entry.qualified_name())
        };
        self.name.get_or_init(name).as_deref()
    }

    /// With the types of its parameters, in C++.
    pub fn signature(&self) -> Option<&'static str> {
        self.demangled(true)
    }

    /// Where an inlined call stands.
    pub fn call_site(&self) -> Option<(&'static str, u32)> {
        let Some(AttributeValue::FileIndex(file)) = self.entry.attribute(DW_AT_call_file) else { return None };
        Some((self.entry.unit.file(file)?, self.entry.number(DW_AT_call_line)? as u32))
    }

    pub fn is_main_program(&self) -> bool {
        self.entry.has(DW_AT_main_subprogram) || self.name() == Some("main")
    }

    fn rows(&self) -> impl Iterator<Item = &'static Row> {
        let rows =
            self.ranges.first().filter(|_| !self.is_inlined()).map_or(&[][..], |range| self.entry.unit.rows_in(range));
        rows.iter().filter(|row| row.line > 0)
    }

    /// If so, the locations of its arguments hold from its start.
    pub fn is_optimised(&self) -> bool {
        self.entry.unit.outline().is_optimised || self.rows().nth(1).is_some_and(|row| row.address == self.start())
    }

    /// Where its arguments are in place.
    pub fn body(&self) -> u64 {
        let second = || self.rows().find(|row| row.address > self.start() && row.is_statement && !self.is_optimised());
        self.rows().find(|row| row.ends_prologue).or_else(second).map_or(self.start(), |row| row.address)
    }

    /// What this function and those around it declare or import, with whether that is in a block.
    pub fn nearby(&self) -> &[(&'static str, Entry, bool)] {
        self.nearby.get_or_init(|| {
            let hosts =
                self.entry.containers().filter(|outer| [DW_TAG_subprogram, DW_TAG_module].contains(&outer.tag()));
            let (mut open, mut all): (Vec<_>, Vec<_>) =
                (self.entry.lineage().chain(hosts).map(|entry| (entry, false)).collect(), Vec::new());
            while let Some((parent, in_block)) = open.pop() {
                for entry in parent.children() {
                    let imported = entry.follow(DW_AT_import).and_then(|import| import.name());
                    // `extern` only names a global.
                    let is_global = entry.has(DW_AT_declaration) || parent.tag() == DW_TAG_module && imported.is_none();
                    // After `use m, new => old`, neither name means what it seems to.
                    let names = entry.name().into_iter().chain(imported.filter(|&name| Some(name) != entry.name()));
                    all.extend(names.filter(|_| !is_global).map(|name| (name, entry.clone(), in_block)));
                    let in_block = in_block || entry.tag() == DW_TAG_lexical_block;
                    open.extend(
                        [DW_TAG_lexical_block, DW_TAG_enumeration_type, DW_TAG_common_block, DW_TAG_imported_module]
                            .contains(&entry.tag())
                            .then_some((entry, in_block)),
                    );
                }
            }
            all
        })
    }

    /// With its arguments. An instance may leave out those that were optimised away.
    pub fn variables(&self) -> &[(&'static str, Entry)] {
        self.variables.get_or_init(|| {
            let own = self.entry.children();
            let covered: Vec<_> = own
                .iter()
                .filter_map(|entry| entry.follow(DW_AT_abstract_origin))
                .map(|origin| origin.offset())
                .collect();
            let inherited =
                self.entry.follow(DW_AT_abstract_origin).map(|origin| origin.children()).unwrap_or_default();
            let all = own.into_iter().chain(inherited.into_iter().filter(|entry| !covered.contains(&entry.offset())));
            let flat = all.flat_map(|entry| {
                if [DW_TAG_GNU_formal_parameter_pack, DW_TAG_common_block].contains(&entry.tag()) {
                    entry.children()
                } else {
                    vec![entry]
                }
            });
            let variables = flat.filter(|entry| {
                [DW_TAG_variable, DW_TAG_formal_parameter, DW_TAG_constant].contains(&entry.tag())
                    && !entry.has(DW_AT_declaration)
            });
            variables.filter_map(|entry| Some((entry.name()?, entry))).collect()
        })
    }
}
