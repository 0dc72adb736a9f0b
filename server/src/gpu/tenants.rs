//! Whose work a reset of this node's GPUs could hit.

use std::collections::HashMap;
use std::ffi::OsStr;

use procfs::process::{FDTarget, Process};

use crate::scheduler::Membership;
use crate::scheduler::queries::other_slurm_job;

/// Lower user ids are the system's.
const FIRST_USER: u32 = 1000;
const NOBODY: u32 = 65534;

/// Some work that is not this job's, in words. `own` are processes of this job; their descendants are too.
pub async fn other_work(own: &[i32]) -> Option<String> {
    // Sites may hide other users' processes.
    other_process(own).or(other_slurm_job().await.map(|job| format!("Slurm job {job} runs there too")))
}

fn other_process(own: &[i32]) -> Option<String> {
    let all: Vec<_> = procfs::process::all_processes()
        .ok()?
        .flatten()
        .filter_map(|process| Some((process.stat().ok()?, process.uid().ok()?)))
        .collect();
    let parents: HashMap<_, _> = all.iter().map(|(stat, _)| (stat.pid, stat.ppid)).collect();
    let is_own = |pid: i32| {
        crate::sys::process::lineage(&parents, pid).any(|pid| own.contains(&pid) || pid as u32 == std::process::id())
    };
    let user = rustix::process::geteuid().as_raw();
    all.iter().filter(|(stat, _)| stat.state != 'Z' && !is_own(stat.pid)).find_map(|(stat, owner)| {
        let process = Process::new(stat.pid).ok()?;
        let reason = match *owner {
            owner if owner == user => {
                other_job(&process).or_else(|| uses_gpu(&process).then(|| "has a GPU open".into()))
            }
            owner => {
                (owner >= FIRST_USER && owner != NOBODY && !is_service(&process)).then(|| "is another user's".into())
            }
        };
        Some(format!("process {} ({}) {}", stat.pid, stat.comm, reason?))
    })
}

fn other_job(process: &Process) -> Option<String> {
    let variables = process.environ().ok()?;
    let its = Membership::of(|name| variables.get(OsStr::new(name))?.to_str())?;
    (its != Membership::own()?).then(|| format!("belongs to job {}", its.id))
}

fn uses_gpu(process: &Process) -> bool {
    let mut open = process.fd().into_iter().flatten().flatten();
    open.any(|open| matches!(open.target, FDTarget::Path(path) if path.starts_with("/dev/dri")))
}

/// Schedulers put their jobs below their own service.
fn is_service(process: &Process) -> bool {
    let groups = std::fs::read_to_string(format!("/proc/{}/cgroup", process.pid)).unwrap_or_default();
    groups.contains("/system.slice/") && !["slurm", "pbs", "job", "ssh"].iter().any(|word| groups.contains(word))
}
