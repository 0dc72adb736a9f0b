//! GDB's machine interface, dialect 2, which every gdb and its relatives speak.
//!
//! Results become JSON values: tuples are objects, and lists are arrays without their items' names.

use serde_json::{Map, Value};

#[derive(Debug, PartialEq)]
pub enum Record {
    /// The answer to a command: `^class`.
    Result {
        token: Option<u64>,
        class: String,
        fields: Value,
    },
    /// News: `*class` or `=class`.
    Async {
        class: String,
        fields: Value,
    },
    Console(String),
    Log(String),
}

/// gdb nests a few levels deep at most.
const MAX_DEPTH: u32 = 64;

/// `None` for the prompt, and for lines that are not MI, such as those of gdb's Python.
pub fn parse(line: &[u8]) -> Option<Record> {
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let token = std::str::from_utf8(&line[..digits]).ok()?.parse().ok();
    let (&kind, rest) = line[digits..].trim_ascii_end().split_first()?;
    let mut parser = Parser(rest);
    match kind {
        b'~' => Some(Record::Console(parser.string()?)),
        b'&' => Some(Record::Log(parser.string()?)),
        b'^' | b'*' | b'=' => {
            let class = parser.name();
            parser.eat(b',');
            let fields = tuple(parser.items(0)?);
            Some(if kind == b'^' { Record::Result { token, class, fields } } else { Record::Async { class, fields } })
        }
        _ => None,
    }
}

/// One argument of a command, whatever the text holds.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r"))
}

/// Every leaf of MI is a string. These read one, or a list, by its name.
pub trait Fields {
    fn text(&self, name: &str) -> Option<&str>;
    fn list(&self, name: &str) -> &[Value];

    fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    fn address(&self, name: &str) -> Option<u64> {
        u64::from_str_radix(self.text(name)?.strip_prefix("0x")?, 16).ok()
    }

    fn owned(&self, name: &str) -> String {
        self.text(name).unwrap_or_default().to_owned()
    }
}

impl Fields for Value {
    fn text(&self, name: &str) -> Option<&str> {
        self[name].as_str()
    }

    fn list(&self, name: &str) -> &[Value] {
        self[name].as_array().map_or(&[], Vec::as_slice)
    }
}

/// Against the grammar, a breakpoint's locations follow it as nameless values. They go under `locations`.
fn tuple(items: Vec<(String, Value)>) -> Value {
    let mut fields = Map::with_capacity(items.len());
    for (name, value) in items {
        if !name.is_empty() {
            fields.entry(name).or_insert(value);
        } else if let Value::Array(locations) = fields.entry("locations").or_insert(Value::Array(Vec::new())) {
            locations.push(value);
        }
    }
    Value::Object(fields)
}

struct Parser<'a>(&'a [u8]);

impl Parser<'_> {
    fn next(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && self.next().is_some()
    }

    fn name(&mut self) -> String {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte)).count();
        String::from_utf8_lossy(self.0.split_off(..length).unwrap_or_default()).into_owned()
    }

    fn items(&mut self, depth: u32) -> Option<Vec<(String, Value)>> {
        let mut items = Vec::new();
        while !matches!(self.0.first(), None | Some(b'}' | b']')) {
            let name = self.name();
            self.eat(b'=');
            items.push((name, self.value(depth)?));
            self.eat(b',');
        }
        Some(items)
    }

    fn value(&mut self, depth: u32) -> Option<Value> {
        if depth < MAX_DEPTH && self.eat(b'{') {
            let items = self.items(depth + 1)?;
            self.eat(b'}').then(|| tuple(items))
        } else if depth < MAX_DEPTH && self.eat(b'[') {
            let items = self.items(depth + 1)?;
            self.eat(b']').then(|| items.into_iter().map(|(_, value)| value).collect())
        } else {
            self.string().map(Value::String)
        }
    }

    /// Escapes stand for bytes, so they are decoded before the text is.
    fn string(&mut self) -> Option<String> {
        self.eat(b'"').then_some(())?;
        let mut bytes = Vec::new();
        loop {
            let plain = self.0.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
            bytes.extend_from_slice(self.0.split_off(..plain)?);
            if self.next()? == b'"' {
                return Some(String::from_utf8_lossy(&bytes).into_owned());
            }
            bytes.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Option<u8> {
        Some(match self.next()? {
            first @ b'0'..=b'7' => {
                u8::from_str_radix(std::str::from_utf8(&[first, self.next()?, self.next()?]).ok()?, 8).ok()?
            }
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'a' => 0x07,
            b'b' => 0x08,
            b'f' => 0x0c,
            b'e' => 0x1b,
            other => other,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fields(line: &str) -> Value {
        match parse(line.as_bytes()) {
            Some(Record::Result { fields, .. } | Record::Async { fields, .. }) => fields,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn nested_results() {
        let line = r#"12^done,stack=[frame={level="0",args=[]},frame={level="1"}],empty={}"#;
        assert!(matches!(parse(line.as_bytes()), Some(Record::Result { token: Some(12), .. })));
        assert_eq!(fields(line), json!({"stack": [{"level": "0", "args": []}, {"level": "1"}], "empty": {}}));
    }

    #[test]
    fn nameless_locations_and_scripts() {
        let parsed = fields(r#"=breakpoint-modified,bkpt={number="1",script={"a","b"}},{number="1.1"},{number="1.2"}"#);
        assert_eq!(parsed["bkpt"].number("number"), Some(1));
        assert_eq!(parsed["locations"], json!([{"number": "1.1"}, {"number": "1.2"}]));
    }

    #[test]
    fn octal_escapes_are_bytes() {
        assert_eq!(parse(br#"~"caf\303\251 \\377 \"x\"\n""#), Some(Record::Console("café \\377 \"x\"\n".into())));
    }

    #[test]
    fn quoted_text_stays_one_argument() {
        let text = "a \"b\" \\n\n-gdb-exit é";
        assert!(!quote(text).contains('\n'));
        assert_eq!(parse(format!("~{}", quote(text)).as_bytes()), Some(Record::Console(text.into())));
    }

    #[test]
    fn other_lines_are_passed_over() {
        let deep = format!("^done,a={}", "[".repeat(100_000));
        for line in ["(gdb) ", "", "Traceback:", "^done,a=\"open", "~", &deep] {
            assert_eq!(parse(line.as_bytes()), None);
        }
    }
}
