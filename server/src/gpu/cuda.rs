//! CUDA's tools and devices on a node.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use dbg_protocol::job::Options;

use super::tool::{self, Tool};
use super::trust;
use crate::environment::{Variables, host_name};

pub const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

/// The one that the user names, or that of the same toolkit as the debugger.
pub fn find_server(options: &Options, debugger: Option<&Path>, variables: &Variables) -> Option<PathBuf> {
    match &options.gdbserver {
        Some(name) => tool::find(name, variables),
        None => debugger
            .map(|debugger| debugger.with_file_name("cuda-gdbserver"))
            .filter(|beside| beside.is_file())
            .or_else(|| tool::find_cuda("cuda-gdbserver", variables)),
    }
}

/// Nothing is run before it has passed.
pub async fn check_server(path: PathBuf, options: &Options, variables: &Variables) -> Result<Tool> {
    trust::check(&path).await.map_err(|cause| {
        anyhow!(
            "others could alter {}: {cause:#}. Take that right away, or copy the file to a folder of your own and name the copy with --gdbserver",
            path.display()
        )
    })?;
    if let Some(pinned) = &options.gdbserver_sha256 {
        let content = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let found = hex::encode(dbg_protocol::sha256(&content));
        ensure!(
            found == pinned.0,
            "{} has the checksum {found}, not the pinned {}; if the change is expected, pin the new one with --gdbserver-sha256",
            path.display(),
            pinned.0
        );
    }
    Tool::examine(path, variables).await
}

pub fn check_pair(debugger: &Tool, server: &Tool) -> Result<()> {
    let both = |own: &str, other: &str| {
        let place = |tool: &Tool| format!("{} on {}", tool.path.display(), tool.host);
        format!("{} is {own}, but {} is {other}", place(debugger), place(server))
    };
    ensure!(
        debugger.architecture == server.architecture,
        "{}; install cuda-gdb on the compute nodes",
        both(&debugger.architecture, &server.architecture)
    );
    ensure!(
        debugger.version() == server.version(),
        "{}; take both from one CUDA version, with a set-up line or with --debugger and --gdbserver",
        both(debugger.version(), server.version())
    );
    Ok(())
}

/// The names of the node's GPUs, or `None` if nothing tells.
pub async fn list_gpus(variables: &Variables) -> Option<Vec<String>> {
    let listing = crate::environment::ask(tool::find("nvidia-smi", variables)?.to_str()?, &["-L"]).await?;
    let name = |line: &str| Some(line.strip_prefix("GPU ")?.split_once(": ")?.1.split(" (UUID").next()?.to_owned());
    Some(listing.lines().filter_map(name).collect())
}

/// The GPUs that a rank with this environment sees: the word for each in `VISIBLE`, and its name.
pub fn visible(gpus: &[String], rank: &Variables) -> Vec<(String, String)> {
    let Some(listed) = rank.get(OsStr::new(VISIBLE)) else {
        return gpus.iter().enumerate().map(|(index, name)| (index.to_string(), name.clone())).collect();
    };
    let name = |word: &str| word.parse().ok().and_then(|index: usize| gpus.get(index).cloned()).unwrap_or(word.into());
    listed
        .to_string_lossy()
        .split(',')
        .map(str::trim)
        .filter(|word| !word.is_empty())
        .map(|word| (word.into(), name(word)))
        .collect()
}

/// The variables that leave a rank only this one of the GPUs that it sees.
pub fn bind(gpu: u32, gpus: Option<&[String]>, rank: &Variables) -> Result<Vec<(String, String)>> {
    let is_listed = rank.contains_key(OsStr::new(VISIBLE));
    let seen = visible(gpus.unwrap_or_default(), rank);
    let word = match seen.get(gpu as usize) {
        Some((word, _)) => word.clone(),
        None if gpus.is_none() && !is_listed => gpu.to_string(),
        None => anyhow::bail!(
            "there is no GPU {gpu}: the job has {} on {}, and --gpu counts from 0",
            seen.len(),
            host_name()
        ),
    };
    // CUDA numbers the fastest first, and nvidia-smi by bus.
    let order = (!is_listed).then(|| ("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into()));
    Ok([(VISIBLE.into(), word)].into_iter().chain(order).collect())
}
