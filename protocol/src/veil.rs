//! Keeps the values of environment variables out of reports, which users pass on.

use std::ffi::OsString;

/// A shorter value is sought only as a whole string or word, since it could be part of anything.
const DISTINCT: usize = 8;
const SHORTEST: usize = 3;
/// A string may be shown cut short, or with escapes. So many letters are enough to know it by.
const START: usize = 12;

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
        let mut strings = self.replace(strings, |value| value.parse::<f64>().is_err());
        for (value, name) in &self.0 {
            strings = strings.replace(&format!("\"{value}\""), &format!("\"{name}\""));
            strings = strings
                .replace(&format!("'{value} "), &format!("'{name} "))
                .replace(&format!("'{value}'"), &format!("'{name}'"));
            // What is left of one that was cut short or escaped.
            let is_plain = |letter: char| letter.is_ascii_graphic() && !"\"\\".contains(letter) || letter == ' ';
            let plain = value.split(|letter| !is_plain(letter)).next().unwrap_or_default();
            let start =
                if plain == value { plain.get(..4 * START) } else { plain.get(..START).or(plain.get(..DISTINCT)) };
            if let Some(at) = start.and_then(|start| strings.find(start)) {
                strings.replace_range(at.., &format!("{name}…"));
            }
        }
        format!("{head}{strings}")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_hidden_in_every_form_and_numbers_stay() {
        let long = "0123456789abcdef".repeat(20);
        let variables =
            [("PIN", "4711"), ("KEY", "hunter2hunter2"), ("LONG", &long), ("ODD", "pass-word\"x"), ("ID", "12345678")];
        let veil = Veil::new(variables.map(|(name, value)| (name.into(), value.into())));
        for (shown, veiled) in [
            (r#"0x10 "4711""#, r#"0x10 "<$PIN>""#),
            ("'4711    '", "'<$PIN>    '"),
            (
                r#"{url = "a:hunter2hunter2@b", n = 4711, x = 0.12345678}"#,
                r#"{url = "a:<$KEY>@b", n = 4711, x = 0.12345678}"#,
            ),
            (&format!("\"{}\"...", &long[..200]), "\"<$LONG>…"),
            (r#""pass-word\"x""#, "\"<$ODD>…"),
            ("12345678", "12345678"),
        ] {
            assert_eq!(veil.value(shown), veiled);
        }
        let words = "srun --export=ALL,A=x -genv B y --env C=z ./a --n=3 hunter2hunter2".split(' ').map(Into::into);
        assert_eq!(veil.command(&Vec::from_iter(words)), "srun --export=ALL,A=… -genv B … --env C=… ./a --n=3 <$KEY>");
    }
}
