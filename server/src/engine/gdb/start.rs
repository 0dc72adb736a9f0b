//! Attaches gdb to a rank, and runs a launched one to its main program.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use dbg_protocol::Rank;
use dbg_protocol::state::{Reason, State};
use rustix::process::Signal;
use tokio::sync::Notify;

use super::breakpoints::HAS_HANDLER;
use super::libraries::Libraries;
use super::mi::{Value, quote};
use super::node::Node;
use super::process::optional;
use super::rank::Debuggee;
use crate::debuggers;
use crate::engine::{Debugger, Family, Origin, code};
use crate::program::core::Dump;
use crate::program::{self, refusal};
use crate::sys::process::Handle;

/// Reading less debug information than this is quicker than keeping an index of it.
const INDEX_THRESHOLD: u64 = 1 << 20;

impl Debuggee {
    pub async fn start(
        node: Arc<Node>,
        rank: Rank,
        process: Handle,
        origin: Origin,
        debugger: Arc<Debugger>,
        abandon: Arc<Notify>,
    ) -> Result<Self> {
        if let Origin::Dumped(Dump::Cuda { core, program }) = origin {
            let program = (program.unwrap_or_default(), None);
            let mut debuggee = Self::with_program(node, rank, process, debugger, abandon, program).await?;
            return debuggee.open_cuda_core(&core).await.map(|()| debuggee).with_context(|| core.display().to_string());
        }
        let (pid, is_launched) = (process.pid, matches!(origin, Origin::Launched));
        let (executable, root) = program::locate(format!("/proc/{pid}").as_ref())
            .map_err(|_| anyhow!("cannot read process {pid}. {}", refusal::why_untraceable(pid)))?;
        let mut debuggee =
            Self::with_program(node, rank, process, debugger, abandon, (executable.clone(), root)).await?;
        let debug_folders = debuggee.hide_debug_files().await?;
        debuggee.attach().await?;
        let stop = match is_launched {
            true => debuggee.run_to_main(&executable).await?,
            false => debuggee.gdb.console(&format!("set var {HAS_HANDLER} = 0")).await.map(|_| None)?,
        };
        debuggee.gdb.console(&format!("set debug-file-directory {debug_folders}")).await?;
        match stop {
            Some(stop) => {
                let early = |end| bail!("it {end} before it reached its main program");
                match super::stops::end_of(&stop) {
                    Some(State::Exited(status)) => return early(format!("exited with status {}", status.unwrap_or(0))),
                    Some(State::Killed(signal)) => return early(format!("was killed by {signal}")),
                    _ => debuggee.on_stop(stop).await?,
                }
            }
            None => {
                debuggee.refresh_libraries().await?;
                debuggee.stop_in_user_frame(1, if is_launched { Reason::Start } else { Reason::Paused }).await?;
            }
        }
        debuggee.breakpoints.expect_finalize(is_launched);
        Ok(debuggee)
    }

    /// A gdb that has read the executable, which may be under another root folder.
    pub async fn with_program(
        node: Arc<Node>,
        rank: Rank,
        process: Handle,
        debugger: Arc<Debugger>,
        abandon: Arc<Notify>,
        (executable, root): (PathBuf, Option<PathBuf>),
    ) -> Result<Self> {
        let (gdb, eager) = (node.start_gdb(&debugger, process.pid, abandon).await?, !debugger.is_for_cpu());
        let mut debuggee = Self {
            node,
            rank,
            process,
            debugger: debugger.clone(),
            gdb,
            state: State::Running,
            thread: 1,
            lane: None,
            cuda: Default::default(),
            host_exited: false,
            level: 0,
            progress: Default::default(),
            libraries: Libraries::new(executable.clone(), root.clone(), eager),
            breakpoints: Default::default(),
            found_globals: None,
            backlog: Default::default(),
            warnings: String::new(),
        };
        match &debugger.family {
            // A CUDA core file holds its kernels.
            _ if executable.as_os_str().is_empty() => {}
            // What it lacks, a debugger on another host reads through its server.
            Family::Cuda { host: Some(host), .. } if !debuggers::sees(host, &executable).await? => {}
            Family::Cuda { host: Some(_), .. } => debuggee.read_program(&executable).await?,
            _ => {
                debuggee.gdb.console(&format!("set sysroot {}", root.unwrap_or("/".into()).display())).await?;
                debuggee.read_program(&executable).await?;
            }
        }
        debuggee.gdb.call("-enable-pretty-printing").await?;

        Ok(debuggee)
    }

    /// gdb reads the C library unasked, and its separate debug file would double the cost. Returns the setting to restore.
    pub async fn hide_debug_files(&mut self) -> Result<String> {
        let folders = self.gdb.call("-gdb-show debug-file-directory").await?.owned("value");
        self.gdb.call("-gdb-set debug-file-directory /nonexistent").await.map(|_| folders)
    }

    async fn read_program(&mut self, executable: &Path) -> Result<()> {
        let read = format!("-file-exec-and-symbols {}", quote(&executable.to_string_lossy()));
        let cache = std::env::home_dir().map(|home| home.join(".cache/dbg/gdb-index"));
        let Some(cache) = cache.filter(|_| self.node.debug_bytes(executable) > INDEX_THRESHOLD) else {
            return self.gdb.call(&read).await.map(drop);
        };
        // The switch was renamed in gdb 12.
        for setting in [&format!("directory {}", cache.display()), "enabled on", "on"] {
            optional(self.gdb.console(&format!("set index-cache {setting}")).await)?;
        }
        // One gdb makes the index while the node's others wait for it.
        let mut first = false;
        let make_index = async || {
            first = true;
            self.gdb.call(&read).await.map(drop)
        };
        self.node.indexed(executable).get_or_try_init(make_index).await?;
        if !first {
            self.gdb.call(&read).await?;
        }
        Ok(())
    }

    async fn attach(&mut self) -> Result<()> {
        let pid = self.process.pid;
        let attached = match &self.debugger.clone().family {
            Family::Cuda { server, host } => self.connect(server, host.as_ref()).await,
            Family::CudaDirect => self.attach_unanswered().await,
            _ => self.gdb.call(&format!("-target-attach {pid}")).await.map(drop),
        };
        attached.map_err(|error| {
            anyhow!(
                "cannot attach to process {pid} ({}). {}",
                error.to_string().lines().last().unwrap_or_default().trim_end_matches('.'),
                refusal::why_untraceable(pid)
            )
        })?;
        self.next_stop().await.map(drop)
    }

    /// Returns the stop at the main program or before it, or `None` if the rank is at its entry point already.
    async fn run_to_main(&mut self, executable: &Path) -> Result<Option<Value>> {
        // Ends the stop in which the rank was handed over; new threads would join it.
        self.process.signal(Signal::CONT);
        let fortran = self.node.defined(executable, &code::FORTRAN_MAINS.map(String::from));
        let main = fortran.first().map_or("main", String::as_str);
        if optional(self.gdb.call(&format!("-break-insert -t --function {main}")).await)?.is_none() {
            let auxv = procfs::process::Process::new(self.process.pid)?.auxv()?;
            let entry = *auxv.get(&libc::AT_ENTRY).context("the program has no entry point")?;
            if self.selected_frame().await?.address("addr") == Some(entry) {
                return Ok(None);
            }
            self.gdb.call(&format!("-break-insert -t *{entry:#x}")).await?;
        }
        self.gdb.call("-exec-continue").await?;
        self.next_stop().await.map(Some)
    }
}
