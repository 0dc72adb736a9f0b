//! GDB's machine interface, dialect 2, which every gdb and its relatives speak.

use std::ops::{Index, Range};

/// Tuples are small, so a search of their names is quicker than any map.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// What a missing name gives.
    #[default]
    Null,
    Text(String),
    /// Without its items' names.
    List(Vec<Value>),
    Tuple(Vec<(String, Value)>),
}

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
/// Of a table, only `rows` are kept: a GPU's can have a million.
pub fn parse(line: &[u8], rows: Range<u64>) -> Option<Record> {
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let token = std::str::from_utf8(&line[..digits]).ok()?.parse().ok();
    let (&kind, rest) = line[digits..].trim_ascii_end().split_first()?;
    let mut parser = Parser(rest, rows);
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

impl Index<&str> for Value {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        let Value::Tuple(items) = self else { return &Value::Null };
        items.iter().find(|(own, _)| own == name).map_or(&Value::Null, |(_, value)| value)
    }
}

/// Every leaf of MI is a string. These read one, or a list, by its name.
impl Value {
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Value::Text(text) = &self[name] { Some(text) } else { None }
    }

    pub fn list(&self, name: &str) -> &[Value] {
        if let Value::List(items) = &self[name] { items } else { &[] }
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        u64::from_str_radix(self.text(name)?.strip_prefix("0x")?, 16).ok()
    }

    pub fn owned(&self, name: &str) -> String {
        self.text(name).unwrap_or_default().to_owned()
    }

    pub fn take(self, name: &str) -> Value {
        let Value::Tuple(items) = self else { return Value::Null };
        items.into_iter().find(|(own, _)| own == name).unwrap_or_default().1
    }
}

/// Against the grammar, a breakpoint's locations follow it as nameless values. They go under `locations`.
fn tuple(mut items: Vec<(String, Value)>) -> Value {
    let nameless: Vec<_> = items.extract_if(.., |(name, _)| name.is_empty()).map(|(_, value)| value).collect();
    items.extend((!nameless.is_empty()).then(|| ("locations".into(), Value::List(nameless))));
    Value::Tuple(items)
}

/// The rest of the line, and the rows of a table that are wanted.
struct Parser<'a>(&'a [u8], Range<u64>);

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
            let value = if name == "body" && self.eat(b'[') { self.rows(depth + 1)? } else { self.value(depth)? };
            items.push((name, value));
            self.eat(b',');
        }
        Some(items)
    }

    fn rows(&mut self, depth: u32) -> Option<Value> {
        let (mut rows, mut position) = (Vec::new(), 0);
        while !self.eat(b']') {
            self.0 = &self.0[self.0.iter().position(|&byte| byte == b'{')?..];
            if self.1.contains(&position) {
                rows.push(self.value(depth)?);
            } else {
                self.skip_tuple()?;
            }
            self.eat(b',');
            position += 1;
        }
        Some(Value::List(rows))
    }

    fn skip_tuple(&mut self) -> Option<()> {
        let (mut open, mut quoted) = (0, false);
        loop {
            match self.next()? {
                b'\\' => _ = self.next(),
                b'"' => quoted = !quoted,
                b'{' if !quoted => open += 1,
                b'}' if !quoted && open == 1 => return Some(()),
                b'}' if !quoted => open -= 1,
                _ => {}
            }
        }
    }

    fn value(&mut self, depth: u32) -> Option<Value> {
        if depth < MAX_DEPTH && self.eat(b'{') {
            let items = self.items(depth + 1)?;
            self.eat(b'}').then(|| tuple(items))
        } else if depth < MAX_DEPTH && self.eat(b'[') {
            let items = self.items(depth + 1)?;
            self.eat(b']').then(|| Value::List(items.into_iter().map(|(_, value)| value).collect()))
        } else {
            self.string().map(Value::Text)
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
    use super::*;

    fn parse(line: &[u8]) -> Option<Record> {
        super::parse(line, 1..3)
    }

    fn fields(line: &str) -> Value {
        match parse(line.as_bytes()) {
            Some(Record::Result { fields, .. } | Record::Async { fields, .. }) => fields,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn damaged_lines_make_no_panic() {
        let samples = [
            r#"7^done,stack=[frame={level="0",args=[]}],t={body=[{a="\303\251"},{a="2"}]}"#,
            r#"~"text\n""#,
            r#"*stopped,reason="x""#,
        ];
        crate::mutants::assert_mixed(
            crate::mutants::of(&samples).map(|line| super::parse(line.as_bytes(), 1..2).is_some()),
        );
    }

    #[test]
    fn nested_results() {
        let line = r#"12^done,stack=[frame={level="0",args=[]},frame={level="1"}],empty={}"#;
        assert!(matches!(parse(line.as_bytes()), Some(Record::Result { token: Some(12), .. })));
        let parsed = fields(line);
        assert_eq!(parsed.list("stack")[1].number("level"), Some(1));
        assert_eq!((&parsed.list("stack")[0]["args"], &parsed["empty"]), (&Value::List(vec![]), &Value::Tuple(vec![])));
    }

    #[test]
    fn only_the_wanted_rows_are_kept() {
        let parsed = fields(r#"^done,T={body=[R={a="}\"]",b={}},R={a="1"},R={a="2"},R={a="3"}],after="x"}"#);
        assert_eq!(parsed["T"].list("body").iter().map(|row| row.owned("a")).collect::<Vec<_>>(), ["1", "2"]);
        assert_eq!(parsed["T"].text("after"), Some("x"));
    }

    #[test]
    fn nameless_locations_and_scripts() {
        let parsed = fields(r#"=breakpoint-modified,bkpt={number="1",script={"a","b"}},{number="1.1"},{number="1.2"}"#);
        assert_eq!(parsed["bkpt"].number("number"), Some(1));
        assert_eq!(parsed.list("locations")[1].text("number"), Some("1.2"));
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
