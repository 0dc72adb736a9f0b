//! The formats of `printf` and of log points.

use super::{Declined, Doubt, Sight, Sure};
use crate::sys::text::{self, Number};

pub enum Piece<'a> {
    Text(char),
    /// Its flags with width and precision, its length and its letter.
    Conversion(&'a str, &'a str, char),
}

fn pieces(format: &str, arguments: usize) -> Sure<Vec<Piece<'_>>> {
    let (mut pieces, mut letters) = (Vec::new(), format.chars());
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        pieces.push(match letter {
            '\\' => Piece::Text(
                letters
                    .next()
                    .and_then(|own| "ntr\\\"".find(own))
                    .map(|index| ['\n', '\t', '\r', '\\', '"'][index])
                    .ok_or(Declined)?,
            ),
            '%' => {
                let lengths = rest.trim_start_matches(|own: char| own.is_ascii_digit() || "-+ #.".contains(own));
                letters = lengths.trim_start_matches(['l', 'z']).chars();
                let (flags, length) =
                    (&rest[..rest.len() - lengths.len()], &lengths[..lengths.len() - letters.as_str().len()]);
                match letters.next().filter(|own| "%diuxXoeEfgGsV".contains(*own)).ok_or(Declined)? {
                    '%' => Piece::Text('%'),
                    's' | 'V' if !flags.is_empty() || !length.is_empty() => return Err(Declined),
                    letter => Piece::Conversion(flags, length, letter),
                }
            }
            letter => Piece::Text(letter),
        });
    }
    match pieces.iter().filter(|piece| matches!(piece, Piece::Conversion(..))).count() {
        count if count == arguments => Ok(pieces),
        count => Err(Doubt::Failed(format!("the format takes {count} arguments, and has {arguments}"))),
    }
}

impl Sight<'_> {
    pub fn check_format(format: &str, arguments: usize) -> Sure<()> {
        pieces(format, arguments).map(drop)
    }

    pub fn printf(&self, format: &str, arguments: &[String]) -> Sure<String> {
        let (mut printed, mut values) = (String::new(), arguments.iter().map(|argument| self.value(argument)));
        for piece in pieces(format, arguments.len())? {
            let (flags, length, letter) = match piece {
                Piece::Conversion(flags, length, letter) => (flags, length, letter),
                Piece::Text(letter) => {
                    printed.push(letter);
                    continue;
                }
            };
            let value = values.next().ok_or(Declined)??;
            let integer = |narrow: fn(i128) -> i64| {
                Ok(Number::Integer(
                    self.integer(&value).map(|own| if length.is_empty() { narrow(own) } else { own as i64 })?,
                ))
            };
            let number = |number: Sure<Number>| text::printf(flags, letter, number?).ok_or(Declined);
            printed += &match letter {
                'V' => self.text(&value)?,
                's' if value.own_type().is_some_and(|own| matches!(own.kind, crate::symbols::Kind::Text)) => {
                    let extent = value.extent().ok_or(Declined)?;
                    String::from_utf8_lossy(&self.read(extent.start, extent.end - extent.start)?).into()
                }
                's' => String::from_utf8_lossy(
                    &self
                        .tracee
                        .memory
                        .text(self.pointer(&value)?.1, crate::engine::shape::MAX_TEXT as usize)
                        .ok_or(Declined)?,
                )
                .into(),
                'd' | 'i' => number(integer(|own| (own as i32).into()))?,
                'u' | 'x' | 'X' | 'o' => number(integer(|own| (own as u32).into()))?,
                _ => number(Ok(self.number(&value)?.into()))?,
            };
        }
        Ok(printed)
    }
}
