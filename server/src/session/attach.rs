//! How to start one agent on each node of a job that is running already.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::job::Attach;

use crate::environment::{self, host_name, pbs_number};

pub enum Nodes {
    Here,
    Slurm {
        job: String,
        count: usize,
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
        let own = std::env::var("PBS_JOBID").is_ok_and(|own| pbs_number(&own) == pbs_number(id))
            && std::env::var_os("SLURM_JOB_ID").is_none();
        if let Some(hosts) = environment::pbs_nodes().filter(|_| own) {
            return Ok(Self::Pbs { hosts, inside: true });
        }
        let job = id.split('.').next().unwrap_or(id);
        if let Some(row) = ask("squeue", &["--noheader", "--jobs", job, "--format", "%T %D %A"]).await {
            let [state, count, job] = row.split_whitespace().collect::<Vec<_>>()[..] else {
                bail!("{id} stands for several jobs; name one")
            };
            ensure!(state == "RUNNING", "job {id} is {}, not running", state.to_lowercase());
            return Ok(Self::Slurm { job: job.into(), count: count.parse()? });
        }
        // Several releases of PBS print JSON that is not valid, so this reads the plain listing.
        let listing = ask("qstat", &["-f", id]).await;
        let listing = listing.with_context(|| {
            format!(
                "neither squeue nor qstat on {} knows a job {id}; check the id, or use --pid or --name",
                host_name()
            )
        })?;
        let hosts = pbs_hosts(&listing).with_context(|| format!("job {id} is not running"))?;
        Ok(Self::Pbs { hosts, inside: false })
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Here => 1,
            Self::Slurm { count, .. } => *count,
            Self::Pbs { hosts, .. } => hosts.len(),
        }
    }

    pub fn commands(&self, agent: &[OsString]) -> Vec<Command> {
        let command = |before: &[&str], agent: &[OsString]| {
            let mut words = before.iter().map(OsStr::new).chain(agent.iter().map(OsString::as_os_str));
            let mut command = Command::new(words.next().expect("the agent has a name"));
            command.args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
            command
        };
        match self {
            Self::Here => vec![command(&[], agent)],
            Self::Slurm { job, count } => {
                let words = format!(
                    "srun --jobid={job} --overlap -N{count} -n{count} --ntasks-per-node=1 --mpi=none --gres=none --cpu-bind=none --job-name=dbg"
                );
                vec![command(&words.split(' ').collect::<Vec<_>>(), agent)]
            }
            Self::Pbs { hosts, inside } => {
                let through_shell = [shell_words::join(agent.iter().map(|word| word.to_string_lossy())).into()];
                let on = |host: &String| match *inside && which::which("pbs_tmrsh").is_ok() {
                    true => command(&["pbs_tmrsh", host], agent),
                    false => command(&["ssh", "-o", "BatchMode=yes", "--", host], &through_shell),
                };
                hosts.iter().map(on).collect()
            }
        }
    }
}

async fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    let output = tokio::process::Command::new(program).args(arguments).stdin(Stdio::null()).output().await.ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        .filter(|text| output.status.success() && !text.is_empty())
}

/// From `exec_host = n1/0*4+n2/0*4`. Long values go on in lines that start with a tab.
fn pbs_hosts(listing: &str) -> Option<BTreeSet<String>> {
    let unfolded = listing.replace("\n\t", "");
    let value = unfolded.lines().find_map(|line| line.trim().strip_prefix("exec_host = "))?;
    Some(value.split('+').filter_map(|slot| slot.split('/').next()).map(String::from).collect())
}
