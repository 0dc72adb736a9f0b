//! The plain part of the expressions of C, C++ and Fortran.

use super::{Declined, Sure};
use crate::symbols::Language;

const MAX_TOKENS: usize = 4000;
/// Of brackets and signs, by which the parser recurs.
const MAX_DEPTH: usize = 64;
/// Of the tree, by which its evaluation recurs. A chain of sums or members adds to this without any bracket.
const MAX_HEIGHT: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Name(String),
    Register(String),
    /// With whether it is written in decimal.
    Integer(u64, bool),
    Real(f64),
    Character(u8),
    /// Without escapes.
    Text(String),
    Truth(bool),
    Member(Box<Self>, String),
    Index(Box<Self>, Vec<Self>),
    Unary(&'static str, Box<Self>),
    /// To a pointer to the type of this name.
    Cast(String, Box<Self>),
    /// Operators are as C writes them.
    Binary(&'static str, Box<Self>, Box<Self>),
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Operand(Expression),
    Sign(&'static str),
}

/// From the weakest.
const LEVELS: [&[&str]; 12] = [
    &["="],
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];
/// The longer first. Those that no rule takes are declined.
const C_SIGNS: &str = "-> ++ -- <<= >>= << >> <= >= == != && || += -= *= /= + - * / % < > = ! ~ & | ^ ( ) [ ] . @";
const FORTRAN_SIGNS: [(&str, &str); 24] = [
    (".and.", "&&"),
    (".or.", "||"),
    (".not.", "!"),
    (".eq.", "=="),
    (".ne.", "!="),
    (".le.", "<="),
    (".ge.", ">="),
    (".lt.", "<"),
    (".gt.", ">"),
    ("**", "**"),
    ("==", "=="),
    ("/=", "!="),
    ("<=", "<="),
    (">=", ">="),
    ("<", "<"),
    (">", ">"),
    ("=", "="),
    ("+", "+"),
    ("-", "-"),
    ("*", "*"),
    ("/", "/"),
    ("(", "("),
    (")", ")"),
    (",", ","),
];

pub fn parse(text: &str, language: Language) -> Sure<Expression> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (token, length) = token(rest, language).filter(|_| tokens.len() < MAX_TOKENS).ok_or(Declined)?;
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    tokens.reverse();
    let mut parser = Parser { tokens, is_fortran: language == Language::Fortran, depth: 0 };
    let whole = parser.binary(0).filter(|_| parser.tokens.is_empty() && language != Language::Other);
    whole.filter(|tree| tree.fits(MAX_HEIGHT)).ok_or(Declined)
}

fn token(text: &str, language: Language) -> Option<(Token, usize)> {
    let is_fortran = language == Language::Fortran;
    let starts = |word: &str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    let word = &text
        [..text.find(|letter: char| !letter.is_ascii_alphanumeric() && !"_$:".contains(letter)).unwrap_or(text.len())];
    let operand = |operand, length| Some((Token::Operand(operand), length));
    match (text.as_bytes(), language) {
        ([b'0'..=b'9', ..], _) => number(text, word, is_fortran).and_then(|(number, length)| operand(number, length)),
        ([b'\'', letter @ (b' '..=b'&' | b'('..=b'[' | b']'..=b'~'), b'\'', ..], _) if !is_fortran => {
            operand(Expression::Character(*letter), 3)
        }
        ([quote @ (b'"' | b'\''), ..], _) if is_fortran || *quote == b'"' => {
            let (inner, _) = text[1..].split_once(char::from(*quote)).filter(|(inner, _)| !inner.contains('\\'))?;
            operand(Expression::Text(inner.into()), inner.len() + 2)
        }
        (_, Language::Cpp) if ["true", "false"].contains(&word) => {
            operand(Expression::Truth(word == "true"), word.len())
        }
        _ if is_fortran && starts(".true.") => operand(Expression::Truth(true), 6),
        _ if is_fortran && starts(".false.") => operand(Expression::Truth(false), 7),
        ([b'$', ..], _) => operand(Expression::Register(word[1..].into()), word.len()),
        _ if word.split("::").any(|part| part.contains(':')) => None,
        _ if !word.is_empty() => {
            operand(Expression::Name(if is_fortran { word.to_lowercase() } else { word.into() }), word.len())
        }
        ([b'%', ..], Language::Fortran) => Some((Token::Sign("."), 1)),
        _ if is_fortran => {
            FORTRAN_SIGNS.iter().find(|(word, _)| starts(word)).map(|(word, sign)| (Token::Sign(sign), word.len()))
        }
        _ => C_SIGNS.split(' ').find(|sign| starts(sign)).map(|sign| (Token::Sign(sign), sign.len())),
    }
}

fn number(text: &str, word: &str, is_fortran: bool) -> Option<(Expression, usize)> {
    if let Some(digits) = word.strip_prefix("0x") {
        return Some((Expression::Integer(u64::from_str_radix(digits, 16).ok()?, false), word.len()));
    }
    let digits = |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let (whole, at) = (digits(0), |index: usize| text.as_bytes().get(index).copied().unwrap_or(0));
    // In `1.and.`, the point is the operator's.
    let is_operator = is_fortran && at(whole + 1).is_ascii_alphabetic() && at(whole + 2).is_ascii_alphabetic();
    let mut end = if at(whole) == b'.' && !is_operator { digits(whole + 1) } else { whole };
    if at(end).eq_ignore_ascii_case(&b'e') || is_fortran && at(end).eq_ignore_ascii_case(&b'd') {
        end = digits(end + 1 + usize::from(b"+-".contains(&at(end + 1))));
    }
    let number = match &text[..end] {
        _ if at(end).is_ascii_alphanumeric() || at(end) == b'_' => return None,
        real if end > whole => Expression::Real(real.replace(['d', 'D'], "e").parse().ok()?),
        octal if whole > 1 && octal.starts_with('0') => return None,
        integer => Expression::Integer(integer.parse::<i64>().ok()? as u64, true),
    };
    Some((number, end))
}

struct Parser {
    /// The next is the last.
    tokens: Vec<Token>,
    is_fortran: bool,
    depth: usize,
}

impl Parser {
    fn take(&mut self, signs: &[&str]) -> Option<&'static str> {
        let Some(&Token::Sign(sign)) = self.tokens.last() else { return None };
        self.tokens.pop_if(|_| signs.contains(&sign)).map(|_| sign)
    }

    fn binary(&mut self, level: usize) -> Option<Expression> {
        let Some(signs) = LEVELS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(sign) = self.take(signs) {
            left = Expression::Binary(sign, left.into(), self.binary(level + 1)?.into());
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth < MAX_DEPTH)?;
        let result = match self.take(if self.is_fortran { &["-", "!"] } else { &["-", "!", "~", "*", "&"] }) {
            // Fortran's own binds less tightly than a comparison, and gdb's may not.
            Some("!") if self.is_fortran => self
                .unary()
                .filter(|_| self.take(&["==", "!=", "<", ">", "<=", ">=", "+", "-", "*", "/"]).is_none())
                .map(|operand| Expression::Unary("!", operand.into())),
            Some(sign) => self.unary().map(|operand| Expression::Unary(sign, operand.into())),
            None => match self.pointer_type() {
                Some(name) => self.unary().map(|operand| Expression::Cast(name, operand.into())),
                None => self.suffixed(),
            },
        };
        self.depth -= 1;
        result
    }

    /// Takes such as `(struct node *)`, which no expression looks like.
    fn pointer_type(&mut self) -> Option<String> {
        self.tokens.last().filter(|&next| *next == Token::Sign("(") && !self.is_fortran)?;
        let words = Vec::from_iter(self.tokens.iter().rev().skip(1).map_while(|token| match token {
            Token::Operand(Expression::Name(word)) => Some(word.as_str()),
            _ => None,
        }));
        let (name, rest) = (words.join(" "), self.tokens.len().checked_sub(words.len() + 3)?);
        (self.tokens[rest..rest + 2] == [Token::Sign(")"), Token::Sign("*")]).then(|| self.tokens.truncate(rest))?;
        Some(name)
    }

    fn suffixed(&mut self) -> Option<Expression> {
        let mut value = match self.tokens.pop()? {
            Token::Operand(operand) => operand,
            Token::Sign("(") => self.binary(1).filter(|_| self.take(&[")"]).is_some())?,
            Token::Sign(_) => return None,
        };
        let (open, close) = if self.is_fortran { ("(", ")") } else { ("[", "]") };
        while let Some(sign) = self.take(&[".", "->", open]) {
            value = if sign == open {
                let mut indices = vec![self.binary(1)?];
                while self.take(&[",", close])? == "," {
                    indices.push(self.binary(1)?);
                }
                Expression::Index(value.into(), indices)
            } else {
                let Token::Operand(Expression::Name(name)) = self.tokens.pop()? else { return None };
                Expression::Member(if sign == "->" { Expression::Unary("*", value.into()) } else { value }.into(), name)
            };
        }
        Some(value)
    }
}

impl Expression {
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    fn fits(&self, height: usize) -> bool {
        let fits = |part: &Self| height > 0 && part.fits(height - 1);
        match self {
            Self::Member(inner, _) | Self::Unary(_, inner) | Self::Cast(_, inner) => fits(inner),
            Self::Index(array, indices) => fits(array) && indices.iter().all(fits),
            Self::Binary(_, left, right) => fits(left) && fits(right),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_expressions_make_no_panic() {
        let samples = [
            "a->b[i + 1].c >= 0x1f && !*(struct t *) p",
            r"'\n' + 1.5e-3 * -$rax",
            "t(2,1)%x .and. .not. n /= 1.d0",
            "ns::v = 18446744073709551615u",
        ];
        for language in [Language::Cpp, Language::Fortran] {
            crate::mutants::assert_mixed(crate::mutants::of(&samples).map(|text| parse(&text, language).is_ok()));
        }
    }
}
