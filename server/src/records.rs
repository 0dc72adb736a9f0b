//! What runs leave on the cluster: their logs, and the output of those that the desktop has launched.

use std::fs::{DirBuilder, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::net::card::{self, Folder};

const KEPT_LOGS: usize = 50;
/// No more of a log is written, or of any record read.
const MAX_BYTES: u64 = 4 << 20;
/// The id of the relay's own log.
pub const RELAY: &str = "relay";

pub struct Records(PathBuf);

impl Records {
    /// In the folder that all nodes share.
    pub fn open(shared: Option<&str>) -> Result<Self> {
        let folder = Folder::locate(shared)?.base().join(format!(".dbg-runs-{}", rustix::process::geteuid().as_raw()));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder).and_then(|()| folder.metadata());
        let metadata = made.with_context(|| format!("cannot make {}; {}", folder.display(), card::REMEDY))?;
        card::check_private(&folder, &metadata, 0o022)?;
        Ok(Self(folder))
    }

    pub fn into_folder(self) -> PathBuf {
        self.0
    }

    pub fn path(&self, id: &str, kind: &str) -> Result<PathBuf> {
        ensure!(id.chars().all(|letter| letter.is_ascii_alphanumeric()), "{id} is not a run's id");
        Ok(self.0.join(format!("{id}.{kind}")))
    }

    pub fn create(&self, id: &str, kind: &str, mode: u32) -> Result<(PathBuf, File)> {
        let path = self.path(id, kind)?;
        let file = File::options().write(true).create(true).truncate(true).mode(mode).open(&path);
        Ok((path.clone(), file.with_context(|| format!("cannot write {}", path.display()))?))
    }

    /// Sends this process's log there, and removes the oldest logs. A run is worth more than its log, so this cannot fail.
    pub fn start_log(id: &str) {
        let Ok(records) = Self::open(None) else { return };
        let entries = std::fs::read_dir(&records.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut logs: Vec<_> = entries.filter(|path| path.extension().is_some_and(|kind| kind == "log")).collect();
        logs.sort_by_cached_key(|path| std::cmp::Reverse(crate::program::modified(path)));
        logs.iter().skip(KEPT_LOGS).for_each(|old| drop(std::fs::remove_file(old)));
        if let Ok((_, mut file)) = records.create(id, "log", 0o600) {
            let mut written = 0;
            dbg_protocol::log::send_to(move |line| {
                written += line.len() as u64;
                let _ = (written < MAX_BYTES).then(|| file.write_all(line.as_bytes()));
            });
        }
    }
}

/// The last lines of a file; none if it cannot be read.
pub fn tail(path: &Path, count: usize) -> Vec<String> {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_BYTES)))?;
        file.take(MAX_BYTES).read_to_end(&mut bytes)
    });
    let lines: Vec<_> = String::from_utf8_lossy(&bytes).lines().map(String::from).collect();
    lines[lines.len().saturating_sub(count)..].to_vec()
}
