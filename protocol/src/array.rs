//! Arrays of numbers, as their nodes sum them up. The elements never travel.

use ordered_float::OrderedFloat;
use serde::{Deserialize, Serialize};

use crate::histogram::Histogram;

pub type Real = OrderedFloat<f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum View {
    /// All elements in the order of their indices, in at most so many cells.
    Line(u16),
    /// Two dimensions, each in at most so many cells. The faster index runs along a row.
    Map(u8),
    Histogram,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Summary {
    pub figures: Figures,
    /// Of the finite elements.
    pub extremes: Option<[Element; 2]>,
    /// The first NaN or infinity.
    pub first_bad: Option<Element>,
    /// Those of the first and the last element.
    pub subscripts: [String; 2],
    /// How many indices take more than one value.
    pub dimensions: u8,
    /// The figures are those of the moduli.
    pub is_complex: bool,
    /// Row by row.
    pub cells: Vec<Figures>,
    pub columns: u16,
    /// Empty in other views.
    pub histogram: Histogram,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Element {
    /// For comparisons: the second part tells integers apart that are equal as reals.
    pub key: (Real, i128),
    pub text: String,
    /// In the language's own bounds, such as `[7]` or `(0,3)`.
    pub subscript: String,
}

/// The reals are of the finite elements, and 0 if there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Figures {
    pub finite: u64,
    pub nans: u64,
    pub infinities: u64,
    pub min: Real,
    pub max: Real,
    pub mean: Real,
}

impl Figures {
    pub fn count(&self) -> u64 {
        self.finite.saturating_add(self.bad())
    }

    pub fn bad(&self) -> u64 {
        self.nans.saturating_add(self.infinities)
    }

    /// Takes in so many copies of other elements.
    pub fn add(&mut self, other: &Self, copies: u32) {
        let sum = |own: u64, other: u64| own.saturating_add(other.saturating_mul(copies.into()));
        let finite = sum(self.finite, other.finite);
        if self.finite == 0 {
            (self.min, self.max, self.mean) = (other.min, other.max, other.mean);
        } else if other.finite > 0 {
            (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
            // In halves, since the difference of two finite numbers may not be finite.
            let half = (other.mean / 2.0 - self.mean / 2.0) * ((finite - self.finite) as f64 / finite as f64);
            self.mean = self.mean + half + half;
        }
        (self.finite, self.nans, self.infinities) =
            (finite, sum(self.nans, other.nans), sum(self.infinities, other.infinities));
    }
}
