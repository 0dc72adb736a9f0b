//! Makes one job of core files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use dbg_protocol::agent::FromAgent;
use dbg_protocol::{Rank, RankSet};

use super::Agent;
use crate::engine::Origin;
use crate::environment::host_name;
use crate::launcher;
use crate::program::core::Dump;

impl Agent {
    pub fn open_cores(&mut self, files: &[String], program: Option<&str>) {
        if let Err(error) = self.adopt_cores(files, program.map(Path::new)) {
            self.send(FromAgent::Failed(format!("{error:#}")));
        }
    }

    fn adopt_cores(&mut self, files: &[String], program: Option<&Path>) -> Result<()> {
        let (mut dumps, mut refusals) = (Vec::new(), Vec::new());
        for path in expanded(files)? {
            match Dump::open(&path, program) {
                Ok(dump) => dumps.push((path, dump)),
                Err(error) => refusals.push(format!("{} is left out: {error:#}", path.display())),
            }
        }
        ensure!(!dumps.is_empty(), "no core file can be read:\n{}", refusals.join("\n"));
        refusals.into_iter().for_each(|text| self.send(FromAgent::Remark(RankSet::default(), text)));
        let numbered = numbered(dumps)?;
        self.unfinished = numbered.keys().copied().collect();
        self.send(FromAgent::Found(self.unfinished.clone()));
        for (rank, Numbered { dump, remarks, .. }) in numbered {
            remarks.into_iter().for_each(|text| self.send(FromAgent::Remark(RankSet::one(rank), text)));
            let debugger = self.chooser.for_core(matches!(dump, Dump::Cuda { .. }))?;
            self.engine.adopt(rank, std::process::id().cast_signed(), Origin::Dumped(dump), debugger);
        }
        Ok(())
    }
}

/// A desktop's shell cannot expand a pattern for the cluster.
fn expanded(files: &[String]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for file in files {
        let given = if file.starts_with("~/") { crate::environment::from_home(file) } else { file.into() };
        let found = match given.exists() {
            true => vec![given],
            false => glob::glob(&given.to_string_lossy())?.flatten().collect(),
        };
        ensure!(!found.is_empty(), "there is no {file} on {}", host_name());
        paths.extend(found);
    }
    paths.sort();
    paths.dedup();
    Ok(paths)
}

struct Numbered {
    path: PathBuf,
    dump: Dump,
    remarks: Vec<String>,
}

/// A core whose launcher's variables are lost gets the lowest number that is free.
fn numbered(dumps: Vec<(PathBuf, Dump)>) -> Result<BTreeMap<Rank, Numbered>> {
    let (mut all, mut unknown, is_alone) = (BTreeMap::<Rank, Numbered>::new(), Vec::new(), dumps.len() == 1);
    for (path, dump) in dumps {
        let (variables, remarks) = match &dump {
            Dump::Host(core) => (core.variables(), core.flaws.clone()),
            Dump::Cuda { .. } => Default::default(),
        };
        let own = Numbered { path, dump, remarks };
        match launcher::rank_of("", &[], |name| variables.get(std::ffi::OsStr::new(name)).cloned()) {
            Some((rank, _)) if all.contains_key(&rank) => bail!(
                "{} and {} are both of rank {rank}, and so of different runs; name those of one run",
                all[&rank].path.display(),
                own.path.display()
            ),
            Some((rank, _)) if rank < dbg_protocol::ranks::MAX_RANKS => drop(all.insert(rank, own)),
            _ => unknown.push(own),
        }
    }
    let free = Vec::from_iter((0..).filter(|rank| !all.contains_key(rank)).take(unknown.len()));
    for (rank, mut own) in free.into_iter().zip(unknown) {
        own.remarks.extend(
            (!is_alone).then(|| format!("this number stands for {}, whose rank is unknown", own.path.display())),
        );
        all.insert(rank, own);
    }
    Ok(all)
}
