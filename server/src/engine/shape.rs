//! The bounds of arrays, and their pages.

use std::ops::Range;

use anyhow::{Result, ensure};
use dbg_protocol::answer::Answer;

/// As many elements as gdb prints of a value.
pub const PAGE: u64 = 200;
/// As many letters as `print` shows of a text.
pub const MAX_TEXT: u64 = 16 << 10;

/// Where the next page starts, if this text of a value lacks its last elements. Where those are nested or folded,
/// it is not known how many were shown, and so that is 0.
pub fn next_page(text: &str) -> Option<u64> {
    let is_flat = text.matches(['{', '(']).count() == 1 + text.matches("nan(").count() && !text.contains("<repeats");
    // A key counts as an element too.
    let is_map = text.split(' ').next().is_some_and(|kind| kind.ends_with("map"));
    let shown = if is_map { PAGE / 2 } else { PAGE };
    ["...}", "...)"].iter().any(|end| text.ends_with(end)).then_some(if is_flat { shown } else { 0 })
}

/// Whether it is that of a string, and lacks its last letters.
pub fn is_cut_text(text: &str) -> bool {
    ["\"...", " times>..."].iter().any(|end| text.ends_with(end))
}

/// An array's lower bounds and lengths, with the fastest index first.
#[derive(Debug, PartialEq)]
pub struct Shape {
    pub dimensions: Vec<(i64, u64)>,
    pub fortran: bool,
}

impl Shape {
    /// From the end of a type such as `double [3][4]` or `real(kind=8) (0:9,5)`.
    pub fn of_type(mut name: &str) -> Option<Self> {
        if let Some((_, bounds)) = name.strip_suffix(')').and_then(|name| name.rsplit_once(" (")) {
            let dimension = |bounds: &str| {
                let (lower, upper) = bounds.split_once(':').unwrap_or(("1", bounds));
                let (lower, upper): (i64, i64) = (lower.parse().ok()?, upper.parse().ok()?);
                Some((lower, u64::try_from(upper.checked_sub(lower)?.checked_add(1)?).ok()?))
            };
            return Some(Self { dimensions: bounds.split(',').map(dimension).collect::<Option<_>>()?, fortran: true });
        }
        let mut dimensions = Vec::new();
        while let Some((rest, length)) = name.strip_suffix(']').and_then(|name| name.rsplit_once('[')) {
            dimensions.push((0, length.parse().ok()?));
            name = rest;
        }
        (!dimensions.is_empty() && !name.ends_with("*)")).then_some(Self { dimensions, fortran: false })
    }

    pub fn length(&self) -> u64 {
        self.dimensions.iter().fold(1, |product, (_, length)| product.saturating_mul(*length))
    }

    /// An array of C is one of rows, which are arrays again.
    pub fn outermost(mut self) -> Self {
        self.dimensions.drain(..if self.fortran { 0 } else { self.dimensions.len() - 1 });
        self
    }

    /// The subscript of the element at this position in memory.
    pub fn subscript(&self, mut position: u64) -> String {
        let index = |&(lower, length): &(i64, u64)| {
            let index = lower + (position % length) as i64;
            position /= length;
            index
        };
        subscript(self.dimensions.iter().map(index).collect(), self.fortran)
    }

    /// The positions on the page that starts here.
    pub fn page(&self, first: u64) -> Range<u64> {
        first..self.length().min(first.saturating_add(PAGE))
    }

    pub fn page_of(&self, first: u64, elements: &[String]) -> Result<Answer> {
        let (length, end) = (self.length(), self.page(first).end);
        ensure!(first < length, "it has only {length} elements");
        let (from, to) = (self.subscript(first), self.subscript(end - 1));
        let text = format!("{from} to {to} of {length} elements: {}", elements.join(", "));
        Ok(Answer::Value { text, more: (end < length).then_some(end) })
    }
}

/// `indices` has the fastest first.
pub fn subscript(indices: Vec<i64>, is_fortran: bool) -> String {
    let words = indices.iter().map(i64::to_string);
    match is_fortran {
        true => format!("({})", Vec::from_iter(words).join(",")),
        false => format!("[{}]", Vec::from_iter(words.rev()).join("][")),
    }
}

pub fn container_page(first: u64, elements: &[String], has_more: bool) -> Result<Answer> {
    ensure!(!elements.is_empty(), "it has no more than {first} elements");
    let end = first + elements.len() as u64;
    Ok(Answer::Value {
        text: format!("[{first}] to [{}]: {}", end - 1, elements.join(", ")),
        more: has_more.then_some(end),
    })
}

#[cfg(test)]
mod tests {
    use super::{Shape, next_page};

    #[test]
    fn the_next_page_starts_after_what_was_shown() {
        assert_eq!(next_page("{1, -nan(0x8000000000000), 3...}"), Some(200));
        assert_eq!(next_page("std::map with 300 elements = {[1] = 2...}"), Some(100));
        assert_eq!(next_page("{{1, 2}, {3, 4}...}"), Some(0));
        assert_eq!(next_page("{1, 2}"), None);
    }

    #[test]
    fn subscripts_follow_each_language_s_order_and_bounds() {
        assert_eq!(Shape::of_type("struct {\n int a[9];\n} [3][4]").unwrap().subscript(6), "[1][2]");
        assert_eq!(Shape::of_type("real(kind=8), allocatable (-1:2,5)").unwrap().subscript(6), "(1,2)");
        assert_eq!(Shape::of_type("real(kind=8)"), None);
        assert_eq!(Shape::of_type("int (*)[3]"), None);
        assert_eq!(Shape::of_type("class std::vector<int> {\n}"), None);
    }
}
