//! Finds the ranks of a running job among this node's processes.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use dbg_protocol::Rank;
use dbg_protocol::job::Attach;
use procfs::process::{MMapPath, Process};

use crate::environment::host_name;
use crate::program::refusal::why_untraceable;
use crate::scheduler::Membership;
use crate::{launcher, program};

struct Candidate {
    pid: i32,
    parent: i32,
    executable: PathBuf,
    /// Its first two words: the second is the name of a script.
    words: Vec<String>,
    variables: HashMap<OsString, OsString>,
}

/// Process ids by rank. A node may have no rank of a job.
pub fn ranks(target: &Attach) -> Result<BTreeMap<Rank, i32>> {
    let own = std::env::current_exe()?;
    let all: Vec<_> = procfs::process::all_processes()?.flatten().filter_map(Candidate::read).collect();
    let parents: HashMap<_, _> = all.iter().map(|process| (process.pid, process.parent)).collect();
    let descends = |pid: i32, ancestor: i32| crate::sys::process::lineage(&parents, pid).any(|pid| pid == ancestor);
    let programs = || all.iter().filter(|process| !process.is_plumbing() && process.executable != own);
    let ranked = || programs().filter(|process| process.rank().is_some());

    let mut chosen: Vec<&Candidate> = match target {
        Attach::Pid(pid) => {
            let pid = *pid as i32;
            ensure!(Process::new(pid).is_ok(), "there is no process {pid} on {}", host_name());
            let Some(process) = all.iter().find(|process| process.pid == pid) else {
                bail!("cannot attach to process {pid}. {}", why_untraceable(pid));
            };
            // The id of a launcher or a script stands for the ranks below it.
            let below: Vec<_> = ranked().filter(|rank| process.is_plumbing() && descends(rank.pid, pid)).collect();
            if below.is_empty() { vec![process] } else { below }
        }
        Attach::Name(name) => {
            let named: Vec<_> = programs().filter(|process| process.is_named(name)).collect();
            ensure!(
                !named.is_empty(),
                "none of your processes on {} is named {name}; for a job on other nodes, use --job",
                host_name()
            );
            named
        }
        Attach::Cores { .. } => Vec::new(),
        Attach::Job(id) => {
            let members: Vec<_> = ranked().filter(|process| process.is_in_job(id)).collect();
            // A launcher that reaches PBS's nodes by ssh does not pass the job's id on.
            if members.is_empty() && !Membership::own().is_some_and(|own| own.is_slurm()) {
                ranked().filter(|process| process.job().is_none()).collect()
            } else {
                members
            }
        }
    };

    // A rank's scripts and helpers carry its number too. Prefer what has MPI, and then the eldest.
    let mut counts = HashMap::<_, usize>::new();
    chosen.iter().for_each(|process| *counts.entry(process.rank()).or_default() += 1);
    let rivals = chosen.iter().filter(|process| counts[&process.rank()] > 1);
    let with_mpi: HashMap<_, _> =
        rivals.filter(|process| process.has_mpi()).map(|process| (process.pid, process.rank())).collect();
    chosen.retain(|process| {
        with_mpi.contains_key(&process.pid) || !with_mpi.values().any(|rank| *rank == process.rank())
    });
    let peers: Vec<_> = chosen.iter().copied().filter(|process| counts[&process.rank()] > 1).collect();
    chosen.retain(|process| {
        !peers
            .iter()
            .any(|peer| peer.pid != process.pid && peer.rank() == process.rank() && descends(process.pid, peer.pid))
    });

    let mut found = BTreeMap::new();
    let unnumbered = chosen.iter().all(|process| process.rank().is_none());
    for (index, process) in chosen.iter().enumerate() {
        let rank = if unnumbered { index as Rank } else { process.rank().unwrap_or(0) };
        if let Some(other) = found.insert(rank, process.pid) {
            bail!(
                "processes {other} and {} on {} are both rank {rank}, of different runs; choose one run by its launcher's --pid, or by --job ID.STEP",
                process.pid,
                host_name()
            );
        }
    }
    Ok(found)
}

impl Candidate {
    /// `None` for a process of another user: its environment cannot be read.
    fn read(process: Process) -> Option<Self> {
        let mut words = process.cmdline().ok()?;
        words.truncate(2);
        Some(Self {
            pid: process.pid,
            parent: process.stat().ok()?.ppid,
            executable: process.exe().ok()?,
            words,
            variables: process.environ().ok()?,
        })
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(OsStr::new(name))?.to_str()
    }

    fn rank(&self) -> Option<Rank> {
        // A batch script has SLURM_PROCID too, but belongs to no step.
        let counts = |name: &str| name != "SLURM_PROCID" || self.variable("SLURM_STEP_NUM_TASKS").is_some();
        Some(launcher::rank_of("", &[], |name| self.variable(name).filter(|_| counts(name)).map(OsString::from))?.0)
    }

    fn is_plumbing(&self) -> bool {
        let is_launcher = |word: &OsStr| launcher::by_command(word).is_some();
        program::is_wrapper(&self.executable)
            || is_launcher(self.executable.as_ref())
            || self.words.iter().any(|word| is_launcher(word.as_ref()))
    }

    fn is_named(&self, name: &str) -> bool {
        if name.contains('/') {
            return program::same_file(name.as_ref(), &self.executable);
        }
        let interpreted = program::file_name(&self.executable).starts_with("python");
        program::file_name(&self.executable) == name
            || self.words.iter().take(1 + usize::from(interpreted)).any(|word| program::file_name(word) == name)
    }

    fn job(&self) -> Option<Membership> {
        Membership::of(|name| self.variable(name))
    }

    fn is_in_job(&self, id: &str) -> bool {
        self.job().is_some_and(|job| job.is_named(id, self.variable("SLURM_STEP_ID")))
    }

    fn has_mpi(&self) -> bool {
        let maps = Process::new(self.pid).and_then(|process| process.maps());
        maps.is_ok_and(|maps| {
            maps.iter().any(
                |map| matches!(&map.pathname, MMapPath::Path(path) if program::file_name(path).starts_with("libmpi")),
            )
        })
    }
}
