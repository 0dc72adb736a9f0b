//! One gdb process: commands go in, and their results and the news come out.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::Notify;

use super::mi::{self, Record, Value};
use crate::debuggers::Host;
use crate::{debuggers, sys};

/// A log point's text stands between these, so that it is told from gdb's own.
pub const LOG_START: &str = "<dbg-log>";
pub const LOG_END: &str = "</dbg-log>";

const ALL_ROWS: Range<u64> = 0..u64::MAX;
const LAST_WORDS: usize = 12;

/// gdb has ended. Any other error leaves it usable.
#[derive(Debug)]
pub struct Died {
    /// Unknown if it ran on another host.
    pub status: Option<ExitStatus>,
    last_words: String,
}

impl fmt::Display for Died {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the debugger ended unexpectedly")?;
        self.status.iter().try_for_each(|status| write!(f, " ({status})"))?;
        self.last_words.lines().filter(|line| !line.trim().is_empty()).try_for_each(|line| write!(f, "\n{line}"))
    }
}

impl std::error::Error for Died {}

pub enum News {
    Record(Record),
    Logged(String),
}

enum Process {
    Here(Child),
    /// Ends when its pipe closes.
    Hosted(Host, u32),
}

pub struct Gdb {
    process: Process,
    input: Box<dyn AsyncWrite + Send + Unpin>,
    output: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    line: Vec<u8>,
    token: u64,
    /// What arrived while a command was waited for.
    pub news: VecDeque<News>,
    /// The thread whose innermost frame gdb is known to have selected.
    pub selected: Option<u32>,
    /// The rows of a table that are kept.
    rows: Range<u64>,
    log_point: Option<String>,
    /// What it has said unasked since its last answer: a dying gdb's explanation.
    last_words: VecDeque<String>,
    abandon: Arc<Notify>,
}

impl Gdb {
    /// Returns once gdb answers. A notice on `abandon` interrupts the command that is running then.
    pub async fn start(command: Command, abandon: Arc<Notify>) -> Result<Self> {
        let (child, input, output) = crate::gpu::tool::spawn(command)?;
        Self::greet(Process::Here(child), Box::new(input), Box::new(output), abandon).await
    }

    pub async fn start_on(host: &Host, program: &Path, arguments: Vec<String>, abandon: Arc<Notify>) -> Result<Self> {
        let (pid, pipe) = debuggers::start(host, program, arguments).await?;
        let (output, input) = tokio::io::split(pipe);
        Self::greet(Process::Hosted(host.clone(), pid), Box::new(input), Box::new(output), abandon).await
    }

    async fn greet(
        process: Process,
        input: Box<dyn AsyncWrite + Send + Unpin>,
        output: Box<dyn AsyncRead + Send + Unpin>,
        abandon: Arc<Notify>,
    ) -> Result<Self> {
        let mut gdb = Self {
            process,
            input,
            output: BufReader::new(output),
            line: Vec::new(),
            token: 0,
            news: VecDeque::new(),
            selected: None,
            rows: ALL_ROWS,
            log_point: None,
            last_words: VecDeque::new(),
            abandon,
        };
        gdb.call("-gdb-set mi-async on").await?;
        gdb.news.clear();
        Ok(gdb)
    }

    /// Runs a command whose result is a table, and keeps only some of its rows.
    pub async fn table(&mut self, command: &str, rows: Range<u64>) -> Result<Value> {
        self.rows = rows;
        let result = self.call(command).await;
        self.rows = ALL_ROWS;
        result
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
        self.write(self.token, command).await;
        let (abandon, mut printed) = (self.abandon.clone(), String::new());
        loop {
            let news = tokio::select! {
                news = self.read() => news?,
                () = abandon.notified() => {
                    match &self.process {
                        Process::Here(child) => child.id().into_iter().for_each(|pid| sys::process::send(pid as i32, Signal::INT)),
                        Process::Hosted(host, pid) => drop(tokio::spawn(debuggers::interrupt(host.clone(), *pid))),
                    }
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

    /// Its result comes as news once gdb takes commands, and tells that it has nothing left to do.
    pub async fn knock(&mut self) -> u64 {
        self.post("-list-features").await
    }

    /// Returns the token of a command whose result, if any, comes as news.
    pub async fn post(&mut self, command: &str) -> u64 {
        self.token += 1;
        self.write(self.token, command).await;
        self.token
    }

    /// If gdb is gone, the next read says why.
    async fn write(&mut self, token: u64, command: &str) {
        let _ = self.input.write_all(format!("{token}{command}\n").as_bytes()).await;
        let _ = self.input.flush().await;
    }

    async fn read(&mut self) -> Result<News> {
        loop {
            if self.output.read_until(b'\n', &mut self.line).await.unwrap_or(0) == 0 {
                let status = match &mut self.process {
                    Process::Here(child) => child.wait().await.ok(),
                    Process::Hosted(..) => None,
                };
                return Err(Died { status, last_words: self.last_words.iter().map(String::as_str).collect() }.into());
            }
            let line = std::mem::take(&mut self.line);
            match mi::parse(&line, self.rows.clone()) {
                Some(Record::Console(text)) if self.log_point.is_some() || text.starts_with(LOG_START) => {
                    let whole = self.log_point.take().unwrap_or_default() + &text;
                    match whole.strip_suffix(LOG_END) {
                        Some(text) => return Ok(News::Logged(text[LOG_START.len()..].to_owned())),
                        None => self.log_point = Some(whole),
                    }
                }
                Some(record) => {
                    match &record {
                        Record::Async { class, .. } if class == "stopped" => self.selected = None,
                        Record::Console(text) | Record::Log(text) => self.remember(text.clone()),
                        Record::Result { .. } => self.last_words.clear(),
                        Record::Async { .. } => {}
                    }
                    self.log_point = None;
                    return Ok(News::Record(record));
                }
                None if line.starts_with(b"(gdb)") => {}
                None => self.remember(String::from_utf8_lossy(&line).into_owned()),
            }
        }
    }

    fn remember(&mut self, words: String) {
        self.last_words.push_back(words);
        self.last_words.drain(..self.last_words.len().saturating_sub(LAST_WORDS));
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
