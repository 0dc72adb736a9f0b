//! Units of compilation. Listing them reads only their headers.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use gimli::{Dwarf, UnitHeader, constants::*};

use super::functions::Outline;
use super::lines::Lines;
use super::{Entry, Memo, Object, Reader, Type, leak};

pub struct Units {
    pub dwarf: &'static Dwarf<Reader>,
    pub own: Vec<Slot>,
    /// Those of the file that several programs share.
    shared: Vec<Slot>,
    by_address: OnceLock<Vec<(Range<u64>, usize)>>,
}

pub struct Slot {
    object: &'static Object,
    dwarf: &'static Dwarf<Reader>,
    pub header: UnitHeader<Reader>,
    unit: OnceLock<Option<&'static Unit>>,
}

pub struct Unit {
    pub object: &'static Object,
    pub dwarf: &'static Dwarf<Reader>,
    pub raw: gimli::Unit<Reader>,
    /// Where the lines of a split unit are.
    pub(super) skeleton: Option<gimli::Unit<Reader>>,
    pub language: Language,
    pub(super) lines: OnceLock<Lines>,
    pub(super) outline: OnceLock<Outline>,
    pub(super) macros: Memo<String, bool>,
    pub(super) meanings: Memo<String, Vec<(Entry, String)>>,
    pub(super) types: Memo<usize, &'static Type>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Language {
    C,
    Cpp,
    Fortran,
    Other,
}

impl Object {
    pub(super) fn units(&'static self) -> &'static Units {
        self.units.get_or_init(|| {
            let dwarf = leak(self.load_dwarf());
            let slots = |dwarf: &'static Dwarf<Reader>| {
                let slot = |header| Slot { object: self, dwarf, header, unit: OnceLock::new() };
                dwarf.units().map_while(Result::ok).map(slot).collect()
            };
            Units {
                dwarf,
                own: slots(dwarf),
                shared: dwarf.sup().map(slots).unwrap_or_default(),
                by_address: OnceLock::new(),
            }
        })
    }

    pub fn unit_at(&'static self, address: u64) -> Option<&'static Unit> {
        let units = self.units();
        let all = units.by_address.get_or_init(|| units.ranges());
        let before = &all[..all.partition_point(|(range, _)| range.start <= address)];
        // An inline function that several units have is listed for each, and the linker has kept the first.
        let (last, _) = before.last().filter(|(range, _)| range.contains(&address))?;
        units.own[before[before.partition_point(|(range, _)| range.start < last.start)].1].unit()
    }
}

impl Units {
    /// The position of the unit that holds this offset.
    pub fn position(slots: &[Slot], offset: usize) -> Option<usize> {
        slots.partition_point(|slot| slot.header.offset().0 <= offset).checked_sub(1)
    }

    pub fn entry(&self, offset: usize, shared: bool) -> Option<Entry> {
        let slots = if shared { &self.shared } else { &self.own };
        let slot = &slots[Self::position(slots, offset)?];
        Entry::at(slot.unit()?, offset - slot.header.offset().0)
    }

    fn ranges(&self) -> Vec<(Range<u64>, usize)> {
        let (mut all, mut listed) = (Vec::new(), HashSet::new());
        for header in self.dwarf.debug_aranges.headers().map_while(Result::ok) {
            let Some(position) = Self::position(&self.own, header.debug_info_offset().0) else { continue };
            listed.insert(position);
            all.extend(
                header.entries().map_while(Result::ok).map(|entry| (entry.range().begin..entry.range().end, position)),
            );
        }
        // clang lists none.
        for (position, slot) in self.own.iter().enumerate().filter(|(position, _)| !listed.contains(position)) {
            let ranges = slot.glance().and_then(|unit| self.dwarf.unit_ranges(&unit).ok());
            all.extend(super::entry::kept(ranges).into_iter().map(|range| (range, position)));
        }
        all.retain(|(range, _)| range.start > 1 && !range.is_empty());
        all.sort_unstable_by_key(|(range, position)| (range.start, *position));
        all
    }
}

impl Slot {
    /// Without keeping it.
    pub fn glance(&self) -> Option<gimli::Unit<Reader>> {
        self.dwarf.unit(self.header).ok()
    }

    pub fn unit(&self) -> Option<&'static Unit> {
        *self.unit.get_or_init(|| {
            let raw = self.glance()?;
            let split = self.object.load_split(self.dwarf, &raw).and_then(|dwarf| {
                let mut units = dwarf.units().map_while(Result::ok).filter_map(|header| dwarf.unit(header).ok());
                let mut unit = units.find(|unit| unit.dwo_id == raw.dwo_id)?;
                unit.copy_relocated_attributes(&raw);
                Some((leak(dwarf), unit))
            });
            let (dwarf, raw, skeleton) = match split {
                Some((dwarf, unit)) => (dwarf, unit, Some(raw)),
                None => (self.dwarf, raw, None),
            };
            let language = match raw.entries().next_dfs().ok()??.attr_value(DW_AT_language) {
                Some(gimli::AttributeValue::Language(language)) => Language::of(language),
                _ => Language::Other,
            };
            let (lines, outline, macros, meanings, types) = Default::default();
            Some(leak(Unit {
                object: self.object,
                dwarf,
                raw,
                skeleton,
                language,
                lines,
                outline,
                macros,
                meanings,
                types,
            }))
        })
    }
}

impl Language {
    fn of(language: DwLang) -> Self {
        match language.static_string().unwrap_or_default().trim_start_matches("DW_LANG_") {
            name if name.starts_with("C_plus_plus") => Self::Cpp,
            name if name.starts_with("Fortran") => Self::Fortran,
            name if name.trim_end_matches(|digit: char| digit.is_ascii_digit()) == "C" => Self::C,
            _ => Self::Other,
        }
    }
}
