//! Batch jobs that run already: which one a process is in, and what its scheduler says of it.

pub(crate) mod nodes;
pub(crate) mod queries;

use std::collections::BTreeSet;

use dbg_protocol::job::Allocation;

const SLURM: &str = "Slurm";
const PBS: &str = "PBS";
/// With the variable that has a job's id. Slurm can set PBS's for old scripts, but not the other way round.
const SCHEDULERS: [(&str, &str); 3] = [(SLURM, "SLURM_JOB_ID"), (PBS, "PBS_JOBID"), ("Donau", "CCS_JOB_ID")];

/// The job of a process, by its variables.
#[derive(PartialEq)]
pub(crate) struct Membership {
    scheduler: &'static str,
    pub id: String,
}

impl Membership {
    pub fn of<T: Into<String>>(variable: impl Fn(&'static str) -> Option<T>) -> Option<Self> {
        SCHEDULERS.into_iter().find_map(|(scheduler, name)| Some(Self { scheduler, id: variable(name)?.into() }))
    }

    pub fn own() -> Option<Self> {
        Self::of(|name| std::env::var(name).ok())
    }

    pub fn is_slurm(&self) -> bool {
        self.scheduler == SLURM
    }

    /// Whether a user means it by this id. With Slurm, the id may name a step too.
    pub fn is_named(&self, id: &str, slurm_step: Option<&str>) -> bool {
        match id.split_once('.') {
            Some((job, step)) if self.is_slurm() => job == self.id && Some(step) == slurm_step,
            _ => number(id) == number(&self.id),
        }
    }
}

/// The job that this process is in.
pub fn allocation() -> Option<Allocation> {
    let Membership { scheduler, id } = Membership::own()?;
    let (id, nodes) = match scheduler {
        SLURM => (id, std::env::var("SLURM_JOB_NUM_NODES").ok().and_then(|nodes| nodes.parse().ok())),
        PBS => (number(&id).into(), pbs_nodes().map(|nodes| nodes.len() as u32)),
        _ => (id, None),
    };
    Some(Allocation { scheduler: scheduler.into(), id, nodes })
}

/// A job's id without PBS's server or Slurm's step.
fn number(id: &str) -> &str {
    id.split('.').next().unwrap_or(id)
}

/// The nodes of the PBS job that this process is in. The file has a line for each MPI slot.
fn pbs_nodes() -> Option<BTreeSet<String>> {
    let text = std::fs::read_to_string(std::env::var_os("PBS_NODEFILE")?).ok()?;
    Some(text.trim_start_matches('\u{feff}').split_whitespace().map(String::from).collect())
}
