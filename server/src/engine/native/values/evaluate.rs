//! From an expression to its value.

use gimli::DW_TAG_inheritance;

use super::arithmetic::{CHAR, DOUBLE, Number};
use super::{Array, Axis, Declined, Expression, Sight, Sure, Value};
use crate::engine::native::cpu::{self, Home};
use crate::symbols::{Kind, Language, Type, nested};

/// A member's type and offset, also in a base or an anonymous union. Declines if the name might be that of any other.
pub fn find_member(record: &'static Type, name: &str) -> Sure<Option<(&'static Type, u64)>> {
    let Kind::Record { members, .. } = &record.kind else { return Err(Declined) };
    if let Some(member) = members.iter().find(|member| member.name == Some(name)) {
        return Ok(Some((member.own_type(), member.offset.ok_or(Declined)?)));
    }
    let mut found = None;
    for part in members
        .iter()
        .filter(|member| member.name.is_none() && (member.offset.is_some() || member.entry.tag() == DW_TAG_inheritance))
    {
        if let Some((own, offset)) = nested(|| find_member(part.own_type(), name)).ok_or(Declined)?? {
            found = Some((own, offset + part.offset.filter(|_| found.is_none()).ok_or(Declined)?));
        }
    }
    Ok(found)
}

impl Sight<'_> {
    pub fn value(&self, text: &str) -> Sure<Value> {
        self.evaluate(&super::parse(text, self.language)?)
    }

    pub fn evaluate(&self, expression: &Expression) -> Sure<Value> {
        match expression {
            Expression::Name(name) => self.named(name),
            Expression::Register(name) => self.register(name),
            Expression::Integer(number, is_decimal) => Ok(Number::literal(*number, *is_decimal).into()),
            Expression::Real(number) => Ok(Value::Loose(&DOUBLE, number.to_le_bytes().into())),
            Expression::Character(letter) => Ok(Value::Loose(&CHAR, vec![*letter])),
            Expression::Truth(truth) => Ok(self.truth_value(*truth)),
            Expression::Member(record, name) => self.member(&self.evaluate(record)?, name),
            Expression::Text(_) => Err(Declined),
            Expression::Index(array, indices) => match (self.evaluate(array)?, &indices[..]) {
                (container, [key]) if container.own_type().and_then(Type::template).is_some() => {
                    self.element_of(&container, key)
                }
                (array, _) => {
                    let indices = indices.iter().map(|index| Ok(self.integer(&self.evaluate(index)?)? as i64));
                    self.index(array, &indices.collect::<Sure<Vec<_>>>()?)
                }
            },
            Expression::Unary("*", pointer) => {
                self.pointer(&self.evaluate(pointer)?).and_then(|(target, address)| self.stored(target, address))
            }
            Expression::Unary("&", operand) => match self.evaluate(operand)? {
                Value::Stored(own, address) => Ok(Value::Pointer(own, address)),
                Value::Array(Array { whole: Some(own), address, .. }) => Ok(Value::Pointer(own, address)),
                _ => Err(Declined),
            },
            Expression::Unary("!", operand) => Ok(self.truth_value(!self.holds(operand)?)),
            Expression::Unary(sign, operand) => self.unary(sign, &self.evaluate(operand)?),
            Expression::Cast(name, operand) => {
                let target = self.type_for_cast(name).ok_or(Declined)?;
                // Between classes, a cast may move the pointer.
                let is_class = |own: &Type| self.language == Language::Cpp && matches!(own.kind, Kind::Record { .. });
                match self.address_in(operand)? {
                    (_, Some(source)) if is_class(source) && is_class(target) => Err(Declined),
                    (address, _) => Ok(Value::Pointer(target, address)),
                }
            }
            Expression::Binary("@", first, count) => {
                let Value::Stored(element, address) = self.evaluate(first)? else { return Err(Declined) };
                let length = u64::try_from(self.integer(&self.evaluate(count)?)?).ok().filter(|&length| length > 0);
                let axes = vec![Axis { lower: 0, length: length.ok_or(Declined)?, stride: size_of_target(element)? }];
                Ok(Value::Array(Array { whole: None, element, address, axes }))
            }
            Expression::Binary(sign @ ("==" | "!="), left, right) if left.is_text() != right.is_text() => {
                Ok(self.truth_value((self.letters_of(left)? == self.letters_of(right)?) == (*sign == "==")))
            }
            Expression::Binary("&&", left, right) => Ok(self.truth_value(self.holds(left)? && self.holds(right)?)),
            Expression::Binary("||", left, right) => Ok(self.truth_value(self.holds(left)? || self.holds(right)?)),
            Expression::Binary(sign, left, right) => self.binary(sign, &self.evaluate(left)?, &self.evaluate(right)?),
        }
    }

    /// What it points to, or an array's first element.
    pub(super) fn pointer(&self, value: &Value) -> Sure<(&'static Type, u64)> {
        match value {
            _ if self.is_fortran() => Err(Declined),
            Value::Pointer(target, address) => Ok((target, *address)),
            Value::Array(array) if array.axes.len() == 1 => Ok((array.element, array.address)),
            _ => {
                let own = value.own_type().filter(|own| matches!(own.kind, Kind::Pointer));
                Ok((own.and_then(Type::target).ok_or(Declined)?, self.bits(value)?))
            }
        }
    }

    /// The address that `x` and `break *` mean by an expression.
    pub fn address(&self, text: &str) -> Sure<u64> {
        match &super::parse(text, self.language)? {
            Expression::Name(name) if !self.knows(name) && !self.is_of_frame(name) => {
                let module = self
                    .tracee
                    .modules()
                    .into_iter()
                    .find(|module| module.address_of(name).is_some())
                    .ok_or(Declined)?;
                match module.object.symbols_named(name) {
                    [only] if only.kind == crate::symbols::SymbolKind::Code => Ok(only.address + module.bias),
                    _ => Err(Declined),
                }
            }
            expression => Ok(self.address_in(expression)?.0),
        }
    }

    /// With the type of what is there, if that is known.
    fn address_in(&self, expression: &Expression) -> Sure<(u64, Option<&'static Type>)> {
        match expression {
            Expression::Register(name) if name == "pc" => Ok((self.frame.pc, None)),
            Expression::Register(name) if name == "sp" => Ok((self.frame.stack_pointer().ok_or(Declined)?, None)),
            expression => match self.evaluate(expression)? {
                Value::Array(array) => Ok((array.address, Some(array.element))),
                value => match self.pointer(&value) {
                    Ok((target, address)) => Ok((address, Some(target))),
                    Err(_) => Ok((self.integer(&value)? as u64, None)),
                },
            },
        }
    }

    fn register(&self, name: &str) -> Sure<Value> {
        let register =
            cpu::described().into_iter().find(|own| own.name == name && own.type_name == "int64").ok_or(Declined)?;
        let Home::General(word) = register.home else { return Err(Declined) };
        let number = cpu::BY_DWARF.iter().position(|&own| own == word).and_then(|number| self.frame.registers[number]);
        Ok(Number::long(number.ok_or(Declined)? as i64).into())
    }

    pub(super) fn member(&self, record: &Value, name: &str) -> Sure<Value> {
        let record = self.pointer(record).map_or(record.clone(), |(target, address)| Value::Stored(target, address));
        let (own, offset) = find_member(record.own_type().ok_or(Declined)?, name)?.ok_or(Declined)?;
        self.part(&record, own, offset)
    }

    pub(super) fn part(&self, record: &Value, own: &'static Type, offset: u64) -> Sure<Value> {
        match (record, own.size) {
            (Value::Stored(_, address), _) => self.stored(own, address.wrapping_add(offset)),
            (Value::Loose(_, bytes), Some(size)) => {
                Ok(Value::Loose(own, bytes.get(offset as usize..(offset + size) as usize).ok_or(Declined)?.into()))
            }
            _ => Err(Declined),
        }
    }

    fn index(&self, value: Value, indices: &[i64]) -> Sure<Value> {
        match (value, indices) {
            (Value::Array(array), _) if self.is_fortran() => {
                let rank = array.axes.len();
                indices.iter().rev().try_fold(Value::Array(array), |value, index| {
                    let Value::Array(array) = value else { return Err(Declined) };
                    let position = index
                        .checked_sub(array.axes[0].lower)
                        .filter(|&position| (position as u64) < array.axes[0].length);
                    self.row(&array, position.filter(|_| rank == indices.len()).ok_or(Declined)?)
                })
            }
            (Value::Array(array), &[index]) => self.row(&array, index),
            (value, &[index]) => {
                let (target, address) = self.pointer(&value)?;
                self.stored(target, address.wrapping_add_signed(index.wrapping_mul(size_of_target(target)?)))
            }
            _ => Err(Declined),
        }
    }

    /// For an assignment: its target, and the bytes to write there.
    pub fn assignment(&self, target: &Expression, source: &Expression) -> Sure<(Value, u64, Vec<u8>)> {
        let target @ Value::Stored(own, address) = self.evaluate(target)? else { return Err(Declined) };
        let bytes = self.converted(&self.evaluate(source)?, own)?;
        Ok((target, address, bytes))
    }
}

pub fn size_of_target(target: &Type) -> Sure<i64> {
    target
        .size
        .filter(|&size| size > 0 && !matches!(target.kind, Kind::Void | Kind::Other))
        .map(|size| size as i64)
        .ok_or(Declined)
}
