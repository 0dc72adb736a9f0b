//! Whose work a reset of this node's GPUs could hit.

use std::collections::HashMap;
use std::ffi::OsStr;

use procfs::process::{FDTarget, Process};

use crate::allocation::ask;
use crate::environment::{self, host_name};

/// Lower user ids are the system's.
const FIRST_USER: u32 = 1000;
const NOBODY: u32 = 65534;

/// Some work that is not this job's, in words. `own` are processes of this job; their descendants are too.
pub async fn other_work(own: &[i32]) -> Option<String> {
    other_process(own).or(other_slurm_job().await)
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
    let differs = |name: &&str| {
        variables.get(OsStr::new(name)).cloned().filter(|id| std::env::var_os(name).is_some_and(|own| own != *id))
    };
    ["SLURM_JOB_ID", "PBS_JOBID"].iter().find_map(differs).map(|id| format!("belongs to job {}", id.display()))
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

/// Sites may hide other users' processes.
async fn other_slurm_job() -> Option<String> {
    let own = environment::allocation().filter(|job| job.scheduler == "Slurm")?.id;
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| host_name());
    let jobs = ask("squeue", &["--noheader", "--states=running", "--nodelist", &node, "--format=%A"]).await?;
    jobs.lines().find(|&job| job != own).map(|job| format!("Slurm job {job} runs there too"))
}
