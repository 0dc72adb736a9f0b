//! One entry of the debug information.

use std::ops::Range;

use gimli::{AttributeValue, DebuggingInformationEntry, Expression, RangeIter, UnitOffset, constants::*};

use super::{Reader, Unit};

#[derive(Clone)]
pub struct Entry {
    pub unit: &'static Unit,
    raw: DebuggingInformationEntry<Reader>,
}

impl Entry {
    pub fn at(unit: &'static Unit, offset: usize) -> Option<Self> {
        Some(Self { unit, raw: unit.raw.entry(UnitOffset(offset)).ok()? })
    }

    pub fn offset(&self) -> usize {
        self.raw.offset.0
    }

    pub fn tag(&self) -> DwTag {
        self.raw.tag
    }

    pub fn attribute(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.raw.attr_value(name)
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.raw.has_attr(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.raw_value().udata_value()
    }

    pub fn text(&self, name: DwAt) -> Option<&'static str> {
        self.unit.dwarf.attr_string(&self.unit.raw, self.attribute(name)?).ok()?.to_string().ok()
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        let units = self.unit.object.units();
        match self.attribute(name)? {
            AttributeValue::UnitRef(offset) => Self::at(self.unit, offset.0),
            AttributeValue::DebugInfoRef(offset) => {
                units.entry(offset.0, units.dwarf.sup().is_some_and(|shared| std::ptr::eq(shared, self.unit.dwarf)))
            }
            AttributeValue::DebugInfoRefSup(offset) => units.entry(offset.0, true),
            _ => None,
        }
    }

    /// This entry, and then those that it is an instance or the definition of.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        let origin = |entry: &Self| entry.follow(DW_AT_abstract_origin).or_else(|| entry.follow(DW_AT_specification));
        std::iter::successors(Some(self.clone()), origin).take(8)
    }

    pub fn name(&self) -> Option<&'static str> {
        self.lineage().find_map(|entry| entry.text(DW_AT_name))
    }

    /// As the linker knows it.
    pub fn linkage_name(&self) -> Option<&'static str> {
        self.lineage().find_map(|entry| entry.text(DW_AT_linkage_name)).or_else(|| self.name())
    }

    /// Of a variable.
    pub fn is_definition(&self) -> bool {
        self.tag() == DW_TAG_variable && (self.has(DW_AT_location) || self.has(DW_AT_const_value))
    }

    pub fn is_external(&self) -> bool {
        self.lineage().any(|entry| entry.has(DW_AT_external))
    }

    pub fn children(&self) -> Vec<Self> {
        let (mut children, Ok(mut cursor)) = (Vec::new(), self.unit.raw.entries_at_offset(self.raw.offset)) else {
            return Vec::new();
        };
        if self.raw.has_children && cursor.next_entry().and_then(|_| cursor.next_entry()).is_ok() {
            while let Some(raw) = cursor.current() {
                children.push(Self { unit: self.unit, raw: raw.clone() });
                if !matches!(cursor.next_sibling(), Ok(Some(_))) {
                    break;
                }
            }
        }
        children
    }

    pub fn ranges(&self) -> Vec<Range<u64>> {
        kept(self.unit.dwarf.die_ranges(&self.unit.raw, &self.raw).ok())
    }

    /// An expression, or that of a list which holds at this address.
    pub fn expression(&self, name: DwAt, address: u64) -> Option<Expression<Reader>> {
        let value = self.attribute(name)?;
        value.exprloc_value().or_else(|| {
            let mut list = self.unit.dwarf.attr_locations(&self.unit.raw, value).ok()??.map_while(Result::ok);
            list.find(|entry| (entry.range.begin..entry.range.end).contains(&address)).map(|entry| entry.data)
        })
    }
}

/// Without those of code that the linker has dropped.
pub fn kept(ranges: Option<RangeIter<Reader>>) -> Vec<Range<u64>> {
    let Some(mut ranges) = ranges else { return Vec::new() };
    let ranges = std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end);
    ranges.filter(|range| range.start > 1 && !range.is_empty()).collect()
}
