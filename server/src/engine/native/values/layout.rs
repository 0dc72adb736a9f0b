//! Where the elements of an array lie.

use super::evaluate::find_member;
use super::{Array, Declined, Doubt, Expression, Sight, Sure, Value};
use crate::engine::arrays::{Axis, Layout, NO_NUMBERS, Number, Section};
use crate::symbols::Kind;

impl Sight<'_> {
    /// With the values of the section's integers.
    pub fn layout(&self, section: &Section) -> Sure<(Layout, Vec<i64>)> {
        let open = Sight { takes_open_arrays: true, ..Sight::new(self.tracee, self.frame) };
        let array = open.numbers(&super::parse(&section.base, self.language)?, &section.base)?;
        let size = array.element.size.ok_or(Declined)?;
        let element = match array.element.kind {
            Kind::Integer { signed: true } | Kind::Character { signed: true } => Number::Signed(size),
            Kind::Integer { .. } | Kind::Character { .. } | Kind::Boolean => Number::Unsigned(size),
            Kind::Float => Number::Real(size),
            Kind::Complex => Number::Complex(size),
            Kind::Record { .. } => return Err(Declined),
            _ => return Err(Doubt::Failed(NO_NUMBERS.into())),
        };
        let axes = array.axes.iter().rev().map(|axis| Axis::new(axis.lower, axis.length, axis.stride)).collect();
        let integers = section.integers().into_iter().map(|text| Ok(self.integer(&self.value(text)?)? as i64));
        Ok((
            Layout { address: array.address, element, axes, is_fortran: self.is_fortran() },
            integers.collect::<Sure<_>>()?,
        ))
    }

    fn numbers(&self, expression: &Expression, name: &str) -> Sure<Array> {
        // As in Fortran, a member of an array of records is that of each.
        if let Expression::Member(records, member) = expression
            && let Ok(array) = self.numbers(records, name)
            && !array.axes.is_empty()
        {
            let (element, offset) = find_member(array.element, member)?.ok_or(Declined)?;
            return Ok(Array { element, address: array.address.wrapping_add(offset), ..array });
        }
        match self.evaluate(expression)? {
            Value::Absent(_, why) => Err(Doubt::Failed(format!("{name} is {}", why.trim_matches(['<', '>'])))),
            Value::Array(array) => Ok(array),
            value => match (self.pointer(&value), self.std_vector(&value), self.member(&value, "_M_elems")) {
                (Ok((target, address)), ..) => self.elements_of(self.stored(target, address)?),
                (_, Ok(array), _) | (.., Ok(Value::Array(array))) => Ok(array),
                _ => self.elements_of(value),
            },
        }
    }

    fn elements_of(&self, value: Value) -> Sure<Array> {
        match value {
            Value::Array(array) => Ok(array),
            Value::Stored(element, address) => Ok(Array { whole: None, element, address, axes: Vec::new() }),
            _ => Err(Declined),
        }
    }
}
