//! What the gdbs of a node share: how one is started, and what is known about files.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use dbg_protocol::agent::NodeSetup;
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Notify, OnceCell};

use super::process::{Died, Gdb};
use crate::Locked;
use crate::engine::{Debugger, Event, Family};
use crate::environment::Variables;
use crate::program::{self, elf};
use crate::sys;

/// Given as options, so that a gdb that lacks one goes on.
const SETTINGS: &[&str] = &[
    "set confirm off",
    "set width 0",
    "set height 0",
    "set debuginfod enabled off",
    "set unwindonsignal on",
    // Only the system's own gdb knows where the system keeps its pretty-printers.
    "add-auto-load-scripts-directory /usr/share/gdb/auto-load",
    "add-auto-load-safe-path /usr/share/gdb/auto-load",
    "set charset UTF-8",
    "set print frame-arguments none",
    "set print entry-values no",
    "set print thread-events off",
    "set print inferior-events off",
    // A pause is a SIGSTOP, which no program can block.
    "handle SIGSTOP stop nopass",
    "handle SIGINT stop pass",
    // Launchers and the C library use these.
    "handle SIGCONT SIGTERM SIG32 SIG33 nostop noprint pass",
];

const CPU_SETTINGS: &[&str] = &[
    // Loading every library in every rank would triple the launch time. See `libraries`.
    "set auto-solib-add off",
    // A breakpoint that cannot be placed then fails when it is set, and steps are quicker.
    "set breakpoint always-inserted on",
];

/// A GPU's debugger finds the driver by its libraries, and so reads them all.
const GPU_SETTINGS: &[&str] = &[
    // This is how a GPU's page fault arrives.
    "handle SIGSEGV SIGBUS stop print",
    // The default of 2 s is too short for a node that is starting its ranks.
    "set remotetimeout 120",
    // cuda-gdb says nothing when its server has no room for a watchpoint.
    "set remote hardware-watchpoint-limit 4",
    "set remote hardware-watchpoint-length-limit 8",
];

/// Keeps gdb-oneapi off the GPU. Job scripts often set it.
const NO_AUTO_ATTACH: &str = "INTELGT_AUTO_ATTACH_DISABLE";

/// Variables of the job by which gdb would load the job's libraries or Python modules.
const HAZARDS: &[&str] = &["LD_LIBRARY_PATH", "LD_AUDIT", "PYTHONHOME", "PYTHONPATH"];

pub struct Node {
    arguments: Vec<String>,
    /// From the profile's set-up lines.
    variables: Variables,
    events: UnboundedSender<Event>,
    files: Mutex<HashMap<FileId, FileFacts>>,
}

/// Device and inode: ranks reach one file by different paths.
type FileId = (u64, u64);

#[derive(Default)]
struct FileFacts {
    debug_bytes: Option<u64>,
    defined: HashMap<Vec<String>, Vec<String>>,
    indexed: Arc<OnceCell<()>>,
}

impl Node {
    pub fn new(setup: &NodeSetup, events: UnboundedSender<Event>) -> Self {
        let variables = setup.debugger_variables.iter().cloned().collect();
        Self { arguments: setup.options.debugger_args.clone(), variables, events, files: Mutex::default() }
    }

    pub fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Starts gdb without the job's hazardous variables or, if it needs them as one from a module may, with them.
    pub async fn start_gdb(&self, debugger: &Debugger, pid: i32, abandon: Arc<Notify>) -> Result<Gdb> {
        let start = async |removed| match &debugger.family {
            Family::Cuda { host: Some(host), .. } => {
                Gdb::start_on(host, &debugger.program, self.arguments(debugger), abandon.clone()).await
            }
            _ => Gdb::start(self.command(debugger, pid, removed)?, abandon.clone()).await,
        };
        // A GPU's debugger loads the same driver libraries as its rank.
        let (first, second) = if debugger.is_for_cpu() { (HAZARDS, &[][..]) } else { (&HAZARDS[1..], HAZARDS) };
        match start(first).await {
            Err(error) if error.is::<Died>() => start(second).await,
            result => result,
        }
        .with_context(|| format!("{} does not start", debugger.program.display()))
    }

    fn arguments(&self, debugger: &Debugger) -> Vec<String> {
        let own = if debugger.is_for_cpu() { CPU_SETTINGS } else { GPU_SETTINGS };
        let settings = SETTINGS.iter().chain(own).flat_map(|setting| ["-iex", setting]);
        ["-nx", "-q", "--interpreter=mi2"]
            .into_iter()
            .chain(settings)
            .map(String::from)
            .chain(self.arguments.clone())
            .collect()
    }

    fn command(&self, debugger: &Debugger, pid: i32, removed: &[&str]) -> Result<Command> {
        let mut command = Command::new(&debugger.program);
        command.args(self.arguments(debugger));
        if debugger.is_for_cpu() {
            command.env(NO_AUTO_ATTACH, "1");
        } else {
            sys::process::as_twin_of(command.as_std_mut(), pid)?;
            command.env_remove(NO_AUTO_ATTACH);
        }
        for name in removed.iter().chain(&["LD_PRELOAD", "DEBUGINFOD_URLS"]) {
            command.env_remove(name);
        }
        // dbg tells some of gdb's messages by their English words.
        command.envs(&self.variables).env("LANGUAGE", "en");
        Ok(command)
    }

    pub fn debug_bytes(&self, path: &Path) -> u64 {
        self.facts(path, |facts| {
            *facts.debug_bytes.get_or_insert_with(|| elf::Elf::read(path).map_or(0, |elf| elf.debug_bytes))
        })
    }

    /// Those of `names` that the file defines.
    pub fn defined(&self, path: &Path, names: &[String]) -> Vec<String> {
        self.facts(path, |facts| {
            facts.defined.entry(names.to_vec()).or_insert_with(|| elf::defined(path, names).unwrap_or_default()).clone()
        })
    }

    /// Set once some gdb of this node has read the file, and so left its index in the cache.
    pub fn indexed(&self, path: &Path) -> Arc<OnceCell<()>> {
        self.facts(path, |facts| facts.indexed.clone())
    }

    fn facts<T>(&self, path: &Path, read: impl FnOnce(&mut FileFacts) -> T) -> T {
        let mut files = self.files.locked();
        read(files.entry(program::file_id(path).unwrap_or_default()).or_default())
    }
}
