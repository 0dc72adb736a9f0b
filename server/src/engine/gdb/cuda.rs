//! What cuda-gdb adds: its server, a focus on the device, tables and exceptions.
//!
//! A CUDA thread has no number, and MI's option for a thread moves the focus to the host.
//! So commands for the device go without it, and the focus is put back before each action.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::answer::{Answer, Table};
use dbg_protocol::state::{Reason, State};
use tokio_util::task::AbortOnDropHandle;

use super::mi::{Record, Value};
use super::process::{News, optional};
use super::rank::Debuggee;
use crate::debuggers::Host;
use crate::engine::Family;
use crate::engine::shape::PAGE;
use crate::engine::words::without_cuda;
use crate::{debuggers, sys};

/// Stands for the CUDA thread in focus.
pub const THREAD: u32 = 0;

#[derive(Default)]
pub struct Cuda {
    kernel: String,
    /// Without the place in the hardware, which differs from rank to rank for no reason.
    pub coordinates: String,
    pub breaks_on_launch: bool,
    /// Carries the server's stream to a debugger on another host.
    _bridge: Option<AbortOnDropHandle<()>>,
}

impl Debuggee {
    pub fn is_cuda(&self) -> bool {
        matches!(self.debugger.family, Family::Cuda { .. } | Family::CudaDirect)
    }

    /// The server speaks on its standard streams, since a port of its own would be open to all.
    pub async fn connect(&mut self, server: &Path, host: Option<&Host>) -> Result<()> {
        let arguments = ["--attach".into(), "-".into(), self.process.pid.to_string()];
        let Some(host) = host else {
            let line = format!("{} {}", shell_words::quote(&server.to_string_lossy()), arguments.join(" "));
            return self.gdb.call(&format!("-target-select remote | exec {line}")).await.map(drop);
        };
        let (socket, mut pipe) = debuggers::open_socket(host).await?;
        let mut command = tokio::process::Command::new(server);
        sys::process::as_twin_of(command.as_std_mut(), self.process.pid)?;
        command.args(arguments).env_remove("LD_PRELOAD").process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (output, input) = child.stdout.take().zip(child.stdin.take()).expect("they are piped");
        // When its input ends, the server takes its traps out of the rank and exits.
        self.cuda._bridge = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            debuggers::splice(&mut pipe, &mut tokio::io::join(output, input)).await;
        })));
        self.gdb.call(&format!("-target-select remote {socket}")).await.map(drop)
    }

    /// cuda-gdb answers an attach only if it fails. The stop is left for the caller.
    pub async fn attach_unanswered(&mut self) -> Result<()> {
        self.gdb.post(&format!("-target-attach {}", self.process.pid)).await;
        loop {
            match self.gdb.next().await? {
                News::Record(Record::Result { class, fields, .. }) if class == "error" => bail!(fields.owned("msg")),
                News::Record(Record::Async { class, fields }) if class == "stopped" => {
                    self.gdb.news.push_front(News::Record(Record::Async { class, fields }));
                    return Ok(());
                }
                news => drop(self.on_news(news)),
            }
        }
    }

    /// cuda-gdb tells the exception and its thread only in words.
    pub async fn open_cuda_core(&mut self, core: &Path) -> Result<()> {
        let said = self.gdb.console(&format!("target cudacore {}", core.display())).await?;
        self.gdb.news.clear();
        let after = |start: &str, end: char| said.rsplit_once(start).and_then(|(_, rest)| rest.split(end).next());
        let focus = after("CUDA kernel ", ',').zip(after(", block (", ')')).zip(after(", thread (", ')'));
        let ((kernel, block), thread) = focus.context("no kernel was running")?;
        let switched =
            self.gdb.call(&format!("-cuda-focus-switch kernel {kernel} block ({block}) thread ({thread})")).await?;
        ensure!(self.note_cuda_focus(&switched), "no kernel was running");
        let reason = match after("CUDA Exception: ", '\n') {
            Some(exception) => Reason::Fault(exception.trim().into()),
            None => Reason::Recorded("dumped".into()),
        };
        self.stop_in_user_frame(THREAD, reason).await
    }

    pub fn has_server(&self) -> bool {
        matches!(self.debugger.family, Family::Cuda { .. })
    }

    /// Without its server, cuda-gdb goes on, and gives the values that variables have in the program's file.
    pub fn lost_server(&self) -> Option<State> {
        let status = self.has_server().then(|| procfs::process::Process::new(self.process.pid)?.status())?.ok()?;
        let is_ending = status.state.starts_with(['Z', 'X']);
        (status.tracerpid == 0 && !is_ending).then(|| State::Lost("cuda-gdbserver ended unexpectedly".into()))
    }

    /// Tells whether the record, of a stop or a switch, has the focus on the device.
    pub fn note_cuda_focus(&mut self, record: &Value) -> bool {
        let focus = &record["CudaFocus"];
        let (Some(block), Some(thread)) = (focus.text("blockIdx"), focus.text("threadIdx")) else { return false };
        (self.cuda.kernel, self.cuda.coordinates) = (focus.owned("kernel"), format!("block {block} thread {thread}"));
        self.gdb.selected = Some(THREAD);
        true
    }

    /// Makes gdb select this frame of the CUDA thread, if the user has selected one.
    pub async fn refocus(&mut self, level: u32) -> Result<()> {
        if self.thread != THREAD {
            return Ok(());
        }
        if self.gdb.selected != Some(THREAD) {
            self.gdb.call(&format!("-cuda-focus-switch kernel {} {}", self.cuda.kernel, self.cuda.coordinates)).await?;
            self.gdb.selected = Some(THREAD);
        }
        self.gdb.call(&format!("-stack-select-frame {level}")).await.map(drop)
    }

    pub async fn select_cuda_thread(&mut self, coordinates: &str) -> Result<Answer> {
        if !self.is_cuda() {
            return Ok(without_cuda());
        }
        if coordinates.is_empty() {
            ensure!(self.thread == THREAD, "a host thread is selected; `cuda thread 0` selects one of a kernel");
            return self.select_frame(dbg_protocol::action::FrameChoice::Relative(0)).await;
        }
        let switched = self.gdb.call(&format!("-cuda-focus-switch {coordinates}")).await?;
        ensure!(self.note_cuda_focus(&switched), "no kernel is running");
        let frames = self.frames(THREAD, 1).await?;
        self.enter_thread(THREAD, &frames, 0).await
    }

    pub async fn cuda_table(&mut self, name: &str, filter: &str, first: u64) -> Result<Answer> {
        if !self.is_cuda() {
            return Ok(without_cuda());
        }
        let result = self.gdb.table(&format!("-cuda-info-{name} {filter}"), first..first + PAGE).await?;
        let Value::Tuple(items) = &result else { bail!("cuda-gdb gave no table") };
        // Its name depends on whether equal rows are coalesced.
        let (_, table) = items.iter().find(|(name, _)| name.ends_with("Table")).context("cuda-gdb gave no table")?;
        let columns: Vec<_> = table.list("hdr").iter().map(|column| column.owned("col_name")).collect();
        let cells = |row: &Value| columns.iter().map(|column| row.owned(column).trim().to_owned()).collect();
        let rows = table.list("body").iter().map(cells).collect();
        Ok(Answer::Table(Table { columns, rows, first, total: table.number("nr_rows").unwrap_or(0).into() }))
    }

    pub async fn set_cuda(&mut self, name: &str, value: &str) -> Result<Answer> {
        if !self.is_cuda() {
            return Ok(without_cuda());
        }
        self.gdb.console(&format!("set cuda {name} {value}")).await?;
        if "break_on_launch".starts_with(name) {
            self.cuda.breaks_on_launch = value != "none";
        }
        Ok(Answer::Text(format!("{name}: {value}")))
    }

    /// A warp runs on a little after an exception, so it may stop at a later line than the faulty one.
    pub async fn exception_origin(&mut self) -> Result<Option<String>> {
        let said = optional(self.gdb.console("info line *$errorpc").await)?.unwrap_or_default();
        let origin = || {
            let (line, rest) = said.strip_prefix("Line ")?.split_once(" of \"")?;
            Some(format!("{}:{line}", crate::program::file_name(rest.split('"').next()?)))
        };
        Ok(origin())
    }
}
