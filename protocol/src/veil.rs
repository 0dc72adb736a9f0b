//! Keeps the values of environment variables out of reports, which users pass on.

use std::ffi::OsString;

/// A shorter value is sought only as a whole string or word, since it could be part of anything.
const DISTINCT: usize = 8;
const SHORTEST: usize = 3;
const MAX_REPEATS: usize = 4096;

/// The longest values come first, each with what stands for it.
pub struct Veil(Vec<(String, String)>);

impl Veil {
    pub fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let entry = |(name, value): (OsString, OsString)| {
            (value.to_string_lossy().into_owned(), format!("<${}>", name.display()))
        };
        // Open MPI repeats the command in these.
        let is_users = |(name, _): &(OsString, OsString)| name != "OMPI_ARGV" && name != "OMPI_COMMAND";
        let mut all: Vec<_> =
            variables.into_iter().filter(is_users).map(entry).filter(|(value, _)| value.len() >= SHORTEST).collect();
        all.sort_by(|one, other| other.0.len().cmp(&one.0.len()).then(one.cmp(other)));
        Self(all)
    }

    /// For a value of the program's. Only its strings are changed, and never a number.
    pub fn value(&self, text: &str) -> String {
        let Some((head, strings)) = text.find(['"', '\'']).map(|at| text.split_at(at)) else { return text.into() };
        let strings = self.replace(strings, |value| value.parse::<f64>().is_err());
        // What is left may be written with escapes or repeats, or be a copy that was cut short.
        let ends = strings_in(&strings);
        let is_shown = |(value, _): &&(String, String)| {
            let (value, is_distinct) = (value.as_bytes(), value.len() >= DISTINCT);
            let holds = |own: &[u8]| is_distinct && own.windows(value.len()).any(|part| part == value);
            let ends_in_start =
                |own: &[u8]| (DISTINCT..=value.len().min(own.len())).any(|length| own.ends_with(&value[..length]));
            ends.iter()
                .flat_map(|own| own.split(|&byte| byte == 0))
                .map(<[u8]>::trim_ascii_end)
                .any(|own| own == value || holds(own) || ends_in_start(own))
        };
        self.0.iter().find(is_shown).map_or(format!("{head}{strings}"), |(_, name)| name.clone())
    }

    /// A launcher's options and `env` give ranks variables that this process lacks.
    pub fn command(&self, words: &[OsString]) -> String {
        let is_name = |name: &str| name.contains(char::is_uppercase) && !name.contains(char::is_lowercase);
        let mut are_next = 0;
        let word = |word: &OsString| {
            let word = word.to_string_lossy();
            // `-genv NAME VALUE`
            are_next = if ["-genv", "-env", "--env"].contains(&&*word) { 3 } else { are_next.max(1) - 1 };
            let assignment =
                word.match_indices('=').find(|(at, _)| word[..*at].rsplit([',', '=']).next().is_some_and(is_name));
            match assignment {
                Some((at, _)) => {
                    are_next = 0;
                    format!("{}=…", &word[..at])
                }
                None if are_next == 1 => "…".into(),
                None => self.text(&word),
            }
        };
        Vec::from_iter(words.iter().map(word)).join(" ")
    }

    /// For free text.
    pub fn text(&self, text: &str) -> String {
        self.replace(text, |_| true)
    }

    fn replace(&self, text: &str, is_wanted: impl Fn(&str) -> bool) -> String {
        let distinct = self.0.iter().filter(|(value, _)| value.len() >= DISTINCT && is_wanted(value));
        distinct.fold(text.into(), |text: String, (value, name)| text.replace(value, name))
    }
}

/// The bytes of the strings in a value as gdb writes it: each quoted piece, and each with those that it continues.
fn strings_in(text: &str) -> Vec<Vec<u8>> {
    let (mut all, mut joined, mut rest) = (Vec::new(), Vec::new(), text.as_bytes());
    while let Some(start) = rest.iter().position(|byte| b"\"'".contains(byte)) {
        if &rest[..start] != b", " {
            joined.clear();
        }
        let (quote, mut piece) = (rest[start], Vec::new());
        rest = &rest[start + 1..];
        while let Some(&byte) = rest.split_off_first().filter(|&&byte| byte != quote) {
            piece.push(if byte == b'\\' { escaped(&mut rest) } else { byte });
        }
        if let Some((count, after)) =
            str::from_utf8(rest).ok().and_then(|rest| rest.strip_prefix(" <repeats ")?.split_once(" times>"))
        {
            (piece, rest) = (piece.repeat(count.parse().unwrap_or(1).min(MAX_REPEATS)), after.as_bytes());
        }
        joined.extend(&piece);
        all.extend([piece, joined.clone()]);
    }
    all
}

/// Takes what follows a backslash.
fn escaped(rest: &mut &[u8]) -> u8 {
    let octal = rest.get(..3).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
    let letter = rest.split_off(..if octal.is_some() { 3 } else { 1 }).map_or(0, |taken| taken[0]);
    octal.unwrap_or(b"abtnvfr".iter().position(|&own| own == letter).map_or(letter, |position| 7 + position as u8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_in_every_form_and_numbers_stay() {
        let long = "0123456789abcdef".repeat(20);
        let variables = [
            ("PIN", "4711"),
            ("KEY", "hunter2hunter2"),
            ("LONG", &long),
            ("ODD", "pa\"ss\\wo\trd"),
            ("ID", "12345678"),
            ("RUN", "keyAAAAAAAAAAAAend"),
            ("WORK", "/scratch/ada"),
        ];
        let veil = Veil::new(variables.map(|(name, value)| (name.into(), value.into())));
        for (shown, veiled) in [
            (r#"0x10 "4711""#, "<$PIN>"),
            ("'4711', ' ' <repeats 20 times>", "<$PIN>"),
            (
                r#"{url = "a:hunter2hunter2@b", n = 4711, x = 0.12345678}"#,
                r#"{url = "a:<$KEY>@b", n = 4711, x = 0.12345678}"#,
            ),
            (&format!("\"{}\"...", &long[..200]), "<$LONG>"),
            (r#""hunter2hun\000\377x""#, "<$KEY>"),
            (r#""pa\"ss\\wo\trd""#, "<$ODD>"),
            (r#"0x10 "key", 'A' <repeats 12 times>, "end""#, "<$RUN>"),
            (r#""/scratch/input""#, r#""/scratch/input""#),
            ("12345678", "12345678"),
        ] {
            assert_eq!(veil.value(shown), veiled);
        }
        let words = "srun --export=ALL,A=x -genv B y --env C=z ./a --n=3 hunter2hunter2".split(' ').map(Into::into);
        assert_eq!(veil.command(&Vec::from_iter(words)), "srun --export=ALL,A=… -genv B … --env C=… ./a --n=3 <$KEY>");
    }
}
