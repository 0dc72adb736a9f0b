//! The Linux executables that this desktop can put on a cluster.

use std::path::PathBuf;

use anyhow::{Context, Result};

const PROCESSORS: [&str; 2] = ["x86_64", "aarch64"];

pub struct Build {
    /// As `uname -m` names it.
    pub processor: &'static str,
    pub bytes: Vec<u8>,
}

fn file_name(processor: &str) -> String {
    format!("dbg-{}-linux-{processor}", env!("CARGO_PKG_VERSION"))
}

fn users_folder() -> PathBuf {
    dirs::data_local_dir().unwrap_or_default().join("dbg").join("builds")
}

/// A portable build comes before this executable, which may need a newer C library than the cluster has.
pub fn all() -> Result<Vec<Build>> {
    let own = std::env::current_exe()?;
    let beside = own.ancestors().nth(2).map(|prefix| prefix.join("libexec").join("dbg"));
    let folders = [std::env::var_os("DBG_BUILDS").map(PathBuf::from), beside, Some(users_folder())];
    let portable = |processor| {
        let bytes =
            folders.iter().flatten().find_map(|folder| std::fs::read(folder.join(file_name(processor))).ok())?;
        Some(Build { processor, bytes })
    };
    let (mut all, processor) = (Vec::from_iter(PROCESSORS.into_iter().filter_map(portable)), std::env::consts::ARCH);
    if cfg!(target_os = "linux") && all.iter().all(|build| build.processor != processor) {
        all.push(Build { processor, bytes: std::fs::read(own).context("cannot read dbg's own executable")? });
    }
    Ok(all)
}

/// For a cluster on which none of them runs.
pub fn remedy(processor: &str) -> String {
    let there = "build dbg on the cluster with `cargo install`, and link it to ~/.local/bin/dbg";
    match PROCESSORS.contains(&processor) {
        true => format!(
            "Put the portable build {} into {}; it comes with dbg's archives, and `packaging/build` makes it. Or {there}",
            file_name(processor),
            users_folder().display()
        ),
        false => format!("There is no portable build for it, so {there}"),
    }
}
