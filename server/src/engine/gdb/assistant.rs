//! A gdb that only evaluates, for the ranks of the native engine in turn.
//!
//! It is connected to a terminal, as to a serial line, and the rank's thread answers at the other end. From one rank
//! to the next, it only drops the registers that it has read.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use dbg_protocol::Rank;
use dbg_protocol::action::Query;
use dbg_protocol::answer::Answer;
use dbg_protocol::state::{Reason, State, Stop};
use dbg_protocol::variable::Inspection;
use tokio::sync::Notify;

use super::node::Node;
use super::process::optional;
use super::rank::Debuggee;
use crate::engine::Debugger;
use crate::sys::process::Handle;

/// No stack is searched further for a frame.
const MAX_DEPTH: u32 = 1 << 20;

pub struct Visit {
    pub rank: Rank,
    pub process: Handle,
    pub debugger: Arc<Debugger>,
    pub executable: PathBuf,
    pub root: Option<PathBuf>,
    /// Equal for ranks that have the same files at the same addresses.
    pub layout: u64,
    pub vdso: Option<u64>,
    /// Unless it is the innermost: its address, and its turn among the frames that have that.
    pub frame: Option<(u64, usize)>,
    pub errand: Errand,
}

pub enum Errand {
    Ask(Query),
    /// The arguments, the other variables, or both.
    Variables(Option<bool>),
    /// Variables by their names and expressions, as in a list.
    Rows(Vec<(String, String)>),
    /// The same, as in a tree.
    Named(Vec<(String, String)>),
    Format(String, Vec<String>),
    /// Whether the expression has a meaning at the address.
    Check(u64, String),
}

pub struct Assistant {
    pub node: Arc<Node>,
    pub terminal: String,
    pub abandon: Arc<Notify>,
    pub is_connecting: Arc<AtomicBool>,
    pub gdb: Option<Debuggee>,
    pub layout: Option<u64>,
}

impl Assistant {
    pub async fn serve(&mut self, visit: Visit) -> Result<Answer> {
        let gdb = match &mut self.gdb {
            Some(gdb) => gdb,
            none => none.insert(Debuggee::for_errands(&self.node, &visit, self.abandon.clone()).await?),
        };
        (gdb.rank, gdb.process) = (visit.rank, visit.process);
        if self.layout != Some(visit.layout) {
            self.layout = None;
            self.is_connecting.store(true, Ordering::Relaxed);
            let connected = gdb.connect_to_stub(&self.terminal, visit.vdso).await;
            self.is_connecting.store(false, Ordering::Relaxed);
            self.layout = connected.map(|()| Some(visit.layout))?;
        }
        // Renamed in gdb 11.
        if optional(gdb.gdb.console("maint flush register-cache").await)?.is_none() {
            gdb.gdb.console("flushregs").await?;
        }
        gdb.level = match visit.frame {
            Some((address, turn)) => gdb.level_of(address, turn).await?,
            None => 0,
        };
        gdb.gdb.selected = None;
        let result = gdb.run_errand(visit.errand, visit.rank).await;
        while let Some(news) = gdb.gdb.news.pop_front() {
            gdb.on_news(news);
        }
        gdb.warnings.clear();
        result
    }
}

impl Debuggee {
    async fn for_errands(node: &Arc<Node>, visit: &Visit, abandon: Arc<Notify>) -> Result<Self> {
        let (rank, process, debugger) = (visit.rank, visit.process, visit.debugger.clone());
        let mut own = Self::with_program(
            node.clone(),
            rank,
            process,
            debugger,
            abandon,
            (visit.executable.clone(), visit.root.clone()),
        )
        .await?;
        own.state = State::Stopped(Stop { reason: Reason::Paused, place: Default::default(), inside: None }.into());
        for setting in [
            "stack-cache off",
            "code-cache off",
            "trust-readonly-sections on",
            "remotetimeout 1000000",
            "breakpoint always-inserted off",
        ] {
            own.gdb.console(&format!("set {setting}")).await?;
        }
        Ok(own)
    }

    async fn connect_to_stub(&mut self, terminal: &str, vdso: Option<u64>) -> Result<()> {
        self.found_globals = Some(Default::default());
        optional(self.gdb.call("-target-disconnect").await)?;
        let debug_folders = self.hide_debug_files().await?;
        self.gdb.call(&format!("-target-select remote {terminal}")).await?;
        self.gdb.console(&format!("set debug-file-directory {debug_folders}")).await?;
        self.thread = self.gdb.call("-thread-info").await?.number("current-thread-id").context("gdb sees no thread")?;
        if let Some(address) = vdso {
            optional(self.gdb.console(&format!("add-symbol-file-from-memory {address:#x}")).await)?;
        }
        while let Some(news) = self.gdb.news.pop_front() {
            self.on_news(news);
        }
        self.refresh_libraries().await
    }

    async fn level_of(&mut self, address: u64, turn: usize) -> Result<u32> {
        let mut depth = 4;
        loop {
            let frames = self.frames(self.thread, depth).await?;
            let found = frames.iter().filter(|frame| frame.address("addr") == Some(address)).nth(turn);
            if found.is_some() || frames.len() < depth as usize || depth > MAX_DEPTH {
                return found
                    .and_then(|frame| frame.number("level"))
                    .context("gdb, which this needs, does not find the frame");
            }
            depth *= 8;
        }
    }

    async fn run_errand(&mut self, errand: Errand, rank: Rank) -> Result<Answer> {
        match errand {
            Errand::Ask(mut query) => {
                if let Query::Evaluate { expression, .. }
                | Query::Memory { address: expression, .. }
                | Query::Inspect(Inspection::Expression(expression)) = &mut query
                {
                    *expression = self.keep_apart(expression, rank).await?;
                }
                self.answer(query).await
            }
            Errand::Variables(arguments) => self
                .frame_variables(self.level, |is_one| arguments.is_none_or(|wanted| wanted == is_one))
                .await
                .map(Answer::Variables),
            Errand::Rows(names) => self.rows(names).await.map(Answer::Variables),
            Errand::Named(names) => self.named(names).await.map(|variables| Answer::Tree { variables, more: false }),
            Errand::Format(format, arguments) => self.printf(&format, &arguments).await.map(Answer::Text),
            Errand::Check(address, expression) => {
                let number = self.gdb.call(&format!("-break-insert -d *{address:#x}")).await?["bkpt"].owned("number");
                let checked = self.ask_about(&format!("condition {number}"), &expression).await;
                self.gdb.call(&format!("-break-delete {number}")).await?;
                checked.map(|_| Answer::Done)
            }
        }
    }

    /// Gives each rank its own copy of a variable of gdb's, such as `$i`. A register is never void.
    async fn keep_apart(&mut self, expression: &str, rank: Rank) -> Result<String> {
        let mut parts = expression.split('$');
        let mut renamed = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part
                .split_at(part.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(part.len()));
            let is_name = name.starts_with(char::is_alphabetic) && renamed.matches('"').count().is_multiple_of(2);
            let is_users = is_name && self.value_or_error(&format!("$_isvoid(${name})")).await? == "1";
            renamed += &if is_users { format!("${name}_of_{rank}{rest}") } else { format!("${part}") };
        }
        Ok(renamed)
    }
}
