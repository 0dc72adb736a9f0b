//! Sums up arrays of numbers. An engine tells where one lies and reads its memory; all else is here.

mod scan;
mod section;

pub use scan::Scan;
pub use section::Section;

pub const NO_NUMBERS: &str = "that is no array of integers, or of reals or complex numbers of single or double precision; `whatis` shows its type";

/// The length of the last axis of a Fortran array of assumed size.
pub const OPEN: u64 = 1 << 40;

/// Without axes, it is one number.
pub struct Layout {
    pub address: u64,
    pub element: Number,
    /// With the fastest index first.
    pub axes: Vec<Axis>,
    pub is_fortran: bool,
}

/// With its size in bytes.
#[derive(Clone, Copy)]
pub enum Number {
    Signed(u64),
    Unsigned(u64),
    Real(u64),
    Complex(u64),
}

#[derive(Clone, Copy)]
pub struct Axis {
    /// The index takes `length` values, from `first` on, `step` apart.
    pub first: i64,
    pub step: i64,
    pub length: u64,
    /// In bytes.
    pub stride: i64,
}

impl Number {
    fn size(self) -> u64 {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Real(size) | Self::Complex(size)) = self;
        size
    }
}

impl Axis {
    pub fn new(first: i64, length: u64, stride: i64) -> Self {
        Self { first, step: 1, length, stride }
    }
}

impl Layout {
    fn subscript(&self, mut position: u64) -> String {
        let index = |axis: &Axis| {
            let own = position % axis.length;
            position /= axis.length;
            axis.first.wrapping_add(axis.step.wrapping_mul(own as i64))
        };
        super::shape::subscript(self.axes.iter().map(index).collect(), self.is_fortran)
    }
}
