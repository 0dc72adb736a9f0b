//! The desktop's requests for files on the cluster.

use anyhow::Result;
use dbg_protocol::frame::Pipe;
use dbg_protocol::relay::{CopyRules, Site};

use crate::environment::from_home;
use crate::records::{self, Records};

const MAX_NAMES: usize = 1000;

pub async fn copy(pipe: Pipe, folder: &str, pull: bool, rules: CopyRules) {
    let outcome = match pull {
        true => dbg_files::send(pipe, from_home(folder), rules, |_, _| {}).await,
        false => dbg_files::receive(pipe, from_home(folder), rules, |_, _| {}).await,
    };
    match outcome {
        Ok(summary) => tracing::info!("copied {} files", summary.copied.len()),
        Err(error) => tracing::warn!("a copy failed: {error:#}"),
    }
}

/// Folders end with a slash.
pub fn complete(folder: &str, start: &str) -> Vec<String> {
    let (before, begun) = start.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
    let listed = if before.starts_with('~') { from_home(before) } else { from_home(folder).join(before) };
    let name = |entry: std::fs::DirEntry| {
        let name = entry
            .file_name()
            .into_string()
            .ok()
            .filter(|name| name.starts_with(begun) && !(begun.is_empty() && name.starts_with('.')))?;
        Some(format!("{before}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    };
    let mut names: Vec<_> =
        std::fs::read_dir(listed).into_iter().flatten().flatten().filter_map(name).take(MAX_NAMES).collect();
    names.sort();
    names
}

pub fn logs(site: &Site, id: &str) -> Result<Vec<String>> {
    // A job that was not told the profile's folder uses the default one.
    let mut paths = vec![Records::open(site.shared_dir.as_deref())?.path(id, "log")?];
    if let Ok(default) = Records::open(None) {
        paths.extend([default.path(id, "log")?, default.path(records::RELAY, "log")?]);
    }
    paths.dedup();
    Ok(paths.iter().flat_map(|path| records::tail(path, usize::MAX)).collect())
}
