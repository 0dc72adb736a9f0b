//! One pass over an array, a window of memory at a time.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::answer::Answer;
use dbg_protocol::array::{Element, Figures, Real, Summary, View};

use super::{Axis, Layout, NO_NUMBERS, Number};

/// It stays in the processor's cache.
const WINDOW: u64 = 128 << 10;
/// Elements that are further apart are read one by one.
const FAR: u64 = 8 << 10;

pub struct Scan {
    layout: Layout,
    /// Its axes without those of one element, and with adjoining ones as one.
    runs: Vec<Axis>,
    extent: Range<u64>,
    count: u64,
    /// How many elements have been taken in.
    done: u64,
    view: View,
    /// Elements along the faster and the slower side of the picture.
    sides: [u64; 2],
    summary: Summary,
    gathered: Vec<u8>,
}

trait Value: Copy + PartialOrd + std::fmt::Debug {
    fn real(self) -> f64;
    fn integer(self) -> i128;
}

macro_rules! values {
    ($($own:ty)*) => {$(
        impl Value for $own {
            fn real(self) -> f64 {
                self as f64
            }

            fn integer(self) -> i128 {
                self as i128
            }
        }
    )*};
}
values!(i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);

fn decoded<T, const SIZE: usize>(bytes: &[u8], decode: impl Fn([u8; SIZE]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&own| decode(own)).collect()
}

fn moduli(parts: &[impl Value]) -> Vec<f64> {
    // A NaN beside an infinity is to count as a NaN.
    let modulus = |[a, b]: [f64; 2]| if a.is_nan() || b.is_nan() { f64::NAN } else { a.hypot(b) };
    parts.as_chunks().0.iter().map(|pair: &[_; 2]| modulus(pair.map(Value::real))).collect()
}

fn finite(values: &[impl Value]) -> impl Iterator<Item = f64> {
    values.iter().map(|value| value.real()).filter(|value| value.is_finite())
}

/// The least, the greatest and the sum. Several lanes let the processor take several numbers at once.
fn extremes_and_sum(values: &[impl Value]) -> [f64; 3] {
    const LANES: usize = 4;
    let [mut mins, mut maxes, mut sums] = [f64::INFINITY, f64::NEG_INFINITY, 0.0].map(|start| [start; LANES]);
    let mut take = |lane: usize, value: f64| {
        mins[lane] = if value < mins[lane] { value } else { mins[lane] };
        maxes[lane] = if value > maxes[lane] { value } else { maxes[lane] };
        sums[lane] += value;
    };
    let (rows, rest) = values.as_chunks::<LANES>();
    rows.iter().for_each(|row| (0..LANES).for_each(|lane| take(lane, row[lane].real())));
    rest.iter().for_each(|value| take(0, value.real()));
    [mins.into_iter().fold(mins[0], f64::min), maxes.into_iter().fold(maxes[0], f64::max), sums.iter().sum()]
}

fn figures(values: &[impl Value]) -> Figures {
    let (mut count, [mut min, mut max, mut sum]) = (values.len(), extremes_and_sum(values));
    // Only then can there be a NaN or an infinity.
    if !sum.is_finite() {
        let finite = Vec::from_iter(finite(values));
        (count, [min, max, sum]) = (finite.len(), extremes_and_sum(&finite));
    }
    let bad = (values.len() - count) as u64;
    let nans = if bad == 0 { 0 } else { values.iter().filter(|value| value.real().is_nan()).count() as u64 };
    let mean = if sum.is_finite() { sum / count as f64 } else { finite(values).map(|own| own / count as f64).sum() };
    let [min, max, mean] = if count == 0 { [0.0; 3] } else { [min, max, mean.clamp(min, max)] }.map(Into::into);
    Figures { finite: count as u64, nans, infinities: bad - nans, min, max, mean }
}

impl Scan {
    pub fn new(layout: Layout, view: View) -> Result<Self> {
        let (size, mut runs) = (layout.element.size(), Vec::<Axis>::new());
        let count = layout.axes.iter().try_fold(1u64, |count, axis| count.checked_mul(axis.length));
        let count = count.filter(|&count| count < 1 << 48).context("no memory holds so many elements")?;
        let long = Vec::from_iter(layout.axes.iter().filter(|axis| axis.length > 1 && count > 0));
        let mut extent = layout.address..layout.address.saturating_add(size);
        for &&axis in &long {
            let reach = axis.stride.saturating_mul(axis.length as i64 - 1);
            extent = extent.start.saturating_add_signed(reach.min(0))..extent.end.saturating_add_signed(reach.max(0));
            match runs.last_mut() {
                Some(run) if run.stride.checked_mul(run.length as i64) == Some(axis.stride) => {
                    run.length *= axis.length
                }
                _ => runs.push(axis),
            }
        }
        runs.extend(runs.is_empty().then_some(Axis::new(0, 1, size as i64)));
        let (sides, most) = match (view, &long[..]) {
            (View::Line(cells), _) => ([count, 1], cells.into()),
            (View::Map(cells), [faster, slower]) => ([faster.length, slower.length], cells.into()),
            (View::Map(_), _) => bail!("a map needs two dimensions, as in a(:,:,1), a[0] or *p@columns@rows"),
            (View::Histogram, _) => ([count, 1], 1),
        };
        let [columns, rows] = sides.map(|side| side.min(u64::max(most, 1)));
        let summary = Summary {
            subscripts: if count == 0 { Default::default() } else { [0, count - 1].map(|own| layout.subscript(own)) },
            dimensions: long.len() as u8,
            is_complex: matches!(layout.element, Number::Complex(_)),
            cells: vec![Figures::default(); (columns * rows) as usize],
            columns: columns as u16,
            ..Summary::default()
        };
        Ok(Self { layout, runs, extent, count, done: 0, view, sides, summary, gathered: Vec::new() })
    }

    fn address(&self, mut position: u64) -> u64 {
        self.runs.iter().fold(self.layout.address, |address, run| {
            let own = position % run.length;
            position /= run.length;
            address.wrapping_add_signed(run.stride.wrapping_mul(own as i64))
        })
    }

    /// The memory to read next; `None` at the end.
    pub fn wants(&self) -> Option<Range<u64>> {
        let (next, size) = ((self.done < self.count).then(|| self.address(self.done))?, self.layout.element.size());
        let (stride, end) = (self.runs[0].stride, next.saturating_add(size));
        Some(match stride.unsigned_abs() {
            FAR.. => next..end,
            _ if stride < 0 => end.saturating_sub(WINDOW).max(self.extent.start).min(next)..end,
            _ => next..next.saturating_add(WINDOW).min(self.extent.end).max(end),
        })
    }

    /// Takes as much as could be read from the start of that.
    pub fn feed(&mut self, start: u64, window: &[u8]) -> Result<()> {
        let (size, run, mut position) = (self.layout.element.size() as usize, self.runs[0], self.done);
        let mut bytes = std::mem::take(&mut self.gathered);
        bytes.clear();
        while position < self.count && bytes.len() < WINDOW as usize {
            let Some(rest) = window.get(self.address(position).wrapping_sub(start) as usize..) else { break };
            let left = if run.stride == size as i64 { run.length - position % run.length } else { 1 };
            let taken = left.min((rest.len() / size) as u64);
            if taken == 0 {
                break;
            }
            bytes.extend(&rest[..taken as usize * size]);
            position += taken;
        }
        ensure!(
            !bytes.is_empty(),
            "{}, for element {}",
            crate::engine::words::unreadable(self.address(position)),
            self.layout.subscript(position)
        );
        match self.layout.element {
            Number::Signed(1) => self.take(&decoded(&bytes, i8::from_le_bytes)),
            Number::Signed(2) => self.take(&decoded(&bytes, i16::from_le_bytes)),
            Number::Signed(4) => self.take(&decoded(&bytes, i32::from_le_bytes)),
            Number::Signed(8) => self.take(&decoded(&bytes, i64::from_le_bytes)),
            Number::Unsigned(1) => self.take(&bytes),
            Number::Unsigned(2) => self.take(&decoded(&bytes, u16::from_le_bytes)),
            Number::Unsigned(4) => self.take(&decoded(&bytes, u32::from_le_bytes)),
            Number::Unsigned(8) => self.take(&decoded(&bytes, u64::from_le_bytes)),
            Number::Real(4) => self.take(&decoded(&bytes, f32::from_le_bytes)),
            Number::Real(8) => self.take(&decoded(&bytes, f64::from_le_bytes)),
            Number::Complex(8) => self.take(&moduli(&decoded(&bytes, f32::from_le_bytes))),
            Number::Complex(16) => self.take(&moduli(&decoded(&bytes, f64::from_le_bytes))),
            _ => bail!(NO_NUMBERS),
        }
        (self.done, self.gathered) = (position, bytes);
        Ok(())
    }

    fn take<T: Value>(&mut self, values: &[T]) {
        let (all, first) = (self.fill_cells(values), self.done);
        let element = |(position, value): (u64, &T)| Element {
            key: (value.real().into(), value.integer()),
            text: format!("{value:?}").to_lowercase(),
            subscript: self.layout.subscript(position),
        };
        let numbered = || (first..).zip(values);
        let summary = &mut self.summary;
        if all.bad() > 0 && summary.first_bad.is_none() {
            summary.first_bad = numbered().find(|(_, value)| !value.real().is_finite()).map(element);
        }
        let best = |real: f64, beats: fn(&T, &T) -> bool| {
            let ties = numbered().filter(|(_, value)| value.real() == real);
            ties.reduce(|best, other| if beats(other.1, best.1) { other } else { best }).map(element)
        };
        let (least, most) = (|| best(all.min.0, T::lt), || best(all.max.0, T::gt));
        match &mut summary.extremes {
            _ if all.finite == 0 => {}
            Some([min, max]) => {
                // Of equal reals, only large integers can differ.
                let may_tie = |own: Real, known: &Element| own == known.key.0 && own.abs() >= (1u64 << 53) as f64;
                let (may_be_less, may_be_more) =
                    (all.min < min.key.0 || may_tie(all.min, min), all.max > max.key.0 || may_tie(all.max, max));
                if let Some(new) = may_be_less.then(least).flatten().filter(|new| new.key < min.key) {
                    *min = new;
                }
                if let Some(new) = may_be_more.then(most).flatten().filter(|new| new.key > max.key) {
                    *max = new;
                }
            }
            none => *none = least().zip(most()).map(Into::into),
        }
        summary.figures.add(&all, 1);
        if self.view == View::Histogram && all.finite > 0 {
            summary.histogram.count([all.min.0, all.max.0], values.iter().map(|value| value.real()));
        }
    }

    /// Returns the figures of all these values.
    fn fill_cells(&mut self, mut values: &[impl Value]) -> Figures {
        let ([width, height], mut position, mut all) = (self.sides, self.done, Figures::default());
        let columns = u64::from(self.summary.columns);
        let rows = self.summary.cells.len() as u64 / columns;
        while !values.is_empty() {
            let (x, y) = (position % width, position / width);
            let column = x * columns / width;
            let length = (((column + 1) * width).div_ceil(columns) - x).min(values.len() as u64);
            let own = figures(values.split_off(..length as usize).unwrap_or_default());
            self.summary.cells[(y * rows / height * columns + column) as usize].add(&own, 1);
            all.add(&own, 1);
            position += length;
        }
        all
    }

    pub fn finish(self) -> Answer {
        Answer::Summary(self.summary.into())
    }
}
