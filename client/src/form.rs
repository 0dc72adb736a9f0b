//! Fields that a person fills in at a terminal, with editing and completion.

use anyhow::{Result, bail};
use rustyline::completion::{Completer, FilenameCompleter};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Context, Editor};

use crate::terminal::{Kind, Modes, Proxy, harmless, note};

/// Gives the words that continue what is typed.
pub struct Completion(pub Box<Continuations>);

type Continuations = dyn Fn(&str) -> Vec<String> + Send;

impl Completion {
    pub fn among(words: Vec<&'static str>) -> Self {
        Self(Box::new(move |typed| {
            words.iter().filter(|word| word.starts_with(typed)).map(|word| word.to_string()).collect()
        }))
    }

    pub fn local_paths() -> Self {
        /// What the completer adds for a shell.
        const ESCAPE: char = if cfg!(windows) { '"' } else { '\\' };
        Self(Box::new(|typed| {
            let (start, pairs) = FilenameCompleter::new().complete_path(typed, typed.len()).unwrap_or_default();
            pairs
                .into_iter()
                .map(|pair| format!("{}{}", &typed[..start], pair.replacement.replace(ESCAPE, "")))
                .collect()
        }))
    }
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        Ok((
            0,
            self.0(&line[..cursor])
                .into_iter()
                .filter(|word| harmless(word) == *word && !word.contains('\n'))
                .collect(),
        ))
    }
}

impl rustyline::hint::Hinter for Completion {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Completion {}
impl rustyline::validate::Validator for Completion {}
impl rustyline::Helper for Completion {}

/// Asks until `read` takes the answer. It starts as `initial`.
pub async fn field<T, E: std::fmt::Display>(
    prompt: &str,
    initial: &str,
    completion: Option<Completion>,
    read: impl Fn(&str) -> Result<T, E>,
) -> Result<T> {
    if let Some(proxy) = Proxy::get() {
        let (mut typed, mut label) = (initial.to_owned(), prompt.to_owned());
        loop {
            typed = proxy.input(Kind::Text, &label, &typed).await?;
            match read(typed.trim()) {
                Ok(value) => return Ok(value),
                Err(cause) => label = format!("{prompt} ({cause})"),
            }
        }
    }
    let _restore = Modes::save();
    let config =
        Config::builder().completion_type(CompletionType::List).behavior(rustyline::Behavior::PreferTerm).build();
    let mut editor = Editor::<Completion, DefaultHistory>::with_config(config)?;
    editor.set_helper(completion);
    let mut typed = harmless(initial).into_owned();
    loop {
        let prompt = format!("{prompt}: ");
        let line;
        (line, editor) =
            tokio::task::spawn_blocking(move || (editor.readline_with_initial(&prompt, (&typed, "")), editor)).await?;
        typed = match line {
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => bail!("interrupted"),
            line => line?.trim().to_owned(),
        };
        match read(&typed) {
            Ok(value) => return Ok(value),
            Err(cause) => note(&format!("{cause}")),
        }
    }
}

/// An empty answer is `None`.
pub async fn optional<T, E: std::fmt::Display>(
    prompt: &str,
    initial: &str,
    completion: Option<Completion>,
    read: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    field(prompt, initial, completion, |typed| (!typed.is_empty()).then(|| read(typed)).transpose()).await
}

pub fn text(typed: &str) -> Result<String, &'static str> {
    if typed.is_empty() { Err("This is needed.") } else { Ok(typed.into()) }
}

/// As a shell would split them.
pub fn words(typed: &str) -> Result<Vec<String>, &'static str> {
    shell_words::split(typed).or(Err("A quote is not closed."))
}
