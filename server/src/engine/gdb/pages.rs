//! Large arrays and containers, a page at a time.

use anyhow::{Context, Result, ensure};
use dbg_protocol::answer::Answer;

use super::process::optional;
use super::rank::Debuggee;
use crate::engine::shape::{PAGE, Shape, container_page};

impl Debuggee {
    pub async fn page(&mut self, expression: &str, format: Option<char>, first: u64) -> Result<Answer> {
        ensure!(
            !dbg_protocol::variable::assigns(expression),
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
        let mut elements = Vec::new();
        for position in shape.page(first) {
            let element = format!("{array}{}", shape.subscript(position));
            elements.push(match format {
                None => self.value_or_error(&element).await?,
                Some(_) => self.show(&element, format).await?,
            });
        }
        shape.page_of(first, &elements)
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
        let mut elements: Vec<_> = printed.lines().map(String::from).collect();
        let has_more = elements.len() as u64 > PAGE;
        elements.truncate(PAGE as usize);
        container_page(first, &elements, has_more)
    }
}
