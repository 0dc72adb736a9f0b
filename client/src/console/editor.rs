//! Reads commands on a thread of its own: from a line editor at a terminal, else from standard input.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::sync::{Arc, Mutex, MutexGuard};

use console::measure_text_width;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Context, Editor};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::table;

pub enum Typed {
    Line(String),
    Interrupt,
    End,
}

pub enum Reader {
    Input { requests: std::sync::mpsc::Sender<(String, String)>, lines: UnboundedReceiver<Typed> },
    Pane(UnboundedReceiver<String>),
}

/// What the editor's thread shares with the console.
#[derive(Clone, Default)]
pub struct Typing(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    prompt: Option<String>,
    line: String,
    cursor: usize,
    /// Names of files, functions and variables that the user has seen.
    words: BTreeSet<String>,
}

impl Reader {
    /// `typing` is `None` for a script.
    pub fn start(typing: Option<Typing>) -> Self {
        let ((requests, requested), (typed, lines)) = (std::sync::mpsc::channel(), unbounded_channel());
        std::thread::spawn(move || {
            let mut editor = typing.and_then(open_editor);
            for (prompt, initial) in requested {
                let _ = typed.send(editor.as_mut().map_or_else(read_plain, |editor| edit(editor, prompt, initial)));
            }
        });
        Self::Input { requests, lines }
    }

    pub fn request(&self, prompt: String, initial: String) {
        if let Self::Input { requests, .. } = self {
            let _ = requests.send((prompt, initial));
        }
    }

    pub async fn next(&mut self) -> Typed {
        match self {
            Self::Input { lines, .. } => lines.recv().await,
            Self::Pane(lines) => lines.recv().await.map(Typed::Line),
        }
        .unwrap_or(Typed::End)
    }
}

fn read_plain() -> Typed {
    let mut line = Vec::new();
    match std::io::stdin().lock().read_until(b'\n', &mut line) {
        Ok(1..) => Typed::Line(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').to_owned()),
        _ => Typed::End,
    }
}

fn history_path() -> Option<std::path::PathBuf> {
    crate::log::state_file("history")
}

fn open_editor(typing: Typing) -> Option<Editor<Typing, FileHistory>> {
    // Pasted lines are commands, one by one.
    let config =
        Config::builder().completion_type(CompletionType::List).bracketed_paste(false).max_history_size(1000).ok()?;
    let mut editor = Editor::with_config(config.auto_add_history(true).build()).ok()?;
    editor.set_helper(Some(typing));
    history_path().map(|path| editor.load_history(&path));
    Some(editor)
}

fn edit(editor: &mut Editor<Typing, FileHistory>, prompt: String, initial: String) -> Typed {
    let typing = editor.helper().cloned().unwrap_or_default();
    {
        let mut shared = typing.lock();
        (shared.prompt, shared.line, shared.cursor) = (Some(prompt.clone()), initial.clone(), initial.len());
    }
    let read = editor.readline_with_initial(&prompt, (&initial, ""));
    typing.lock().prompt = None;
    history_path().map(|path| editor.append_history(&path));
    match read {
        Ok(line) => Typed::Line(line),
        Err(ReadlineError::Interrupted) => Typed::Interrupt,
        Err(_) => Typed::End,
    }
}

impl Typing {
    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().expect("nothing panics under this lock")
    }

    pub fn learn(&self, words: impl IntoIterator<Item = String>) {
        self.lock().words.extend(words);
    }

    pub fn set_prompt(&self, prompt: String) {
        self.lock().prompt.iter_mut().for_each(|shown| shown.clone_from(&prompt));
    }

    /// `text` with what it takes to print it above a line that is being typed.
    /// rustyline's own printer can block for ever when the line ends at that moment.
    pub fn around(&self, text: String) -> String {
        let shared = self.lock();
        let Some(prompt) = &shared.prompt else { return text };
        let (before, after) = shared.line.split_at(shared.cursor);
        let rows = (measure_text_width(prompt) + measure_text_width(before))
            / usize::from(console::Term::stdout().size().1.max(1));
        let rest = if after.is_empty() { String::new() } else { format!("\x1b7{after}\x1b8") };
        format!("{}\r\x1b[J{text}{prompt}{before}{rest}", "\x1b[A".repeat(rows))
    }
}

impl rustyline::completion::Completer for Typing {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..cursor];
        let topic = typed.strip_prefix("help ").unwrap_or(typed).trim_start();
        let commands: Vec<_> = table::entries()
            .filter(|entry| entry.name.starts_with(topic))
            .map(|entry| format!("{} ", entry.name))
            .collect();
        if !commands.is_empty() {
            return Ok((cursor - topic.len(), commands));
        }
        let start = typed.trim_end_matches(|letter: char| letter.is_alphanumeric() || "_.".contains(letter)).len();
        Ok((start, self.lock().words.iter().filter(|word| word.starts_with(&typed[start..])).cloned().collect()))
    }
}

/// Gives no hints, but is told of every change to the line.
impl rustyline::hint::Hinter for Typing {
    type Hint = String;

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<String> {
        let mut shared = self.lock();
        (shared.line, shared.cursor) = (line.to_owned(), cursor);
        None
    }
}

impl rustyline::highlight::Highlighter for Typing {}
impl rustyline::validate::Validator for Typing {}
impl rustyline::Helper for Typing {}
