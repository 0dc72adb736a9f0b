//! Questions and notes for the person at the terminal. All go to standard error, or else to an editor.

mod proxy;

use std::borrow::Cow;
use std::io::IsTerminal;

use anyhow::{Context, Result};
use dialoguer::{Input, Password, Select};
pub use proxy::{Interrupts, Kind, Proxy, interrupt, is_editor};

use crate::platform::TerminalModes;

/// Text from a program or a cluster, without anything that a terminal would act on.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let acts = |letter: char| letter.is_control() && letter != '\n' && letter != '\t';
    if !text.contains(acts) {
        return text.into();
    }
    let plain = console::strip_ansi_codes(text).replace("\r\n", "\n");
    plain
        .chars()
        .map(|letter| if acts(letter) { letter.escape_debug().to_string() } else { letter.to_string() })
        .collect()
}

pub fn note(text: &str) {
    match Proxy::get() {
        Some(proxy) => proxy.note(text),
        None => eprintln!("{}", harmless(text)),
    }
}

pub fn can_ask() -> bool {
    Proxy::get().map_or_else(|| std::io::stdin().is_terminal() && std::io::stderr().is_terminal(), Proxy::can_ask)
}

/// Takes a whole line, so that the rest of a typed "yes" does not reach the next prompt.
pub async fn confirm(question: &str, default: bool) -> Result<bool> {
    if let Some(proxy) = Proxy::get() {
        return Ok(proxy.choose(Kind::Buttons, question, "", vec!["Yes".into(), "No".into()]).await? == 0);
    }
    loop {
        match input(&format!("{question} {}", if default { "[Y/n]" } else { "[y/N]" })).await?.to_lowercase().as_str() {
            "" => return Ok(default),
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ => note("Answer yes or no."),
        }
    }
}

/// The answer may be empty.
pub async fn input(prompt: &str) -> Result<String> {
    if let Some(proxy) = Proxy::get() {
        return proxy.input(Kind::Text, prompt, "").await;
    }
    let prompt = label(prompt);
    Ok(blocking(move || Input::<String>::new().with_prompt(prompt).allow_empty(true).report(true).interact())
        .await?
        .trim()
        .to_owned())
}

pub async fn secret(prompt: &str) -> Result<String> {
    if let Some(proxy) = Proxy::get() {
        return proxy.input(Kind::Secret, prompt, "").await;
    }
    let prompt = label(prompt);
    blocking(move || Password::new().with_prompt(prompt).allow_empty_password(true).report(false).interact()).await
}

pub async fn select(prompt: &str, items: Vec<String>) -> Result<usize> {
    if let Some(proxy) = Proxy::get() {
        return proxy.choose(Kind::List, prompt, "", items).await;
    }
    let (prompt, items) = (label(prompt), items.iter().map(|item| harmless(item).into_owned()).collect::<Vec<_>>());
    blocking(move || Select::new().with_prompt(prompt).items(items).default(0).interact_opt())
        .await?
        .context("no choice was made")
}

/// dialoguer adds its own colon.
fn label(prompt: &str) -> String {
    harmless(prompt.trim_end().trim_end_matches(':')).into_owned()
}

/// A line of a command's result. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    use std::io::Write;
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(()),
    }
}

/// Ctrl-C must not end the process while dialoguer has the echo or the cursor off.
async fn blocking<T: Send + 'static>(ask: impl FnOnce() -> dialoguer::Result<T> + Send + 'static) -> Result<T> {
    let _restore = Modes::save();
    interruptible(async { Ok(tokio::task::spawn_blocking(ask).await??) }).await
}

/// Once Ctrl-C has been caught, it no longer ends the process. So every long wait must watch for it.
pub async fn interruptible<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    let mut interrupts = Interrupts::new()?;
    tokio::select! {
        biased;
        () = interrupts.next() => anyhow::bail!("interrupted"),
        result = task => result,
    }
}

/// Puts the terminal back as it was when this is dropped, even if a thread is still reading from it.
pub struct Modes(Option<TerminalModes>);

impl Modes {
    pub fn save() -> Self {
        Self(TerminalModes::read())
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        if let Some(modes) = &self.0 {
            modes.restore();
            let _ = console::Term::stderr().show_cursor();
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_do_not_reach_the_terminal() {
        assert_eq!(super::harmless("\x1b[31mréd\x1b[0m\r\n\tnext\r\x07"), "réd\n\tnext\\r\\u{7}");
        assert!(!super::harmless("\x1b]0;title\x07\u{9b}2J").contains(['\x1b', '\x07', '\u{9b}']));
    }
}
