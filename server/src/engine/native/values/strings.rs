//! Text in quotes, with gdb's escapes, repeats and limit.

use super::print::REPEATS;
use super::{Declined, Expression, Sight, Sure, Value};
use crate::engine::words::unreadable;
use crate::symbols::Kind;

impl Sight<'_> {
    /// What a `char *` points to.
    pub(super) fn terminated_text(&self, address: u64) -> Sure<String> {
        let limit = self.letters as usize;
        let bytes = self.tracee.memory.read(address, limit + 1);
        match memchr::memchr(0, &bytes) {
            Some(length) => self.quoted(&bytes[..length], '"', false),
            None if bytes.is_empty() => Ok(format!("<error: {}>", unreadable(address))),
            None if bytes.len() > limit => self.quoted(&bytes[..limit], '"', true),
            None => Err(Declined),
        }
    }

    /// That of a `std::string`.
    pub(super) fn counted_text(&self, address: u64, length: u64) -> Sure<String> {
        // gdb takes the length for an `int`.
        if address == 0 || i32::try_from(length).is_err() {
            return Err(Declined);
        }
        let (bytes, has_more) = (self.read(address, length.min(self.letters))?, length > self.letters);
        self.quoted(bytes.strip_suffix(&[0]).filter(|_| !has_more).unwrap_or(&bytes), '"', has_more)
    }

    /// Of a literal, a `std::string` or Fortran's text. The last is without the blanks that fill it up.
    pub(super) fn letters_of(&self, expression: &Expression) -> Sure<Vec<u8>> {
        let mut letters = match expression {
            Expression::Text(text) => text.clone().into_bytes(),
            _ => self.letters_in(&self.evaluate(expression)?)?,
        };
        while letters.pop_if(|last| *last == b' ' && self.is_fortran()).is_some() {}
        Ok(letters)
    }

    pub(super) fn letters_in(&self, value: &Value) -> Sure<Vec<u8>> {
        let (address, length) = match value {
            Value::Stored(own, address) if matches!(own.kind, Kind::Text) => (*address, own.size.ok_or(Declined)?),
            _ => self.std_string(value)?,
        };
        self.read(address, length)
    }

    /// `has_more` if the bytes are only the start.
    pub(super) fn quoted(&self, bytes: &[u8], quote: char, has_more: bool) -> Sure<String> {
        let (mut letters, single) = (Vec::new(), |letter: &String| letter.replace("\\\"", "\"").replace('\'', "\\'"));
        for chunk in bytes.utf8_chunks() {
            for letter in chunk.valid().chars() {
                // Which others can be printed depends on gdb's locale.
                letters.push(if letter.is_ascii() {
                    escaped(letter as u8, quote)
                } else {
                    Some(letter).filter(|letter| letter.is_alphabetic()).ok_or(Declined)?.into()
                });
            }
            letters.extend(chunk.invalid().iter().map(|&byte| escaped(byte, quote)));
        }
        // gdb has more to say of a letter that is cut off, and of a digit after an escape.
        let is_cut = bytes.iter().rev().take(3).any(|&byte| byte >= 0xc0) && std::str::from_utf8(bytes).is_err();
        let is_ambiguous = letters.windows(2).any(|pair| {
            pair[0].len() == 4
                && pair[0].starts_with('\\')
                && pair[1].starts_with(|letter: char| letter.is_ascii_digit())
        });
        let (mut parts, mut plain, mut count) = (Vec::new(), String::new(), 0);
        for run in letters.chunk_by(|one, other| one == other) {
            if is_cut || is_ambiguous {
                return Err(Declined);
            } else if count >= self.letters as usize {
                break;
            } else if run.len() > REPEATS {
                parts.extend((!plain.is_empty()).then(|| format!("{quote}{}{quote}", std::mem::take(&mut plain))));
                parts.push(format!("'{}' <repeats {} times>", single(&run[0]), run.len()));
            } else {
                plain.extend(run.iter().map(String::as_str));
            }
            count += run.len();
        }
        parts.extend((!plain.is_empty() || parts.is_empty()).then(|| format!("{quote}{plain}{quote}")));
        Ok(parts.join(", ") + if has_more || count < letters.len() { "..." } else { "" })
    }
}

pub fn escaped(byte: u8, quote: char) -> String {
    match (byte, b"\x07\x08\t\n\x0b\x0c\r".iter().position(|&own| own == byte)) {
        (_, Some(index)) => format!("\\{}", &"abtnvfr"[index..=index]),
        _ if byte == b'\\' || byte == quote as u8 => format!("\\{}", byte as char),
        (b' '..=b'~', _) => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    }
}
