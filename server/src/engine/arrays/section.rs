//! What selects the elements: `*p@n` and `*p@columns@rows`, or a slice such as `a(2:n,:,3)`.

use anyhow::{Context, Result, bail, ensure};

use super::{Axis, Layout, OPEN};

#[derive(Debug, PartialEq)]
pub struct Section<'a> {
    pub base: String,
    lengths: Vec<&'a str>,
    /// Each is one index, or from, to and perhaps a step, which may be empty.
    subscripts: Vec<Vec<&'a str>>,
}

/// Only outside brackets.
fn split(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from("([{".contains(letter)) - i32::from(")]}".contains(letter));
        letter == separator && depth == 0
    };
    text.split(is_separator).map(str::trim).collect()
}

/// What stands before the last pair of round brackets, and what in it.
fn call(text: &str) -> Option<(&str, &str)> {
    let (text, mut depth) = (text.strip_suffix(')')?, 1);
    let is_partner = |letter| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth == 0
    };
    text.rsplit_once(is_partner)
}

impl<'a> Section<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut lengths = split(text, '@');
        let base = lengths.remove(0);
        let is_name = |part: &str| part.starts_with(char::is_alphabetic);
        let range = |text: &'a str| match split(text, ':')[..] {
            [scope, "", name] if is_name(scope) && is_name(name) => vec![text],
            ref parts => parts.to_vec(),
        };
        // A component may follow the slice.
        let (head, component) = base.split_at(base.rfind(')').map_or(base.len(), |at| at + 1));
        let sliced = call(head)
            .map(|(array, inside)| {
                (format!("{array}{component}"), Vec::from_iter(split(inside, ',').into_iter().map(range)))
            })
            .filter(|(_, subscripts)| !head.starts_with('(') && subscripts.iter().any(|parts| parts.len() > 1));
        let (base, subscripts) = sliced.unwrap_or((base.into(), Vec::new()));
        Self { base, lengths, subscripts }
    }

    /// The expressions whose values `select` needs.
    pub fn integers(&self) -> Vec<&'a str> {
        self.subscripts.iter().flatten().filter(|part| !part.is_empty()).chain(&self.lengths).copied().collect()
    }

    pub fn select(&self, mut layout: Layout, integers: Vec<i64>) -> Result<Layout> {
        let (base, mut integers) = (&self.base, integers.into_iter());
        let (given, has) = (self.subscripts.len(), layout.axes.len());
        ensure!(given == 0 || given == has, "{base} takes {has} subscripts, not {given}");
        for (parts, axis) in self.subscripts.iter().zip(&mut layout.axes) {
            let values = Vec::from_iter(parts.iter().map(|part| (!part.is_empty()).then(|| integers.next()).flatten()));
            let (lower, upper) = (axis.first, axis.first.saturating_add_unsigned(axis.length).saturating_sub(1));
            let (from, to, step) = match values[..] {
                [Some(index)] => (index, index, 1),
                [from, to] => (from.unwrap_or(lower), to.unwrap_or(upper), 1),
                [from, to, Some(step)] if step != 0 => (from.unwrap_or(lower), to.unwrap_or(upper), step),
                _ => bail!("a subscript is INDEX, FROM:TO or FROM:TO:STEP, with a step other than 0"),
            };
            let length = ((i128::from(to) - i128::from(from) + i128::from(step)) / i128::from(step)).max(0);
            let is_inside = |index| (i128::from(lower)..=upper.into()).contains(&index);
            ensure!(
                length == 0 || is_inside(from.into()) && is_inside(i128::from(from) + (length - 1) * i128::from(step)),
                "{} is outside the bounds of {base}, which are {lower}:{upper} there",
                parts.join(":")
            );
            layout.address = layout.address.wrapping_add_signed(from.wrapping_sub(lower).wrapping_mul(axis.stride));
            *axis = Axis { first: from, step, length: length as u64, stride: axis.stride.wrapping_mul(step) };
        }
        let is_open = |axis: &Axis| axis.length.saturating_mul(axis.step.unsigned_abs()) > OPEN / 2;
        ensure!(!layout.axes.iter().any(is_open), "the size of {base} is assumed; give its last bound, as in a(:,1:n)");
        for length in integers {
            let inner = layout.axes.last().map(|axis| axis.stride.saturating_mul(axis.length as i64));
            let length = u64::try_from(length).ok().with_context(|| format!("the length is {length}"))?;
            layout.axes.push(Axis::new(
                layout.is_fortran.into(),
                length,
                inner.unwrap_or(layout.element.size() as i64),
            ));
        }
        ensure!(
            !layout.axes.is_empty(),
            "{base} is no array; give a pointer its length, as in `stats *p@100`, or name one row"
        );
        Ok(layout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ranges_and_lengths_are_taken_from_the_expression() {
        let parts = |text| format!("{} {:?}", Section::parse(text).base, Section::parse(text).integers());
        assert_eq!(parts("t(2)%a(:n(1), 3, ::2)"), r#"t(2)%a ["n(1)", "3", "2"]"#);
        assert_eq!(parts("t(2:3)%x"), r#"t%x ["2", "3"]"#);
        assert_eq!(parts("*p @ (n + 1)@m"), r#"*p ["(n + 1)", "m"]"#);
        assert_eq!(parts("field(ns::id)"), "field(ns::id) []");
        assert_eq!(parts("(a ? b : c)"), "(a ? b : c) []");
    }
}
