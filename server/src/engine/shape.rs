//! The bounds of arrays, read from the names of their types.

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
            index.to_string()
        };
        let mut indices: Vec<_> = self.dimensions.iter().map(index).collect();
        if self.fortran {
            return format!("({})", indices.join(","));
        }
        indices.reverse();
        format!("[{}]", indices.join("]["))
    }
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn subscripts_follow_each_language_s_order_and_bounds() {
        assert_eq!(Shape::of_type("struct {\n int a[9];\n} [3][4]").unwrap().subscript(6), "[1][2]");
        assert_eq!(Shape::of_type("real(kind=8), allocatable (-1:2,5)").unwrap().subscript(6), "(1,2)");
        assert_eq!(Shape::of_type("real(kind=8)"), None);
        assert_eq!(Shape::of_type("int (*)[3]"), None);
        assert_eq!(Shape::of_type("class std::vector<int> {\n}"), None);
    }
}
