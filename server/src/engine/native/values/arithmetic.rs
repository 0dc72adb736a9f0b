//! Operators, with gdb's conversions. For Fortran, those lead to 64 bits.

use std::cmp::Ordering;

use super::evaluate::size_of_target;
use super::{Declined, Doubt, Expression, Sight, Sure, Value};
use crate::symbols::{Kind, Language, Type};

const fn integer_type(signed: bool, size: u64) -> Type {
    Type::of_result(Kind::Integer { signed }, size)
}

/// By whether they have 8 bytes, and by whether they are signed.
static INTEGERS: [[Type; 2]; 2] =
    [[integer_type(false, 4), integer_type(true, 4)], [integer_type(false, 8), integer_type(true, 8)]];
pub static CHAR: Type = Type::of_result(Kind::Character { signed: std::ffi::c_char::MIN != 0 }, 1);
pub static DOUBLE: Type = Type::of_result(Kind::Float, 8);
static FLOAT: Type = Type::of_result(Kind::Float, 4);
static BOOLEAN: Type = Type::of_result(Kind::Boolean, 1);

/// `wide` if it has 8 bytes, and not 4.
#[derive(Clone, Copy)]
pub enum Number {
    Integer { value: i128, wide: bool, signed: bool },
    Real { value: f64, wide: bool },
}

impl Number {
    fn wrapped(value: i128, wide: bool, signed: bool) -> Self {
        Self::Integer { value: extended(value as u64, if wide { 8 } else { 4 }, signed), wide, signed }
    }

    pub fn long(value: i64) -> Self {
        Self::wrapped(value.into(), true, true)
    }

    pub fn literal(value: u64, is_decimal: bool) -> Self {
        let wide = value > if is_decimal { i32::MAX as u64 } else { u32::MAX.into() };
        Self::wrapped(value.into(), wide, value >> if wide { 63 } else { 31 } == 0)
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Integer { value, .. } => value as f64,
            Self::Real { value, .. } => value,
        }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer { value, wide, signed } => Self::Loose(
                &INTEGERS[usize::from(wide)][usize::from(signed)],
                value.to_le_bytes()[..if wide { 8 } else { 4 }].into(),
            ),
            Number::Real { value, wide: true } => Self::Loose(&DOUBLE, value.to_le_bytes().into()),
            Number::Real { value, wide: false } => Self::Loose(&FLOAT, (value as f32).to_le_bytes().into()),
        }
    }
}

fn extended(bits: u64, size: u64, signed: bool) -> i128 {
    let unused = 64 - 8 * size;
    if signed { ((bits << unused) as i64 >> unused).into() } else { (bits << unused >> unused).into() }
}

impl Sight<'_> {
    pub(super) fn number(&self, value: &Value) -> Sure<Number> {
        let own = value.own_type().ok_or(Declined)?;
        let size = own.size.ok_or(Declined)?;
        let signed = match &own.kind {
            Kind::Float if size == 4 => {
                return Ok(Number::Real { value: f32::from_bits(self.bits(value)? as u32).into(), wide: false });
            }
            Kind::Float => return Ok(Number::Real { value: f64::from_bits(self.bits(value)?), wide: true }),
            Kind::Integer { signed } | Kind::Character { signed } => *signed,
            Kind::Enumeration(values) => values.iter().any(|(_, value)| *value < 0),
            Kind::Boolean => false,
            _ => return Err(Declined),
        };
        Ok(Number::Integer {
            value: extended(self.bits(value)?, size, signed),
            wide: size == 8,
            signed: signed || size < 4,
        })
    }

    pub(super) fn integer(&self, value: &Value) -> Sure<i128> {
        if let Number::Integer { value, .. } = self.number(value)? { Ok(value) } else { Err(Declined) }
    }

    pub fn holds(&self, condition: &Expression) -> Sure<bool> {
        let value = self.evaluate(condition)?;
        match (&value, self.pointer(&value)) {
            (Value::Array(_), _) => Err(Declined),
            (_, Err(Declined)) => Ok(self.number(&value)?.real() != 0.0),
            (_, pointer) => Ok(pointer?.1 != 0),
        }
    }

    pub(super) fn truth_value(&self, truth: bool) -> Value {
        if self.language == Language::C {
            Number::literal(truth.into(), true).into()
        } else {
            Value::Loose(&BOOLEAN, vec![truth.into()])
        }
    }

    pub(super) fn unary(&self, sign: &str, operand: &Value) -> Sure<Value> {
        Ok(match (sign, self.number(operand)?) {
            _ if operand.own_type().is_some_and(|own| matches!(own.kind, Kind::Enumeration(_) | Kind::Boolean)) => {
                return Err(Declined);
            }
            ("-", Number::Real { value, wide }) => Number::Real { value: -value, wide },
            ("-", Number::Integer { value, wide, signed }) => Number::wrapped(-value, wide, signed),
            ("~", Number::Integer { value, wide, signed }) => Number::wrapped(!value, wide, signed),
            _ => return Err(Declined),
        }
        .into())
    }

    pub(super) fn binary(&self, sign: &str, left: &Value, right: &Value) -> Sure<Value> {
        let comparison = |order: Option<Ordering>| {
            let truth = match sign {
                "==" => order == Some(Ordering::Equal),
                "!=" => order != Some(Ordering::Equal),
                "<" => order == Some(Ordering::Less),
                ">" => order == Some(Ordering::Greater),
                "<=" => order.is_some_and(Ordering::is_le),
                ">=" => order.is_some_and(Ordering::is_ge),
                _ => return Err(Declined),
            };
            Ok(self.truth_value(truth))
        };
        if let Ok((target, address)) = self.pointer(left) {
            let offset = || Ok((self.integer(right)? as i64).wrapping_mul(size_of_target(target)?));
            return match (sign, self.pointer(right)) {
                // A typedef's name would be lost.
                ("+" | "-", _) if left.own_type().is_some_and(Type::is_alias) => Err(Declined),
                ("+", Err(_)) => Ok(Value::Pointer(target, address.wrapping_add_signed(offset()?))),
                ("-", Err(_)) => Ok(Value::Pointer(target, address.wrapping_sub_signed(offset()?))),
                _ if matches!(left, Value::Array(_)) || matches!(right, Value::Array(_)) => Err(Declined),
                (_, Ok((_, other))) => comparison(Some(address.cmp(&other))),
                (_, Err(_)) => comparison(Some(address.cmp(&(self.integer(right)? as u64)))),
            };
        }
        let is_truth = |side: &Value| side.own_type().is_some_and(|own| matches!(own.kind, Kind::Boolean));
        match (self.number(left)?, self.number(right)?) {
            _ if (is_truth(left) || is_truth(right)) && !["==", "!="].contains(&sign) => Err(Declined),
            (
                Number::Integer { value: a, wide: a_wide, signed: a_signed },
                Number::Integer { value: b, wide: b_wide, signed: b_signed },
            ) => {
                let is_shift = ["<<", ">>"].contains(&sign);
                let wide = a_wide || b_wide || self.is_fortran();
                let signed = (a_signed || wide && !a_wide) && (b_signed || wide && !b_wide);
                let [a, b] = [a, b].map(|value| extended(value as u64, if wide { 8 } else { 4 }, signed));
                let value = match sign {
                    // Versions of gdb differ here.
                    _ if is_shift
                        && (b_wide && !a_wide || !b_signed || !(0..if wide { 64 } else { 32 }).contains(&b)) =>
                    {
                        return Err(Declined);
                    }
                    "/" | "%" if b == 0 => return Err(Doubt::Failed("Division by zero".into())),
                    "+" => a + b,
                    "-" => a - b,
                    "*" => a.wrapping_mul(b),
                    "/" => a / b,
                    "%" => a % b,
                    "<<" => a << b,
                    ">>" => a >> b,
                    "&" => a & b,
                    "|" => a | b,
                    "^" => a ^ b,
                    _ => return comparison(Some(a.cmp(&b))),
                };
                Ok(Number::wrapped(value, wide, signed).into())
            }
            (a, b) => {
                let wide =
                    self.is_fortran() || [a, b].iter().any(|side| matches!(side, Number::Real { wide: true, .. }));
                let [a, b] = [a, b].map(|side| if wide { side.real() } else { (side.real() as f32).into() });
                let value = match sign {
                    "+" => a + b,
                    "-" => a - b,
                    "*" => a * b,
                    "/" => a / b,
                    _ => return comparison(a.partial_cmp(&b)),
                };
                // gdb has NaNs of its own making.
                if value.is_nan() { Err(Declined) } else { Ok(Number::Real { value, wide }.into()) }
            }
        }
    }

    pub(super) fn converted(&self, value: &Value, wanted: &Type) -> Sure<Vec<u8>> {
        let bits = match (&wanted.kind, wanted.size) {
            (Kind::Float, Some(4)) => (self.number(value)?.real() as f32).to_bits().into(),
            (Kind::Float, _) => self.number(value)?.real().to_bits(),
            (Kind::Integer { .. } | Kind::Character { .. }, _) => self.integer(value)? as u64,
            (Kind::Boolean, _) => {
                u64::try_from(self.integer(value)?).ok().filter(|&truth| truth < 2).ok_or(Declined)?
            }
            _ => return Err(Declined),
        };
        Ok(bits.to_le_bytes()[..wanted.size.ok_or(Declined)? as usize].into())
    }
}
