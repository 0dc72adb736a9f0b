//! Counts of finite numbers in bins whose width is a power of two, and whose edges are multiples of that.
//!
//! Such bins nest. So one pass needs no range beforehand, and the histograms of ranks add up exactly.

use serde::{Deserialize, Serialize};

const MOST_BINS: i64 = 64;
/// Within these, a width and its inverse are normal numbers.
const EXPONENTS: std::ops::RangeInclusive<i16> = -1022..=1022;
/// Adding it rounds a number below `FARTHEST_BIN` to an integer, which then stands in the sum's low bits.
/// Unlike a cast or `floor`, that takes several numbers at once on every x86-64 processor.
const ROUNDER: f64 = (3u64 << 51) as f64;
const FARTHEST_BIN: f64 = (1u64 << 50) as f64;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Histogram {
    exponent: i16,
    /// The lowest edge, in widths.
    first: i64,
    counts: Vec<u64>,
}

fn power(exponent: i16) -> f64 {
    2f64.powi(exponent.into())
}

/// Which bin holds a number.
fn binning(exponent: i16) -> impl Fn(f64) -> i64 {
    let (width, inverse) = (power(exponent), power(-exponent));
    move |value| {
        let sum = value * inverse + ROUNDER;
        let nearest = sum.to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed();
        nearest.wrapping_sub((value < (sum - ROUNDER) * width).into())
    }
}

impl Histogram {
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// The lower edge of the first bin, and the upper of the last.
    pub fn edges(&self) -> [f64; 2] {
        [0, self.counts.len()].map(|bin| self.edge(bin))
    }

    fn edge(&self, bin: usize) -> f64 {
        let exponent = self.exponent.clamp(*EXPONENTS.start(), *EXPONENTS.end());
        ((self.first as f64 + bin as f64) * power(exponent)).clamp(f64::MIN, f64::MAX)
    }

    /// Empty bins for this range: the narrowest that will do, from this exponent on.
    fn covering([min, max]: [f64; 2], least: i16) -> Self {
        let bins = |exponent| [min, max].map(binning(exponent));
        let fits = |&exponent: &i16| {
            let [first, last] = bins(exponent);
            min.abs().max(max.abs()) * power(-exponent) < FARTHEST_BIN && last - first < MOST_BINS
        };
        let exponent = EXPONENTS.skip_while(|&own| own < least).find(fits).unwrap_or(*EXPONENTS.end());
        let [first, last] = bins(exponent);
        Self { exponent, first, counts: vec![0; (last - first + 1).max(1) as usize] }
    }

    fn pour(&mut self, other: &Self, copies: u32) {
        let (bin, last) = (binning(self.exponent), self.counts.len() - 1);
        for (index, count) in other.counts.iter().enumerate() {
            let own = &mut self.counts[((bin(other.edge(index)) - self.first) as usize).min(last)];
            *own = own.saturating_add(count.saturating_mul(copies.into()));
        }
    }

    fn widen(&mut self, [min, max]: [f64; 2], least: i16) {
        let Some(last) = self.counts.len().checked_sub(1) else { return *self = Self::covering([min, max], least) };
        let wider = Self::covering([min.min(self.edge(0)), max.max(self.edge(last))], least.max(self.exponent));
        let old = std::mem::replace(self, wider);
        self.pour(&old, 1);
    }

    /// Takes in the finite ones among these numbers, whose extremes are known.
    pub fn count(&mut self, extremes: [f64; 2], values: impl Iterator<Item = f64>) {
        const LANES: usize = 4;
        self.widen(extremes, i16::MIN);
        let (bin, first) = (binning(self.exponent), self.first);
        let bins = Vec::from_iter(
            values.map(|value| if value.is_finite() { bin(value).wrapping_sub(first) as u8 } else { u8::MAX }),
        );
        // Neighbours often share a bin, and would wait for each other's count.
        let mut lanes = [[0u64; 256]; LANES];
        bins.iter().enumerate().for_each(|(position, &bin)| lanes[position % LANES][usize::from(bin)] += 1);
        for (bin, count) in self.counts.iter_mut().enumerate() {
            *count += lanes.iter().map(|lane| lane[bin]).sum::<u64>();
        }
    }

    /// Takes in so many copies of another.
    pub fn add(&mut self, other: &Self, copies: u32) {
        let Some(last) = other.counts.len().checked_sub(1) else { return };
        self.widen([other.edge(0), other.edge(last)], other.exponent);
        self.pour(other, copies);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[f64], piece: usize) -> Histogram {
        let mut histogram = Histogram::default();
        for piece in values.chunks(piece) {
            let extremes = [f64::min, f64::max].map(|pick| piece.iter().copied().reduce(pick).unwrap());
            histogram.count(extremes, piece.iter().copied().chain([f64::NAN, f64::INFINITY]));
        }
        histogram
    }

    #[test]
    fn each_number_is_counted_between_its_edges_however_the_numbers_are_split() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (scale, offset) = (power(random.i16(-1074..1000)), random.choice([0.0, -0.5, 1e3, -1e6]).unwrap());
            let mut values = Vec::from_iter((0..random.usize(1..200)).map(|_| (random.f64() + offset) * scale));
            values.extend(random.choose_multiple([0.0, -5e-324, f64::MAX, f64::MIN, 7.0], seed as usize % 3));
            let whole = of(&values, values.len());
            assert!(whole.counts.len() <= 64 && whole.counts[0] > 0 && whole.counts.last() > Some(&0));
            for (bin, &count) in whole.counts.iter().enumerate() {
                let (low, high) = (whole.edge(bin), whole.edge(bin + 1));
                let within = values.iter().filter(|&&value| low <= value && (value < high || high == f64::MAX));
                assert_eq!(within.count() as u64, count, "seed {seed}");
            }
            assert_eq!(of(&values, random.usize(1..9)), whole, "seed {seed}");

            let (one, other) = values.split_at(random.usize(..values.len()));
            let mut sum = of(one, 3);
            sum.add(&of(other, 5), 2);
            assert_eq!(sum, of(&[one, other, other].concat(), 1000), "seed {seed}");
        }
    }

    #[test]
    fn nonsense_from_the_other_side_makes_no_panic() {
        let mut sum = of(&[1.0, 2.0], 2);
        for (exponent, first) in [(i16::MAX, i64::MAX), (i16::MIN, i64::MIN), (0, i64::MAX)] {
            let nonsense = Histogram { exponent, first, counts: vec![u64::MAX; 1000] };
            Histogram::default().add(&nonsense, 1);
            sum.add(&nonsense, 9);
            assert!(sum.counts.len() <= 64 && sum.edges().iter().all(|edge| edge.is_finite()));
        }
    }
}
