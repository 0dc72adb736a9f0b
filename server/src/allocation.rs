//! How to start one process on each node of a job that is running already.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::job::Attach;

use crate::environment::{self, Variables, host_name, pbs_number};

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
            return Ok(Self::Slurm { job: job.into(), count: count.parse()?, hosts: Vec::new() });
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

    /// The nodes of the job that this process is in.
    pub fn own() -> Self {
        match (environment::allocation(), environment::pbs_nodes()) {
            (Some(job), _) if job.scheduler == "Slurm" => {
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
                let list = ask("squeue", &["--noheader", "--jobs", job, "--format", "%N"]).await.unwrap_or_default();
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

/// What a command prints, if it succeeds.
pub async fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    ask_with(&Variables::new(), program, arguments).await
}

pub async fn ask_with(variables: &Variables, program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = tokio::process::Command::new(program);
    let output = command.args(arguments).envs(variables).stdin(Stdio::null()).kill_on_drop(true).output().await.ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        .filter(|text| output.status.success() && !text.is_empty())
}

/// From the listing of `qstat -f`, where long values go on in lines that start with a tab.
pub fn pbs_field(listing: &str, name: &str) -> Option<String> {
    listing
        .replace("\n\t", "")
        .lines()
        .find_map(|line| Some(line.trim().strip_prefix(name)?.strip_prefix(" = ")?.into()))
}

/// From `exec_host = n1/0*4+n2/0*4`.
fn pbs_hosts(listing: &str) -> Option<BTreeSet<String>> {
    Some(
        pbs_field(listing, "exec_host")?
            .split('+')
            .filter_map(|slot| slot.split('/').next())
            .map(String::from)
            .collect(),
    )
}
