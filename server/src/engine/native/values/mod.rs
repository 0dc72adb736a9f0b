//! Plain expressions and their values, in gdb's words. Whatever is in doubt is declined, and so left to gdb.

mod arithmetic;
mod cache;
mod containers;
mod descriptions;
mod evaluate;
mod globals;
mod layout;
mod names;
mod parse;
mod print;
mod printf;
mod results;
mod strings;

use std::cell::RefCell;
use std::ops::Range;

use gimli::constants::*;
pub use parse::{Expression, parse};

use super::tracee::{Frame, Locator, Tracee};
use crate::engine::arrays::OPEN;
use crate::engine::words;
use crate::symbols::{Bound, Dimension, Entry, Kind, Language, Type, nested};

/// Fortran allows 15.
const MAX_AXES: usize = 16;

#[derive(Clone, Debug)]
pub enum Doubt {
    Declined,
    /// gdb would say the same.
    Failed(String),
}

impl Doubt {
    fn unreadable(address: u64) -> Self {
        Self::Failed(words::unreadable(address))
    }
}

pub use Doubt::Declined;
pub type Sure<T> = Result<T, Doubt>;

#[derive(Clone)]
pub enum Value {
    Stored(&'static Type, u64),
    /// In a register, or worked out.
    Loose(&'static Type, Vec<u8>),
    /// To a value of this type. Only results are kept so.
    Pointer(&'static Type, u64),
    Array(Array),
    /// Such as `<optimized out>`.
    Absent(&'static Type, &'static str),
}

#[derive(Clone)]
pub struct Array {
    pub whole: Option<&'static Type>,
    element: &'static Type,
    address: u64,
    /// With the slowest index first.
    axes: Vec<Axis>,
}

#[derive(Clone, Copy)]
struct Axis {
    lower: i64,
    length: u64,
    stride: i64,
}

/// A frame, to evaluate in.
pub struct Sight<'a> {
    tracee: &'a Tracee,
    frame: &'a Frame,
    language: Language,
    /// There is no gdb to ask, so a right answer is given even where gdb would word it otherwise.
    pub is_last_resort: bool,
    /// An array of assumed size has the length `OPEN`, and is not declined.
    pub takes_open_arrays: bool,
    /// Each read takes one of the processor's few watchpoints.
    is_watching: bool,
    /// A record's text may end once it fills a preview, so that a container further on needs no gdb.
    is_preview: bool,
    /// Of a text, the letters that are shown.
    letters: u64,
    /// The memory that has been read, which is what a watchpoint has to watch.
    pub reads: RefCell<Vec<Range<u64>>>,
    cache: cache::Cache,
}

impl<'a> Sight<'a> {
    pub fn new(tracee: &'a Tracee, frame: &'a Frame) -> Self {
        Self {
            tracee,
            frame,
            language: frame.language(),
            is_last_resort: false,
            takes_open_arrays: false,
            is_watching: false,
            is_preview: false,
            letters: print::LIMIT,
            reads: RefCell::default(),
            cache: Default::default(),
        }
    }

    pub fn for_previews(&self) -> Self {
        Self { is_preview: true, ..self.afresh() }
    }

    fn afresh(&self) -> Self {
        Self { reads: Default::default(), cache: Default::default(), ..*self }
    }

    pub fn for_watching(self) -> Self {
        Self { is_watching: true, ..self }
    }

    pub fn is_fortran(&self) -> bool {
        self.language == Language::Fortran
    }

    fn read(&self, address: u64, length: u64) -> Sure<Vec<u8>> {
        let size = Some(length).filter(|&length| length <= print::MAX_SIZE).ok_or(Declined)? as usize;
        let bytes = self.cache.read(&self.tracee.memory, address, size);
        if bytes.len() as u64 != length {
            return Err(Doubt::unreadable(address.wrapping_add(bytes.len() as u64)));
        }
        self.reads.borrow_mut().push(address..address + length);
        Ok(bytes)
    }

    /// The bytes of a scalar, as a number.
    fn bits(&self, value: &Value) -> Sure<u64> {
        let mut bytes = match value {
            Value::Stored(own, address) => self.read(*address, own.size.filter(|&size| size <= 8).ok_or(Declined)?)?,
            Value::Loose(own, bytes) if own.size <= Some(8) => bytes.clone(),
            Value::Pointer(_, address) => return Ok(*address),
            _ => return Err(Declined),
        };
        bytes.resize(8, 0);
        Ok(u64::from_le_bytes(bytes.try_into().or(Err(Declined))?))
    }

    fn locator(&self, entry: &Entry, object: Option<u64>) -> Sure<Locator<'a>> {
        let is_home = |module: &super::tracee::Module| std::ptr::eq(module.object, entry.unit.object);
        let module = self.frame.module.filter(is_home).or_else(|| self.tracee.modules().into_iter().find(is_home));
        let mut locator = Locator::new(self.tracee, self.frame);
        (locator.home, locator.object) = (Some((module.ok_or(Declined)?, entry.unit)), object);
        Ok(locator)
    }

    /// Reads an array's descriptor, and follows a reference.
    pub fn stored(&self, own: &'static Type, address: u64) -> Sure<Value> {
        match (&own.kind, &own.entry) {
            (Kind::Reference, _) => {
                self.stored(own.target().ok_or(Declined)?, self.bits(&Value::Stored(own, address))?)
            }
            (Kind::Array(dimensions), Some(entry)) => {
                nested(|| self.array(own, entry, dimensions, address)).ok_or(Declined)?
            }
            (_, Some(entry)) if entry.has(DW_AT_data_location) => Err(Declined),
            _ => Ok(Value::Stored(own, address)),
        }
    }

    fn array(&self, own: &'static Type, entry: &Entry, dimensions: &[Dimension], descriptor: u64) -> Sure<Value> {
        let bound = |bound: &Bound| match bound {
            Bound::Fixed(number) => Ok(*number),
            Bound::Computed(expression) => {
                Ok(self.locator(entry, Some(descriptor))?.number(*expression, None).ok_or(Declined)? as i64)
            }
            Bound::Held(variable) => Ok(self.integer(&self.variable(variable)?)? as i64),
            Bound::Unknown => Err(Declined),
        };
        let given = |own: &Option<Bound>| own.as_ref().map(bound).transpose();
        for (attribute, word) in [(DW_AT_allocated, "<not allocated>"), (DW_AT_associated, "<not associated>")] {
            if given(&entry.bound(attribute))? == Some(0) {
                return Ok(Value::Absent(own, word));
            }
        }
        let address = given(&entry.bound(DW_AT_data_location))?.map_or(descriptor, |address| address as u64);
        let (element, is_fortran) = (entry.type_of(), entry.unit.language == Language::Fortran);
        // An array of arrays has the axes of both.
        let (element, mut axes) = match &element.kind {
            Kind::Array(_) => match self.stored(element, address)? {
                Value::Array(rows) if !is_fortran => (rows.element, rows.axes),
                _ => return Err(Declined),
            },
            _ => (element, Vec::new()),
        };
        let mut fastest_first: Vec<_> = dimensions.iter().collect();
        if !is_fortran {
            fastest_first.reverse();
        }
        for dimension in fastest_first {
            let lower = given(&dimension.lower)?.unwrap_or(is_fortran.into());
            let is_open =
                self.takes_open_arrays && is_fortran && dimension.upper.is_none() && dimension.count.is_none();
            let upper = if is_open { Some(lower + OPEN as i64 - 1) } else { given(&dimension.upper)? };
            let by_upper = upper.map(|upper| upper.wrapping_sub(lower).wrapping_add(1));
            let length = given(&dimension.count)?
                .or(by_upper)
                .and_then(|length| u64::try_from(length).ok())
                .filter(|&length| length > 0);
            let packed = axes
                .first()
                .map_or(element.size.map(|size| size as i64), |inner| inner.stride.checked_mul(inner.length as i64));
            axes.insert(
                0,
                Axis {
                    lower,
                    length: length.ok_or(Declined)?,
                    stride: given(&dimension.stride)?.or(packed).ok_or(Declined)?,
                },
            );
        }
        if !(1..=MAX_AXES).contains(&axes.len()) || entry.has(DW_AT_byte_stride) || is_fortran != self.is_fortran() {
            return Err(Declined);
        }
        Ok(Value::Array(Array { whole: Some(own), element, address, axes }))
    }

    /// At this position of the slowest index.
    fn row(&self, array: &Array, position: i64) -> Sure<Value> {
        let address = array.address.wrapping_add_signed(array.axes[0].stride.wrapping_mul(position));
        match &array.axes[1..] {
            [] => self.stored(array.element, address),
            axes => Ok(Value::Array(Array { whole: None, element: array.element, address, axes: axes.into() })),
        }
    }
}

impl Array {
    fn count(&self) -> u64 {
        self.axes.iter().fold(1, |count, axis| count.saturating_mul(axis.length))
    }
}

impl Value {
    pub fn own_type(&self) -> Option<&'static Type> {
        match self {
            Self::Stored(own, _) | Self::Loose(own, _) | Self::Absent(own, _) => Some(own),
            Self::Array(array) => array.whole,
            Self::Pointer(..) => None,
        }
    }

    /// The memory that holds it.
    pub fn extent(&self) -> Option<Range<u64>> {
        match self {
            Self::Stored(own, address) => Some(*address..address.checked_add(own.size?)?),
            Self::Array(array) => {
                Some(array.address..array.address.checked_add(array.count().checked_mul(array.element.size?)?)?)
            }
            _ => None,
        }
    }
}
