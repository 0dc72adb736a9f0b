//! The types of expressions.
#![expect(non_upper_case_globals, reason = "DWARF's constants have the names of its standard")]

use gimli::constants::*;

use super::evaluate::find_member;
use super::{Array, Declined, Expression, Sight, Sure, Value};
use crate::symbols::{Entry, Language, Type};

impl Sight<'_> {
    pub fn type_name(&self, value: &Value) -> Sure<String> {
        let exact = match value {
            Value::Pointer(target, _) => target.name_of_pointer(self.language),
            Value::Array(array) if self.is_fortran() => {
                array.element.name(self.language).map(|element| element + &self.bounds(array))
            }
            _ => value.own_type().and_then(|own| own.name(self.language)),
        };
        exact.or_else(|| self.is_last_resort.then(|| self.description(value, false)).flatten()).ok_or(Declined)
    }

    fn bounds(&self, array: &Array) -> String {
        if !self.is_fortran() {
            return array.axes.iter().map(|axis| format!("[{}]", axis.length)).collect();
        }
        let bounds = array.axes.iter().rev().map(|axis| match (axis.lower, axis.lower + axis.length as i64 - 1) {
            (1, upper) => upper.to_string(),
            (lower, upper) => format!("{lower}:{upper}"),
        });
        let is_allocatable =
            array.whole.and_then(|own| own.entry.as_ref()).is_some_and(|entry| entry.has(DW_AT_allocated));
        format!("{} ({})", if is_allocatable { ", allocatable" } else { "" }, bounds.collect::<Vec<_>>().join(","))
    }

    fn description(&self, value: &Value, expand: bool) -> Option<String> {
        match value {
            Value::Pointer(target, _) => target.description(self.language, expand, "*"),
            Value::Array(array) if self.is_fortran() => {
                Some(array.element.description(self.language, expand, "")? + &self.bounds(array))
            }
            Value::Array(array) => array.element.description(self.language, expand, &self.bounds(array)),
            _ => value.own_type()?.description(self.language, expand, ""),
        }
    }

    /// For `whatis` and `ptype`, of an expression or a type.
    pub fn describe(&self, text: &str, expand: bool) -> Sure<String> {
        if !self.is_last_resort {
            return if expand || self.language == Language::Cpp {
                Err(Declined)
            } else {
                self.type_name(&self.value(text)?)
            };
        }
        let of_type = |own: &Type| own.description(self.language, expand, "");
        match (self.reference(text), self.value(text)) {
            (Some(own), _) => of_type(own),
            (_, Ok(value)) if expand => self.description(&value, expand),
            (_, Ok(value)) => self.type_name(&value).ok(),
            (_, Err(Declined)) => self.type_named(text).and_then(of_type),
            (_, Err(failure)) => return Err(failure),
        }
        .ok_or(Declined)
    }

    /// A value does not tell that it was reached through one.
    fn reference(&self, text: &str) -> Option<&'static Type> {
        let own = match super::parse(text, self.language).ok()? {
            Expression::Name(name) => self.local(&name).cloned().or_else(|| self.global(&name).ok())?.type_of(),
            Expression::Member(record, name) => {
                let record = self.evaluate(&record).ok()?;
                find_member(self.pointer(&record).map(|(target, _)| target).ok().or(record.own_type())?, &name).ok()??.0
            }
            _ => return None,
        };
        Some(own).filter(|own| matches!(own.kind, crate::symbols::Kind::Reference))
    }

    /// Only a name that has one meaning in the whole unit.
    pub(super) fn type_for_cast(&self, text: &str) -> Option<&'static Type> {
        let (function, (keyword, name)) = (self.frame.function()?, tag_and_name(text));
        let (unit, is_cpp) = (function.entry.unit, self.language == Language::Cpp);
        if unit.may_have_macro(name) || function.nearby().iter().any(|(own, ..)| *own == name) || self.is_of_frame(name)
        {
            return None;
        }
        let is_meant = |entry: &Entry| match entry.tag() {
            DW_TAG_structure_type => keyword == Some("struct") || keyword.is_none() && is_cpp,
            DW_TAG_base_type | DW_TAG_typedef => keyword.is_none(),
            _ => false,
        };
        let meanings = Some(unit.meanings(name)).filter(|all| all.iter().all(|(_, full)| full == name))?;
        let mut meant = meanings.iter().map(|(entry, _)| entry).filter(|entry| is_meant(entry));
        meant.next().filter(|only| !only.has(DW_AT_declaration) && meant.next().is_none()).map(Entry::as_type)
    }

    /// What a typedef stands for, or the type of a tag or function.
    fn type_named(&self, text: &str) -> Option<&'static Type> {
        let (tagged, name) = tag_and_name(text);
        let name = if self.is_fortran() { name.to_lowercase() } else { name.into() };
        let meanings = self.frame.function()?.entry.unit.meanings(name.rsplit("::").next()?);
        let fitting = meanings
            .iter()
            .filter(|(entry, full)| (*full == name || self.is_fortran()) && !entry.has(DW_AT_declaration));
        let as_type = |entry: &Entry| match entry.tag() {
            DW_TAG_typedef if tagged.is_none() => Some((0, entry.type_of())),
            DW_TAG_structure_type
            | DW_TAG_class_type
            | DW_TAG_union_type
            | DW_TAG_enumeration_type
            | DW_TAG_base_type
            | DW_TAG_subprogram => Some((1, entry.as_type())),
            _ => None,
        };
        fitting.filter_map(|(entry, _)| as_type(entry)).min_by_key(|(order, _)| *order).map(|(_, own)| own)
    }
}

fn tag_and_name(text: &str) -> (Option<&str>, &str) {
    let tagged = text.split_once(' ').filter(|(word, _)| ["struct", "union", "enum", "class"].contains(word));
    tagged.map_or((None, text), |(word, name)| (Some(word), name.trim()))
}
