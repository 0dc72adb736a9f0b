//! Values as text, letter for letter as gdb writes them.

use dbg_protocol::answer::Answer;

use super::arithmetic::Number;
use super::strings::escaped;
use super::{Array, Declined, Doubt, Sight, Sure, Value};
use crate::endian::word_of;
use crate::engine::outline;
use crate::engine::shape::{MAX_TEXT, PAGE, Shape, container_page, is_cut_text, next_page};
use crate::symbols::{Entry, Kind, Type, nested};
use crate::sys::text;

/// gdb's defaults: elements of a value, equal ones that are still listed, and bytes.
pub const LIMIT: u64 = PAGE;
pub const REPEATS: usize = 10;
pub const MAX_SIZE: u64 = 64 << 10;

impl Sight<'_> {
    /// As in a list of variables.
    pub fn text(&self, value: &Value) -> Sure<String> {
        self.check_vector(value)?;
        if is_large(value) { Ok(outline::LARGE.into()) } else { self.inner_text(value) }
    }

    /// With a pointer's type. Of what is cut short, only plain lists are taken.
    fn whole(&self, value: &Value, text: String) -> Sure<String> {
        match self.pointer(value) {
            _ if next_page(&text) == Some(0) => Err(Declined),
            Ok((target, _)) if !matches!(value, Value::Array(_)) => {
                let name = self.type_name(value)?;
                let is_text = name.ends_with(['*', 't'])
                    && target
                        .name(self.language)
                        .is_some_and(|name| name.rsplit(' ').next() == Some("char") && !name.contains("signed"));
                Ok(if is_text && name.contains('*') { text } else { format!("({name}) {text}") })
            }
            _ => Ok(text),
        }
    }

    /// Of an array, or of a `std::vector`, whose pages name no length.
    pub fn page(&self, value: &Value, first: u64) -> Sure<Answer> {
        let (array, is_array) =
            if let Value::Array(array) = value { (array.clone(), true) } else { (self.std_vector(value)?, false) };
        let dimensions = array.axes.iter().rev().map(|axis| (axis.lower, axis.length)).collect();
        let shape = Shape { dimensions, fortran: self.is_fortran() };
        let element = |mut position: u64| {
            let mut address = array.address;
            for axis in array.axes.iter().rev() {
                address = address.wrapping_add_signed(axis.stride.wrapping_mul((position % axis.length) as i64));
                position /= axis.length;
            }
            self.text(&self.stored(array.element, address)?)
        };
        let elements: Vec<_> = shape.page(first).map(element).collect::<Sure<_>>()?;
        let page = if is_array {
            shape.page_of(first, &elements)
        } else {
            container_page(first, &elements, shape.page(first).end < shape.length())
        };
        page.map_err(|error| Doubt::Failed(error.to_string()))
    }

    /// As `print` has it.
    pub fn answer(&self, value: &Value) -> Sure<Answer> {
        if is_large(value) {
            return self.page(value, 0);
        }
        match (value, self.text(value)) {
            (_, Ok(text)) if is_cut_text(&text) && self.letters == LIMIT => {
                Sight { letters: MAX_TEXT, ..self.afresh() }.answer(value)
            }
            // Where elements are nested or folded, it is not known how many were shown.
            (Value::Array(_), Ok(text)) if next_page(&text) == Some(0) => self.page(value, 0),
            (Value::Array(_), Err(Declined)) if self.is_last_resort => self.page(value, 0),
            (_, text) => self.whole(value, text?).map(|text| Answer::Value { more: next_page(&text), text }),
        }
    }

    pub fn hexadecimal(&self, value: &Value) -> Sure<String> {
        self.integer(value)?;
        Ok(format!("{:#x}", self.bits(value)?))
    }

    pub(super) fn inner_text(&self, value: &Value) -> Sure<String> {
        let own = match value {
            Value::Absent(_, word) => return Ok((*word).into()),
            Value::Array(array) => return self.array_text(array),
            Value::Pointer(..) => return self.pointer_text(value),
            Value::Stored(own, _) | Value::Loose(own, _) => own,
        };
        let is_fortran = self.is_fortran();
        Ok(match &own.kind {
            Kind::Integer { .. } if own.size > Some(1) || is_fortran => self.integer(value)?.to_string(),
            Kind::Character { .. } if !is_fortran => {
                format!("{} '{}'", self.integer(value)?, escaped(self.bits(value)? as u8, '\''))
            }
            Kind::Boolean => match (self.bits(value)?, is_fortran) {
                (truth @ (0 | 1), false) => (truth == 1).to_string(),
                (other, false) => other.to_string(),
                (0, true) => ".FALSE.".into(),
                (_, true) => ".TRUE.".into(),
            },
            Kind::Float => real(self.bits(value)?, own.size == Some(8))?,
            Kind::Complex => {
                let address = value.extent().ok_or(Declined)?.start;
                let half = own.size.ok_or(Declined)? / 2;
                let part = |at| real(word_of(&self.read(at, half)?), half == 8);
                let (re, im) = (part(address)?, part(address + half)?);
                if is_fortran { format!("({re},{im})") } else { format!("{re} + {im}i") }
            }
            Kind::Enumeration(values) => {
                let number = self.integer(value)?;
                let (name, _) = values.iter().find(|(_, own)| i128::from(*own) == number).ok_or(Declined)?;
                own.entry.as_ref().and_then(Entry::enumerator_scope).ok_or(Declined)? + name
            }
            Kind::Pointer => self.pointer_text(value)?,
            Kind::Record { members, is_plain: true, .. } => {
                let one = |member: &crate::symbols::Member| -> Sure<String> {
                    let part =
                        Some(member.own_type()).filter(|part| !matches!(part.kind, Kind::Reference)).ok_or(Declined)?;
                    Ok(format!(
                        "{} = {}",
                        member.name.unwrap_or_default(),
                        nested(|| self.inner_text(&self.part(value, part, member.offset.ok_or(Declined)?)?))
                            .ok_or(Declined)??
                    ))
                };
                let mut parts = String::new();
                for member in members {
                    if self.is_preview && parts.chars().count() > outline::MAX_PREVIEW {
                        break;
                    }
                    parts.extend([if parts.is_empty() { "" } else { ", " }, &one(member)?]);
                }
                if is_fortran { format!("( {parts} )") } else { format!("{{{parts}}}") }
            }
            // gdb shows what it has read before an error.
            Kind::Record { .. } => self.container_text(value).or(Err(Declined))?,
            Kind::Text => {
                let bytes = self
                    .read(value.extent().ok_or(Declined)?.start, own.size.filter(|&size| size > 1).ok_or(Declined)?)?;
                let plain = Some(&bytes).filter(|bytes| !bytes.contains(&b'\'') && !bytes.contains(&0));
                self.quoted(plain.ok_or(Declined)?, '\'', false)?
            }
            Kind::Other if self.is_incomplete(own) => "<incomplete type>".into(),
            _ => return Err(Declined),
        })
    }

    /// Whether it is a class that the user's code only declares, as a stream of the C++ library is.
    fn is_incomplete(&self, own: &Type) -> bool {
        let is_class = |entry: &&Entry| [gimli::DW_TAG_class_type, gimli::DW_TAG_structure_type].contains(&entry.tag());
        let declared = own.entry.as_ref().filter(is_class).filter(|entry| entry.has(gimli::DW_AT_declaration));
        declared.and_then(Entry::name).is_some_and(|name| {
            self.tracee.modules().iter().all(|module| module.object.is_runtime || !module.object.defines(name))
        })
    }

    fn pointer_text(&self, value: &Value) -> Sure<String> {
        let (target, address) = self.pointer(value)?;
        let text = format!("{address:#x}{}", self.tracee.label(address));
        match target.kind {
            _ if address == 0 => Ok(text),
            Kind::Character { .. } => Ok(format!("{text} {}", self.terminated_text(address)?)),
            // It might be wide text.
            Kind::Other | Kind::Integer { .. }
                if target.name(self.language).is_none_or(|name| name.contains("char")) =>
            {
                Err(Declined)
            }
            _ => Ok(text),
        }
    }

    /// The texts of the first so many, each made when it is asked for.
    pub(super) fn elements(&self, array: &Array, count: u64) -> Sure<impl Iterator<Item = Sure<String>>> {
        let size = array.element.size.filter(|&size| array.axes.len() == 1 && size == array.axes[0].stride as u64);
        let packed = size.filter(|_| is_scalar(array.element));
        let bytes = self.read(array.address, count * packed.unwrap_or(0))?;
        let mut last: Option<(Vec<u8>, String)> = None;
        Ok((0..count).map(move |position| {
            let Some(size) = packed else { return self.inner_text(&self.row(array, position as i64)?) };
            let own = &bytes[(position * size) as usize..][..size as usize];
            if last.as_ref().is_none_or(|(bytes, _)| bytes != own) {
                last = Some((own.into(), self.inner_text(&Value::Loose(array.element, own.into()))?));
            }
            last.as_ref().map(|(_, text)| text.clone()).ok_or(Declined)
        }))
    }

    fn array_text(&self, array: &Array) -> Sure<String> {
        let (length, is_flat) = (array.axes[0].length, array.axes.len() == 1);
        match array.element.kind {
            Kind::Character { .. } if is_flat && !self.is_fortran() => {
                let bytes = self.read(array.address, length)?;
                return self.quoted(bytes.strip_suffix(&[0]).unwrap_or(&bytes), '"', false);
            }
            Kind::Integer { .. } if array.element.name(self.language).is_none_or(|name| name.contains("char")) => {
                return Err(Declined);
            }
            _ if array.count() > LIMIT && !(is_flat && is_scalar(array.element)) || array.count() > MAX_SIZE => {
                return Err(Declined);
            }
            _ => {}
        }
        // No more runs of equal elements than these can be shown.
        let (mut texts, mut runs) = (Vec::<String>::new(), 0);
        for text in self.elements(array, length)? {
            let text = text?;
            runs += u64::from(texts.last() != Some(&text));
            if runs > LIMIT {
                break;
            }
            texts.push(text);
        }
        let (mut parts, mut budget, mut shown) = (Vec::new(), LIMIT as usize, 0);
        for run in texts.chunk_by(|one, other| one == other) {
            // Only gdb 12 and later fold Fortran's, and by rules of their own.
            if self.is_fortran() && (run.len() > REPEATS || length > LIMIT) && !(is_flat && run.len() as u64 == length)
            {
                return Err(Declined);
            } else if run.len() > REPEATS && budget > 0 {
                parts.push(format!(
                    "{}{} <repeats {} times>",
                    run[0],
                    if self.is_fortran() { "," } else { "" },
                    run.len()
                ));
                (budget, shown) = (budget.saturating_sub(REPEATS), shown + run.len());
            } else {
                let count = run.len().min(budget);
                parts.extend_from_slice(&run[..count]);
                (budget, shown) = (budget - count, shown + count);
            }
        }
        Ok(match self.is_fortran() {
            true => format!("({})", parts.join(if is_flat { ", " } else { " " })),
            false => format!("{{{}{}}}", parts.join(", "), if shown < length as usize { "..." } else { "" }),
        })
    }
}

fn is_large(value: &Value) -> bool {
    value.extent().map_or(matches!(value, Value::Array(_)), |extent| extent.end - extent.start > MAX_SIZE)
}

fn is_scalar(own: &Type) -> bool {
    matches!(own.kind, Kind::Integer { .. } | Kind::Float | Kind::Boolean | Kind::Enumeration(_))
}

fn real(bits: u64, wide: bool) -> Sure<String> {
    let (value, fraction, digits) =
        if wide { (f64::from_bits(bits), 52, ".17") } else { (f32::from_bits(bits as u32).into(), 23, ".9") };
    if value.is_nan() {
        let sign = if bits >> if wide { 63 } else { 31 } & 1 == 1 { "-" } else { "" };
        let fraction = bits & ((1 << fraction) - 1);
        // gdb writes the two halves of a long fraction one after the other.
        return Ok(if wide {
            format!("{sign}nan(0x{:x}{:08x})", fraction >> 32, fraction as u32)
        } else {
            format!("{sign}nan({fraction:#x})")
        });
    }
    text::printf(digits, 'g', text::Number::Real(value)).ok_or(Declined)
}

impl From<Doubt> for anyhow::Error {
    fn from(doubt: Doubt) -> Self {
        match doubt {
            Doubt::Failed(cause) => Self::msg(cause),
            Doubt::Declined => Self::msg("that needs gdb"),
        }
    }
}

impl From<Number> for text::Number {
    fn from(number: Number) -> Self {
        if let Number::Integer { value, .. } = number { Self::Integer(value as i64) } else { Self::Real(number.real()) }
    }
}
