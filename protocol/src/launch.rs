//! Between the desktop and the process on the login node that starts a job for it.

use serde::{Deserialize, Serialize};

use crate::job::Options;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaunchType {
    /// The command as it is, on the login node.
    #[default]
    Plain,
    Mpirun,
    Slurm,
    Pbs,
    Donau,
}

impl LaunchType {
    pub const ALL: [Self; 5] = [Self::Plain, Self::Mpirun, Self::Slurm, Self::Pbs, Self::Donau];

    pub fn name(self) -> &'static str {
        ["plain", "mpirun", "slurm", "pbs", "donau"][self as usize]
    }

    /// What starts the ranks, unless the user names something else.
    pub fn launcher(self) -> Option<&'static str> {
        [None, Some("mpirun"), Some("srun"), Some("mpiexec"), Some("mpirun")][self as usize]
    }

    /// What submits the job, unless the user names something else.
    pub fn submitter(self) -> Option<&'static str> {
        [None, None, Some("sbatch"), Some("qsub"), Some("dsub")][self as usize]
    }
}

/// Whether a command of this name starts ranks by itself.
pub fn is_launcher(name: &str) -> bool {
    name.starts_with("mpi")
        || ["orterun", "prterun", "prte", "oshrun", "srun", "flux", "dsub", "drun", "torchrun", "demorun"]
            .contains(&name)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Submission {
    /// Becomes the id of the job's offer.
    pub id: String,
    pub kind: LaunchType,
    /// Relative to the home folder.
    pub folder: String,
    /// It may have a launcher of its own.
    pub command: Vec<String>,
    pub program: Option<String>,
    /// Commands with their options, or just options for the usual ones.
    pub launcher: Vec<String>,
    pub submitter: Vec<String>,
    pub ranks: Option<u32>,
    pub setup: Vec<String>,
    pub options: Options,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToSubmitter {
    Submit(Box<Submission>),
    Cancel,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromSubmitter {
    Warning(String),
    /// `job` is such as "Slurm job 12". `output` is the file that the job writes to.
    Started {
        job: String,
        output: String,
    },
    /// The scheduler's state, with its reason.
    State(String),
    Cancelled,
    /// Nothing runs, or not any more.
    Failed(String),
}
