//! Large arrays and containers, a page at a time.

use anyhow::{Context, Result, ensure};
use dbg_protocol::answer::Answer;

use super::process::optional;
use super::rank::Debuggee;

/// As many elements as gdb prints of a value.
pub const PAGE: u64 = 200;

/// An array's lower bounds and lengths, with the fastest index first.
#[derive(Debug, PartialEq)]
struct Shape {
    dimensions: Vec<(i64, u64)>,
    fortran: bool,
}

impl Debuggee {
    pub async fn page(&mut self, expression: &str, format: Option<char>, first: u64) -> Result<Answer> {
        let assigns = expression.replace("==", "").replace("<=", "").replace(">=", "").replace("!=", "").contains('=');
        ensure!(
            !(assigns || expression.contains("++") || expression.contains("--")),
            "a value that comes in pages is evaluated again for each; print it without changing anything"
        );
        // gdb reads the whole of `*p@n` even to learn its type.
        if let Some((element, count)) = expression.rsplit_once('@')
            && let Ok(count) = self.value_or_error(count).await?.parse()
        {
            return self
                .array_page(
                    &format!("(&{element})"),
                    &Shape { dimensions: vec![(0, count)], fortran: false },
                    format,
                    first,
                )
                .await;
        }
        match Shape::of_type(&self.type_of(expression, true).await?) {
            Some(shape) if shape.fortran => self.array_page(expression, &shape, format, first).await,
            Some(shape) => self.array_page(&format!("({expression})"), &shape, format, first).await,
            None => self.container_page(expression, format, first).await,
        }
    }

    pub async fn is_array(&mut self, expression: &str) -> Result<bool> {
        Ok(optional(self.type_of(expression, true).await)?.is_some_and(|name| Shape::of_type(&name).is_some()))
    }

    async fn array_page(&mut self, array: &str, shape: &Shape, format: Option<char>, first: u64) -> Result<Answer> {
        let length = shape.dimensions.iter().fold(1u64, |product, (_, length)| product.saturating_mul(*length));
        ensure!(first < length, "it has only {length} elements");
        let end = length.min(first + PAGE);
        let mut elements = Vec::new();
        for position in first..end {
            let element = format!("{array}{}", shape.subscript(position));
            elements.push(match format {
                None => self.value_or_error(&element).await?,
                Some(_) => self.show(&element, format).await?,
            });
        }
        let text = format!(
            "{} to {} of {length} elements: {}",
            shape.subscript(first),
            shape.subscript(end - 1),
            elements.join(", ")
        );
        Ok(Answer::Value { text, more: (end < length).then_some(end) })
    }

    /// Containers are known only to pretty-printers, so this asks those.
    async fn container_page(&mut self, expression: &str, format: Option<char>, first: u64) -> Result<Answer> {
        self.read_cpp_library().await?;
        let script = format!(
            "python import itertools; p = gdb.default_visualizer(gdb.parse_and_eval(bytes.fromhex('{}').decode())); \
             w = 2 if getattr(p, 'display_hint', str)() == 'map' else 1; f = {}; \
             c = [v.format_string(**f) if hasattr(v, 'format_string') else str(v) for _, v in itertools.islice(p.children(), {first} * w, {} * w)]; \
             print(*(['[%s] = %s' % pair for pair in zip(c[::2], c[1::2])] if w == 2 else c), sep='\\n', end='')",
            hex::encode(expression),
            format.map_or("{}".into(), |letter| format!("{{'format': '{letter}'}}")),
            first + PAGE + 1,
        );
        let printed = optional(self.ask_console(&script).await)?.with_context(|| {
            format!(
                "{expression} is too large to show at once, and is no array; print its members, which `ptype` lists"
            )
        })?;
        let mut elements: Vec<_> = printed.lines().collect();
        let has_more = elements.len() as u64 > PAGE;
        elements.truncate(PAGE as usize);
        ensure!(!elements.is_empty(), "it has no more than {first} elements");
        let end = first + elements.len() as u64;
        Ok(Answer::Value {
            text: format!("[{first}] to [{}]: {}", end - 1, elements.join(", ")),
            more: has_more.then_some(end),
        })
    }
}

impl Shape {
    /// From the end of a type such as `double [3][4]` or `real(kind=8) (0:9,5)`.
    fn of_type(mut name: &str) -> Option<Self> {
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
        (!dimensions.is_empty()).then_some(Self { dimensions, fortran: false })
    }

    /// The subscript of the element at this position in memory.
    fn subscript(&self, mut position: u64) -> String {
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
        assert_eq!(Shape::of_type("class std::vector<int> {\n}"), None);
    }
}
