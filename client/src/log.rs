//! This process's log, and `dbg logs`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use dbg_protocol::relay::ToRelay;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::profile::Profiles;
use crate::{remote, terminal};

struct Entry;

impl Write for Entry {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        dbg_protocol::log::write(&String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `DBG_LOG=FILE` also appends the type and size of each message to that file.
pub fn start() {
    let own = |level| Targets::new().with_target("dbg", level);
    let traced = std::env::var_os("DBG_LOG").and_then(|path| File::options().append(true).create(true).open(path).ok());
    let traced = traced.map(|file| tracing_subscriber::fmt::layer().with_writer(file).with_filter(own(Level::TRACE)));
    let log = tracing_subscriber::fmt::layer().with_writer(|| Entry).with_filter(own(Level::INFO));
    tracing_subscriber::registry().with(log).with(traced).init();
}

pub fn state_file(name: &str) -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::data_local_dir)?.join("dbg");
    std::fs::create_dir_all(&folder).ok().map(|()| folder.join(name))
}

/// From now on this is the last run. `remote` has the profile's name and the session's id.
pub fn begin_run(remote: Option<(&str, &str)>) {
    if let Some(mut file) = state_file("last-run.log").and_then(|path| File::create(path).ok()) {
        let _ = writeln!(file, "{}", remote.map(|(profile, id)| format!("{id} {profile}")).unwrap_or_default());
        dbg_protocol::log::send_to(move |line| drop(file.write_all(line.as_bytes())));
    }
    tracing::info!("dbg {} runs on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
}

pub async fn gather(output: &Path) -> Result<()> {
    let own = state_file("last-run.log").and_then(|path| std::fs::read_to_string(path).ok());
    let own = own.context("dbg has not run a job on this machine yet")?;
    let (origin, own) = own.split_once('\n').unwrap_or_default();
    let mut lines: Vec<_> = own.lines().map(String::from).collect();
    if let Some((id, name)) = origin.split_once(' ') {
        let fetch = async {
            let profile = Profiles::load()?.get(name)?;
            remote::ask_lines(name, &profile, ToRelay::Logs { site: profile.site(), id: id.into() }).await
        };
        match fetch.await {
            Ok(remote) => lines.extend(remote),
            Err(error) => terminal::note(&format!("The cluster's part is missing: {error:#}")),
        }
    }
    // Each line starts with its time, by its own host's clock.
    lines.sort();
    let text: String = lines.iter().map(|line| format!("{}\n", terminal::harmless(line))).collect();
    // An earlier log may be replaced, but no other file of that name.
    let is_log = |old: String| old.lines().next().is_none_or(|line| line.contains(" dbg"));
    anyhow::ensure!(
        !output.exists() || std::fs::read_to_string(output).is_ok_and(is_log),
        "{} exists already; name another file with -o",
        output.display()
    );
    std::fs::write(output, text).with_context(|| format!("cannot write {}", output.display()))?;
    println!("Wrote {} lines to {}.", lines.len(), output.display());
    Ok(())
}
