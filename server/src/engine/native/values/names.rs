//! Which variable a name means, and where that is.

use gimli::{AttributeValue, Location, constants::*};

use super::{Declined, Expression, Sight, Sure, Value};
use crate::endian::bytes_of;
use crate::engine::native::cpu;
use crate::symbols::{Entry, Kind, Language};

impl Sight<'_> {
    /// With the arguments, from the innermost block outwards.
    fn locals(&self) -> impl Iterator<Item = &'static (&'static str, Entry)> {
        let function = self.frame.scopes.iter().rposition(|scope| !scope.is_block()).unwrap_or(0);
        self.frame.scopes[function..].iter().rev().flat_map(|scope| scope.variables())
    }

    /// gdb lists only those that have a place.
    pub fn listed_locals(&self) -> impl Iterator<Item = &'static (&'static str, Entry)> {
        self.locals().filter(|(_, entry)| entry.lineage().any(|entry| entry.has(DW_AT_location)))
    }

    pub fn local(&self, name: &str) -> Option<&'static Entry> {
        self.locals().find(|(own, _)| *own == name).map(|(_, entry)| entry)
    }

    /// Whether the name is sure to mean a variable, wherever that is.
    pub fn knows(&self, name: &str) -> bool {
        self.local(name).is_some() || self.global(name).is_ok()
    }

    /// Whether each name in it is sure to have a meaning.
    pub fn understands(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Name(name) => self.knows(name) || self.is_of_frame(name),
            Expression::Member(inner, _) | Expression::Unary(_, inner) => self.understands(inner),
            Expression::Cast(name, inner) => self.type_for_cast(name).is_some() && self.understands(inner),
            Expression::Index(array, indices) => indices.iter().chain([&**array]).all(|part| self.understands(part)),
            Expression::Binary(_, left, right) => self.understands(left) && self.understands(right),
            _ => true,
        }
    }

    /// Whether its value ends with the frame.
    pub fn is_of_frame(&self, name: &str) -> bool {
        self.local(name).is_some() || self.own_member(name).is_ok_and(|is_member| is_member)
    }

    pub(super) fn named(&self, name: &str) -> Sure<Value> {
        match self.local(name) {
            Some(entry) => self.variable(entry),
            None if self.own_member(name)? => self.member(&self.named("this")?, name),
            None => self.variable(&self.global(name)?),
        }
    }

    pub(super) fn own_member(&self, name: &str) -> Sure<bool> {
        let Some(this) = self.local("this").filter(|_| self.language == Language::Cpp) else { return Ok(false) };
        Ok(super::evaluate::find_member(this.type_of().target().ok_or(Declined)?, name)?.is_some())
    }

    pub fn variable(&self, entry: &Entry) -> Sure<Value> {
        let own = entry.type_of();
        let loose = |bytes: &[u8]| {
            let value = Value::Loose(own, bytes.get(..own.size.ok_or(Declined)? as usize).ok_or(Declined)?.into());
            match own.kind {
                Kind::Reference => self.stored(own.target().ok_or(Declined)?, self.bits(&value)?),
                Kind::Array(_) => Err(Declined),
                _ => Ok(value),
            }
        };
        let Some(entry) = entry.lineage().find(|entry| entry.has(DW_AT_location) || entry.has(DW_AT_const_value))
        else {
            return Ok(Value::Absent(own, "<optimized out>"));
        };
        match entry.attribute(DW_AT_const_value) {
            Some(AttributeValue::Block(bytes)) => return loose(&bytes),
            Some(AttributeValue::Sdata(number)) => return loose(&number.to_le_bytes()),
            Some(number) => return loose(&number.udata_value().ok_or(Declined)?.to_le_bytes()),
            None => {}
        }
        let Some(expression) =
            entry.expression(DW_AT_location, self.frame.address - self.frame.bias()).filter(|own| !own.0.is_empty())
        else {
            return Ok(Value::Absent(own, "<optimized out>"));
        };
        match self.locator(&entry, None)?.locate(expression, None).ok_or(Declined)? {
            Location::Address { address } => self.stored(own, address),
            Location::Register { register } if register.0 < cpu::DWARF_FIRST_VECTOR => {
                loose(&self.frame.register(register.0).ok_or(Declined)?.to_le_bytes())
            }
            Location::Register { register } if self.frame.is_innermost => {
                loose(&self.vector(register.0 - cpu::DWARF_FIRST_VECTOR)?)
            }
            Location::Value { value: gimli::Value::Generic(number) } => loose(&number.to_le_bytes()),
            Location::Bytes { value } => loose(&value),
            Location::Empty => Ok(Value::Absent(own, "<optimized out>")),
            _ => Err(Declined),
        }
    }

    pub(super) fn vector(&self, number: u16) -> Sure<Vec<u8>> {
        let (words, first) = (self.tracee.vectors(self.frame.tid), cpu::vector_offset(number).ok_or(Declined)? / 8);
        Ok(bytes_of(words.get(first..first + 2).ok_or(Declined)?))
    }
}
