//! Finding a debugger or its server, and learning its version.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStdin};

use crate::environment::{Variables, host_name, search_path};
use crate::program::elf;

#[derive(Serialize, Deserialize)]
pub struct Tool {
    pub path: PathBuf,
    pub host: String,
    pub architecture: String,
    /// All that `--version` prints.
    pub banner: String,
}

/// Any of these can debug host code.
pub const FOR_HOSTS: [&str; 3] = ["gdb", "cuda-gdb", "gdb-oneapi"];

pub fn find(name: &str, variables: &Variables) -> Option<PathBuf> {
    which::which_in(name, search_path(variables), std::env::current_dir().unwrap_or_default()).ok()
}

/// Modules often set the toolkit's folder and leave the search path alone.
pub fn find_cuda(name: &str, variables: &Variables) -> Option<PathBuf> {
    let roots = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].into_iter().filter_map(|root| variables.get(OsStr::new(root)));
    let mut folders = roots.map(Path::new).chain([Path::new("/usr/local/cuda")]).map(|root| root.join("bin"));
    find(name, variables).or_else(|| folders.find_map(|folder| which::which_in(name, Some(folder), "/").ok()))
}

pub fn not_found(name: &str) -> String {
    format!(
        "the debugger {name} was not found on {}; install gdb, load it with a set-up line such as `module load gdb`, or give its path with --debugger",
        host_name()
    )
}

impl Tool {
    pub async fn examine(path: PathBuf, variables: &Variables) -> Result<Self> {
        let (host, own) = (host_name(), std::env::consts::ARCH);
        let architecture = elf::architecture(&path).unwrap_or(own.into());
        ensure!(
            architecture == own,
            "{} is for {architecture}, but {host} is {own}; use the build for {own}",
            path.display()
        );
        let mut command = tokio::process::Command::new(&path);
        command.arg("--version").envs(variables).env_remove("LD_PRELOAD").stdin(Stdio::null());
        let output = command.output().await.with_context(|| format!("cannot run {}", path.display()))?;
        let said = String::from_utf8_lossy(if output.status.success() { &output.stdout } else { &output.stderr });
        ensure!(
            output.status.success(),
            "{} does not start: {}",
            path.display(),
            said.lines().next().unwrap_or_default()
        );
        Ok(Self { path, host, architecture, banner: said.into_owned() })
    }

    /// NVIDIA's tools name the toolkit's release before that of gdb.
    pub fn version(&self) -> &str {
        let is_version = |word: &&str| word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok());
        self.banner.split_whitespace().find(is_version).unwrap_or("of unknown version")
    }
}

/// Starts a debugger, with its two output streams as one. Dropping the child kills it.
pub(crate) fn spawn(mut command: tokio::process::Command) -> Result<(Child, ChildStdin, pipe::Receiver)> {
    let (reader, writer) = std::io::pipe()?;
    // In a group of its own, it gets no signal that was meant for the job.
    command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).process_group(0).kill_on_drop(true);
    let mut child =
        command.spawn().with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
    let input = child.stdin.take().expect("it is piped");
    Ok((child, input, pipe::Receiver::from_owned_fd(reader.into())?))
}
