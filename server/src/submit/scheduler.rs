//! How each scheduler takes a job, tells of it, and cancels it.

use dbg_protocol::launch::LaunchType;

use crate::environment::Variables;
use crate::environment::ask_with;
use crate::scheduler::queries::pbs_field;

#[derive(Clone, Copy)]
pub enum Scheduler {
    Slurm,
    Pbs,
    Donau,
}

impl Scheduler {
    pub fn of(kind: LaunchType) -> Option<Self> {
        match kind {
            LaunchType::Slurm => Some(Self::Slurm),
            LaunchType::Pbs => Some(Self::Pbs),
            LaunchType::Donau => Some(Self::Donau),
            LaunchType::Plain | LaunchType::Mpirun => None,
        }
    }

    pub fn name(self) -> &'static str {
        ["Slurm", "PBS", "Donau"][self as usize]
    }

    /// The lines at the top of the job's script. Options on the command line come before them.
    pub fn directives(self, ranks: Option<u32>, threads: u32, output: &str) -> Vec<String> {
        let (count, cpus) = (ranks.unwrap_or(1), u64::from(ranks.unwrap_or(1)) * u64::from(threads));
        let (prefix, options) = match self {
            // Slurm says here why it has ended a job.
            Self::Slurm => (
                "SBATCH",
                vec![
                    Some("--job-name=dbg --no-requeue --open-mode=append".into()),
                    Some(format!("--output={}", shell_words::quote(&output.replace('%', "%%")))),
                    ranks.map(|ranks| format!("--ntasks={ranks}")),
                    (threads > 1).then(|| format!("--cpus-per-task={threads}")),
                ],
            ),
            Self::Pbs => (
                "PBS",
                vec![
                    Some("-N dbg -r n -j oe -o /dev/null".into()),
                    Some(format!("-l select=1:ncpus={cpus}:mpiprocs={count}:ompthreads={threads}")),
                ],
            ),
            Self::Donau => ("DSUB", vec![Some("-n dbg".into()), Some(format!("-R cpu={cpus}"))]),
        };
        options.into_iter().flatten().map(|options| format!("#{prefix} {options}")).collect()
    }

    /// What goes between the user's options and the script's path.
    pub fn before_script(self) -> Option<&'static str> {
        matches!(self, Self::Donau).then_some("-s")
    }

    /// From `Submitted batch job 12`, `12;cluster`, `12.server`, or a table whose row starts with the id.
    pub fn job_id(printed: &str) -> Option<String> {
        let is_id = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
        let word = printed.lines().rev().find_map(|line| line.split([' ', '\t', ';', '<', '>']).find(is_id))?;
        Some(word.into())
    }

    /// The job's state with the scheduler's reason, or `None` if it has ended or is not known.
    pub async fn state(self, id: &str, variables: &Variables) -> Option<String> {
        let (state, reason) = match self {
            Self::Slurm => {
                let row = ask_with(variables, "squeue", &["--noheader", "--jobs", id, "--format", "%T %r"]).await?;
                let (state, reason) = row.split_once(' ')?;
                (state.to_lowercase(), Some(reason.to_owned()).filter(|reason| reason != "None"))
            }
            Self::Pbs => {
                let listing = ask_with(variables, "qstat", &["-f", id]).await?;
                let state = match pbs_field(&listing, "job_state")?.as_str() {
                    "Q" | "T" | "W" => "queued",
                    "H" => "held",
                    "S" | "U" => "suspended",
                    "E" | "F" | "C" | "X" => return None,
                    _ => "running",
                };
                (state.into(), pbs_field(&listing, "comment"))
            }
            Self::Donau => {
                let table = ask_with(variables, "djob", &[id]).await?;
                let is_state = |word: &&str| ["WAITING", "PENDING", "RUNNING", "STOPPED", "SSTOPPED"].contains(word);
                let row = table.lines().find(|row| row.split_whitespace().next() == Some(id))?;
                (row.split_whitespace().find(is_state)?.to_lowercase(), None)
            }
        };
        Some(reason.map_or(state.clone(), |reason| format!("{state} ({reason})")))
    }

    pub fn canceller(self) -> &'static str {
        ["scancel", "qdel", "dkill"][self as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::Scheduler;

    #[test]
    fn the_id_is_found_past_a_site_s_own_words() {
        for (printed, id) in [
            ("3 hours are left of your quota\nSubmitted batch job 12 on cluster c2\n", "12"),
            ("12;c2\n", "12"),
            ("12.pbs-01.example.org\n", "12.pbs-01.example.org"),
            ("JOBID      MESSAGE\n12         Submit job successfully.\n", "12"),
        ] {
            assert_eq!(Scheduler::job_id(printed).as_deref(), Some(id));
        }
    }
}
