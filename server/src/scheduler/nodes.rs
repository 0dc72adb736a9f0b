//! How to start one process on each node of a job that is running already.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::job::Attach;

use super::queries::{pbs_hosts, pbs_listing, slurm_fields};
use super::{Membership, PBS, SLURM, allocation, number, pbs_nodes};
use crate::environment::{ask, host_name};

pub enum Nodes {
    Here,
    Slurm {
        job: String,
        count: usize,
        /// Only these, if any are named.
        hosts: Vec<String>,
    },
    /// `inside` if this process is in that job, and so may ask PBS to start processes.
    Pbs {
        hosts: BTreeSet<String>,
        inside: bool,
    },
}

impl Nodes {
    pub async fn of(target: &Attach) -> Result<Self> {
        let Attach::Job(id) = target else { return Ok(Self::Here) };
        ensure!(id.starts_with(|first: char| first.is_ascii_digit()), "{id} is not a job's id");
        let own = Membership::own().is_some_and(|own| own.scheduler == PBS && own.is_named(id, None));
        if let Some(hosts) = pbs_nodes().filter(|_| own) {
            return Ok(Self::Pbs { hosts, inside: true });
        }
        if let Some(row) = slurm_fields(number(id), "%T %D %A").await {
            let [state, count, job] = row.split_whitespace().collect::<Vec<_>>()[..] else {
                bail!("{id} stands for several jobs; name one")
            };
            ensure!(state == "RUNNING", "job {id} is {}, not running", state.to_lowercase());
            return Ok(Self::Slurm { job: job.into(), count: count.parse()?, hosts: Vec::new() });
        }
        let listing = pbs_listing(id).await.with_context(|| {
            format!(
                "neither squeue nor qstat on {} knows a job {id}; check the id, or use --pid or --name",
                host_name()
            )
        })?;
        let hosts = pbs_hosts(&listing).with_context(|| format!("job {id} is not running"))?;
        Ok(Self::Pbs { hosts, inside: false })
    }

    /// The nodes of the job that this process is in.
    pub fn own() -> Self {
        match (allocation(), pbs_nodes()) {
            (Some(job), _) if job.scheduler == SLURM => {
                Self::Slurm { job: job.id, count: job.nodes.unwrap_or(1) as usize, hosts: Vec::new() }
            }
            (job, Some(hosts)) => Self::Pbs { hosts, inside: job.is_some() },
            _ => Self::Here,
        }
    }

    /// Some nodes that a launcher has used. Outside a job, ssh is the only way there.
    pub fn some(hosts: Vec<String>) -> Self {
        match Self::own() {
            Self::Slurm { job, .. } => Self::Slurm { job, count: hosts.len(), hosts },
            own => {
                Self::Pbs { hosts: hosts.into_iter().collect(), inside: matches!(own, Self::Pbs { inside: true, .. }) }
            }
        }
    }

    pub async fn hosts(&self) -> Vec<String> {
        match self {
            Self::Here => Vec::new(),
            Self::Pbs { hosts, .. } => hosts.iter().cloned().collect(),
            Self::Slurm { job, .. } => {
                let list = slurm_fields(job, "%N").await.unwrap_or_default();
                ask("scontrol", &["show", "hostnames", &list])
                    .await
                    .unwrap_or_default()
                    .lines()
                    .map(String::from)
                    .collect()
            }
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Here => 1,
            Self::Slurm { count, .. } => *count,
            Self::Pbs { hosts, .. } => hosts.len(),
        }
    }

    pub fn commands(&self, words: &[OsString]) -> Vec<Command> {
        let command = |before: &[&str], words: &[OsString]| {
            let mut words = before.iter().map(OsStr::new).chain(words.iter().map(OsString::as_os_str));
            let mut command = Command::new(words.next().expect("a command has a name"));
            command.args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
            command
        };
        match self {
            Self::Here => vec![command(&[], words)],
            Self::Slurm { job, count, hosts } => {
                let mut srun = format!(
                    "srun --jobid={job} --overlap -N{count} -n{count} --ntasks-per-node=1 --mpi=none --gres=none --job-name=dbg"
                );
                srun.extend((!hosts.is_empty()).then(|| format!(" --nodelist={}", hosts.join(","))));
                let mut srun = command(&srun.split(' ').collect::<Vec<_>>(), words);
                // The job's own binding would not fit this step.
                for name in ["SLURM_CPU_BIND", "SLURM_CPU_BIND_LIST", "SLURM_CPU_BIND_TYPE"] {
                    srun.env_remove(name);
                }
                vec![srun]
            }
            Self::Pbs { hosts, inside } => {
                let through_shell = [shell_words::join(words.iter().map(|word| word.to_string_lossy())).into()];
                let on = |host: &String| match *inside && which::which("pbs_tmrsh").is_ok() {
                    _ if *host == host_name() => command(&[], words),
                    true => command(&["pbs_tmrsh", host], words),
                    false => {
                        command(&["ssh", "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "--", host], &through_shell)
                    }
                };
                hosts.iter().map(on).collect()
            }
        }
    }
}
