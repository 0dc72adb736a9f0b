//! Large arrays and containers, a page at a time.

use anyhow::{Context, Result, ensure};
use dbg_protocol::answer::Answer;

use super::process::optional;
use super::rank::Debuggee;
use crate::engine::shape::Shape;

/// As many elements as gdb prints of a value.
pub const PAGE: u64 = 200;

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
        let length = shape.length();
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
