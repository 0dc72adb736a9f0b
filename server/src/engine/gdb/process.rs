//! One gdb process: commands go in, and their results and the news come out.

use std::collections::VecDeque;
use std::fmt;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rustix::process::Signal;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::Notify;

use super::mi::{self, Fields, Record};
use crate::sys;

/// A log point's text stands between these, so that it is told from gdb's own.
pub const LOG_START: &str = "<dbg-log>";
pub const LOG_END: &str = "</dbg-log>";

/// gdb has ended. Any other error leaves it usable.
#[derive(Debug)]
pub struct Died(String);

impl fmt::Display for Died {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the debugger ended unexpectedly{}", self.0)
    }
}

impl std::error::Error for Died {}

pub enum News {
    Record(Record),
    Logged(String),
}

pub struct Gdb {
    child: Child,
    input: ChildStdin,
    output: BufReader<pipe::Receiver>,
    line: Vec<u8>,
    token: u64,
    /// What arrived while a command was waited for.
    pub news: VecDeque<News>,
    /// The thread whose innermost frame gdb is known to have selected.
    pub selected: Option<u32>,
    log_point: Option<String>,
    /// The last lines that were not MI: a dying gdb's explanation.
    stray: VecDeque<String>,
    abandon: Arc<Notify>,
}

impl Gdb {
    /// Returns once gdb answers. A notice on `abandon` interrupts the command that is running then.
    pub async fn start(mut command: Command, abandon: Arc<Notify>) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        // In a group of its own, it gets no signal that was meant for the job.
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).process_group(0).kill_on_drop(true);
        let mut child =
            command.spawn().with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
        drop(command);
        let mut gdb = Self {
            input: child.stdin.take().expect("it is piped"),
            child,
            output: BufReader::new(pipe::Receiver::from_owned_fd(reader.into())?),
            line: Vec::new(),
            token: 0,
            news: VecDeque::new(),
            selected: None,
            log_point: None,
            stray: VecDeque::new(),
            abandon,
        };
        gdb.call("-gdb-set mi-async on").await?;
        gdb.news.clear();
        Ok(gdb)
    }

    pub async fn call(&mut self, command: &str) -> Result<Value> {
        Ok(self.exchange(command).await?.0)
    }

    /// Runs a command of gdb's own console, and returns what it printed.
    pub async fn console(&mut self, command: &str) -> Result<String> {
        Ok(self.exchange(&console_command("", command)).await?.1)
    }

    /// Can be cancelled without loss.
    pub async fn next(&mut self) -> Result<News> {
        match self.news.pop_front() {
            Some(news) => Ok(news),
            None => self.read().await,
        }
    }

    /// A command's result, and what it printed.
    pub async fn exchange(&mut self, command: &str) -> Result<(Value, String)> {
        self.token += 1;
        // Before version 12, gdb keeps what these options select.
        if command.contains(" --thread ") {
            self.selected = None;
        }
        // If gdb is gone, the read below says why.
        let _ = self.input.write_all(format!("{}{command}\n", self.token).as_bytes()).await;
        let (abandon, mut printed) = (self.abandon.clone(), String::new());
        loop {
            let news = tokio::select! {
                news = self.read() => news?,
                () = abandon.notified() => {
                    self.child.id().inspect(|&pid| sys::process::send(pid as i32, Signal::INT));
                    continue;
                }
            };
            match news {
                News::Record(Record::Result { token, class, fields }) if token == Some(self.token) => {
                    return if class == "error" { Err(anyhow!(fields.owned("msg"))) } else { Ok((fields, printed)) };
                }
                News::Record(Record::Console(text)) => printed.push_str(&text),
                // A console command is echoed to the log.
                News::Record(Record::Log(_)) if command.starts_with("-interpreter-exec") => {}
                news => self.news.push_back(news),
            }
        }
    }

    async fn read(&mut self) -> Result<News> {
        loop {
            if self.output.read_until(b'\n', &mut self.line).await.unwrap_or(0) == 0 {
                let status = self.child.wait().await.map(|status| format!(" ({status})")).unwrap_or_default();
                return Err(Died(self.stray.iter().fold(status, |text, line| format!("{text}\n{line}"))).into());
            }
            let line = std::mem::take(&mut self.line);
            match mi::parse(&line) {
                Some(Record::Console(text)) if self.log_point.is_some() || text.starts_with(LOG_START) => {
                    let whole = self.log_point.take().unwrap_or_default() + &text;
                    match whole.strip_suffix(LOG_END) {
                        Some(text) => return Ok(News::Logged(text[LOG_START.len()..].to_owned())),
                        None => self.log_point = Some(whole),
                    }
                }
                Some(record) => {
                    if matches!(&record, Record::Async { class, .. } if class == "stopped") {
                        self.selected = None;
                    }
                    self.log_point = None;
                    return Ok(News::Record(record));
                }
                None if line.starts_with(b"(gdb)") => {}
                None => {
                    self.stray.push_back(String::from_utf8_lossy(line.trim_ascii_end()).into_owned());
                    self.stray.drain(..self.stray.len().saturating_sub(5));
                }
            }
        }
    }
}

/// Turns a command's refusal into `None`, and passes gdb's death on.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if !error.is::<Died>() => Ok(None),
        result => result.map(Some),
    }
}

/// The MI command that runs a console command. `scope` holds MI's options for thread and frame.
pub fn console_command(scope: &str, command: &str) -> String {
    format!("-interpreter-exec {scope} console {}", mi::quote(command))
}
