//! What the gdbs of a node share: how one is started, and what is known about files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use dbg_protocol::agent::NodeSetup;
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Notify, OnceCell};

use super::process::{Died, Gdb};
use crate::engine::Event;
use crate::environment::{Variables, host_name};
use crate::program::{self, elf};

/// Given as options, so that a gdb that lacks one goes on.
const SETTINGS: &[&str] = &[
    "set confirm off",
    "set width 0",
    "set height 0",
    "set debuginfod enabled off",
    // Loading every library in every rank would triple the launch time. See `libraries`.
    "set auto-solib-add off",
    // A breakpoint that cannot be placed then fails when it is set, and steps are quicker.
    "set breakpoint always-inserted on",
    "set unwindonsignal on",
    "set charset UTF-8",
    "set print frame-arguments none",
    "set print thread-events off",
    "set print inferior-events off",
    // A pause is a SIGSTOP, which no program can block.
    "handle SIGSTOP stop nopass",
    "handle SIGINT stop pass",
    // Launchers and the C library use these.
    "handle SIGCONT SIGTERM SIG32 SIG33 nostop noprint pass",
];

/// Variables of the job by which gdb would load the job's libraries or Python modules.
const HAZARDS: &[&str] = &["LD_LIBRARY_PATH", "LD_AUDIT", "PYTHONHOME", "PYTHONPATH"];

pub struct Node {
    debugger: PathBuf,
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

pub fn find_debugger(name: Option<&str>, search_path: Option<&OsStr>) -> Result<PathBuf> {
    let name = name.unwrap_or("gdb");
    which::which_in(name, search_path, std::env::current_dir().unwrap_or_default()).ok().with_context(|| {
        format!(
            "the debugger {name} was not found on {}; install gdb, load it with a set-up line such as `module load gdb`, or give its path with --debugger",
            host_name()
        )
    })
}

impl Node {
    pub fn new(setup: &NodeSetup, events: UnboundedSender<Event>) -> Result<Self> {
        let variables: Variables = setup.debugger_variables.iter().cloned().collect();
        let search_path = variables.get(OsStr::new("PATH")).cloned().or_else(|| std::env::var_os("PATH"));
        let debugger = find_debugger(setup.debugger.as_deref(), search_path.as_deref())?;
        Ok(Self { debugger, arguments: setup.debugger_args.clone(), variables, events, files: Mutex::default() })
    }

    pub fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Starts gdb without the job's hazardous variables or, if it needs them as one from a module may, with them.
    pub async fn start_gdb(&self, abandon: Arc<Notify>) -> Result<Gdb> {
        match Gdb::start(self.command(HAZARDS), abandon.clone()).await {
            Err(error) if error.is::<Died>() => Gdb::start(self.command(&[]), abandon).await,
            result => result,
        }
        .with_context(|| format!("{} does not start", self.debugger.display()))
    }

    fn command(&self, removed: &[&str]) -> Command {
        let mut command = Command::new(&self.debugger);
        command.args(["-nx", "-q", "--interpreter=mi2"]);
        command.args(SETTINGS.iter().flat_map(|setting| ["-iex", setting])).args(&self.arguments);
        for name in removed.iter().chain(&["LD_PRELOAD", "DEBUGINFOD_URLS"]) {
            command.env_remove(name);
        }
        // dbg tells some of gdb's messages by their English words.
        command.envs(&self.variables).env("LANGUAGE", "en");
        command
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
        let mut files = self.files.lock().expect("nothing panics under this lock");
        read(files.entry(program::file_id(path).unwrap_or_default()).or_default())
    }
}
