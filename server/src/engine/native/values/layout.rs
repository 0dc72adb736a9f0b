//! Where the elements of an array lie.

use super::{Array, Declined, Doubt, Sight, Sure, Value};
use crate::engine::arrays::{Axis, Layout, NO_NUMBERS, Number, Section};
use crate::symbols::Kind;

impl Sight<'_> {
    /// With the values of the section's integers.
    pub fn layout(&self, section: &Section) -> Sure<(Layout, Vec<i64>)> {
        let array = match self.value(section.base)? {
            Value::Absent(_, why) => {
                return Err(Doubt::Failed(format!("{} is {}", section.base, why.trim_matches(['<', '>']))));
            }
            Value::Array(array) => array,
            value => match (self.pointer(&value), self.std_vector(&value), self.member(&value, "_M_elems")) {
                (Ok((target, address)), ..) => self.elements_of(self.stored(target, address)?)?,
                (_, Ok((array, _)), _) | (.., Ok(Value::Array(array))) => array,
                _ => self.elements_of(value)?,
            },
        };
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

    fn elements_of(&self, value: Value) -> Sure<Array> {
        match value {
            Value::Array(array) => Ok(array),
            Value::Stored(element, address) => Ok(Array { whole: None, element, address, axes: Vec::new() }),
            _ => Err(Declined),
        }
    }
}
