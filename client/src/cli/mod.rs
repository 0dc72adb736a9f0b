//! The command line.

mod options;
mod profile;
mod run;
mod unattended;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser};
use dbg_protocol::job;
pub use options::{Direction, OptionArgs, SourceArgs, engine, gpu, threads};
pub use profile::{ProfileArgs, ProfileCommand};
pub use run::{Run, Start, ranks};
pub use unattended::{OnDeadlock, Unattended};

use crate::simulator::Address;

#[derive(Parser)]
#[command(
    name = "dbg",
    version,
    about = "A debugger for parallel jobs, here or on a cluster",
    after_help = "Examples:\n  dbg demo\n  dbg mpirun -n 4 ./a.out\n  dbg --connect srun -n 512 ./a.out    in a job; then `dbg listen PROFILE` on the desktop\n  dbg --offline srun ./a.out           in a batch script; reports a crash or a hang",
    override_usage = "dbg [--connect | --offline] [OPTIONS] COMMAND...\n       dbg SUBCOMMAND [OPTIONS]",
    subcommand_help_heading = "Subcommands",
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,
    #[command(flatten)]
    pub launch: Launch,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Wait for `dbg --connect` in a job, or rejoin a job
    Listen(Listen),
    /// Start a job on a cluster from here
    Launch(Box<Start>),
    /// Debug a job that is running already
    Attach(Attach),
    /// Say why a running job is stuck, and leave it running
    Why(Why),
    /// Look into core files, or a report
    Open(Open),
    /// Keep the settings of each cluster
    #[command(subcommand)]
    Profile(ProfileCommand),
    /// Copy the contents of a source folder to or from a cluster
    Sync(Sync),
    /// Gather the last run's log from all its parts into one file
    Logs {
        #[arg(short, long, value_name = "FILE", default_value = "dbg.log")]
        output: PathBuf,
    },
    /// Close the login that is held in the background
    Logout { profile: String },
    /// Set or show Intel's GPU debug switch, on every node of this job
    EuDebug {
        #[arg(value_parser = ["on", "off", "status"])]
        order: String,
    },
    /// Serve an editor, by the Debug Adapter Protocol on standard input and output
    Dap,
    /// Print a shell's completions for dbg
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true, name = "__man")]
    Man { folder: PathBuf },
    /// Take a first tour, on this machine
    Demo,
}

#[derive(Args)]
pub struct Launch {
    /// Offer the job to your desktop
    #[arg(long, conflicts_with_all = ["batch", "json", "settle", "stdin", "web"])]
    pub connect: bool,
    /// Which word of COMMAND to debug, or which program a script runs
    #[arg(long, value_name = "PATH")]
    pub program: Option<String>,
    /// A shell line to run first, such as `module load mpich`; repeatable
    #[arg(long, value_name = "LINE")]
    pub setup: Vec<String>,
    /// A checkout of the sources, if they have moved since the build; repeatable
    #[arg(long, value_name = "DIR", conflicts_with = "connect")]
    pub source: Vec<PathBuf>,
    /// The program's standard input
    #[arg(long, value_name = "FILE")]
    pub stdin: Option<PathBuf>,
    /// Run COMMAND by mpiexec
    #[arg(long, value_parser = ["generic"], value_name = "generic", hide_possible_values = true, help_heading = "As in DDT")]
    pub mpi: Option<String>,
    /// The number of ranks
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "As in DDT")]
    pub np: Option<u32>,
    /// Options for mpiexec
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true, help_heading = "As in DDT")]
    pub mpiargs: Option<String>,
    #[command(flatten)]
    pub unattended: Unattended,
    #[command(flatten)]
    pub options: OptionArgs,
    #[command(flatten)]
    pub script: Script,
    /// The program, with its launcher and arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Listen {
    pub profile: String,
    /// Accept an offer without asking
    #[arg(long)]
    pub accept: bool,
    /// Take only this job: the scheduler's id, or the one that dbg lists
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Run the job with this many ranks
    #[arg(long, short = 'n', alias = "np", value_name = "N", value_parser = ranks)]
    pub ranks: Option<u32>,
    #[command(flatten)]
    pub sources: SourceArgs,
    #[command(flatten)]
    pub options: OptionArgs,
    #[command(flatten)]
    pub script: Script,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub struct Running {
    /// Reach it from this cluster's login node
    #[arg(long)]
    pub profile: Option<String>,
    /// A process, or a launcher's ranks on this node
    #[arg(long, value_name = "N", group = "target")]
    pid: Option<u32>,
    /// A Slurm or PBS job, on all its nodes
    #[arg(long, value_name = "ID", group = "target")]
    job: Option<String>,
    /// Your processes of this program on this node
    #[arg(long, value_name = "PROGRAM", group = "target")]
    name: Option<String>,
}

#[derive(Args)]
pub struct Why {
    #[command(flatten)]
    pub running: Running,
    /// How many looks to take at every rank
    #[arg(long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub samples: u32,
    /// Print one JSON line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Attach {
    #[command(flatten)]
    pub running: Running,
    /// A TPC simulator that waits for a debugger [default port: 4710]
    #[arg(long, value_name = "HOST[:PORT]", group = "target", conflicts_with_all = ["ex", "batch", "json"])]
    pub simulator: Option<Address>,
    #[command(flatten)]
    pub given: Debugging,
}

#[derive(Args)]
pub struct Open {
    /// The core files of one run, or a report of --offline
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<String>,
    /// The core files are on this cluster; quote a pattern such as 'run/core.*'
    #[arg(long)]
    pub profile: Option<String>,
    /// The program that has made them, if it has been moved
    #[arg(long, value_name = "PATH")]
    pub program: Option<String>,
    #[command(flatten)]
    pub given: Debugging,
}

#[derive(Args, Default)]
pub struct Debugging {
    /// A checkout of the sources on this machine; repeatable
    #[arg(long, value_name = "DIR")]
    pub source: Vec<PathBuf>,
    #[command(flatten)]
    pub options: OptionArgs,
    #[command(flatten)]
    pub script: Script,
}

#[derive(Args)]
pub struct Sync {
    pub profile: String,
    pub direction: Direction,
    /// The folder on this machine
    pub local: PathBuf,
    /// The folder on the cluster, relative to your home there
    pub remote: String,
    /// List what would be copied or deleted, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Delete what the source does not have, unless it is ignored
    #[arg(long)]
    pub delete: bool,
    /// Also overwrite files that are newer than the source's
    #[arg(long)]
    pub overwrite_newer: bool,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Scripts")]
pub struct Script {
    /// Run this console command; repeatable; also -ex
    #[arg(long, value_name = "COMMAND")]
    pub ex: Vec<String>,
    /// Read no further commands from standard input
    #[arg(long)]
    pub batch: bool,
    /// Print one JSON line for each command and event
    #[arg(long)]
    pub json: bool,
    /// How long to wait for further ranks once one has stopped [default: 2 at a terminal, else 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub settle: Option<Duration>,
    /// Also open a page with a live picture of the job
    #[arg(long, help_heading = "Options")]
    pub web: bool,
    /// Of `dbg why`, which asks only that.
    #[arg(skip)]
    pub samples: Option<u32>,
}

impl Cli {
    /// Prints help or an error and exits, as clap does.
    pub fn read(mut words: Vec<OsString>) -> Self {
        // Two things that clap cannot do: gdb's `-ex`, and options in front of a subcommand.
        let grammar = Self::command();
        let takes_value = |name: &str| {
            grammar.get_arguments().any(|option| option.get_long() == Some(name) && option.get_action().takes_values())
        };
        let (mut index, mut in_subcommand) = (1, false);
        while let Some(word) = words.get(index).and_then(|word| word.to_str()).filter(|&word| word != "--") {
            let long = if matches!(word, "-ex" | "-batch") { format!("-{word}") } else { word.to_owned() };
            if long.starts_with('-') {
                let skip = ["-n", "-o"].contains(&long.as_str()) || long.strip_prefix("--").is_some_and(takes_value);
                words[index] = long.into();
                index += usize::from(skip);
            } else if !in_subcommand && grammar.find_subcommand(word).is_some() {
                words[1..=index].rotate_right(1);
                in_subcommand = true;
            } else if !in_subcommand {
                break;
            }
            index += 1;
        }
        Self::parse_from(words)
    }
}

impl Running {
    pub fn target(&self) -> job::Attach {
        let by_pid = self.pid.map(job::Attach::Pid);
        by_pid
            .or(self.job.clone().map(job::Attach::Job))
            .or(self.name.clone().map(job::Attach::Name))
            .expect("clap demands one")
    }
}

fn seconds(word: &str) -> Result<Duration, &'static str> {
    word.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds, such as 0.5")
}

/// As `--gpu` takes it.
pub fn gpu_word(options: &dbg_protocol::job::Options) -> Option<String> {
    options.gpu.map(|gpu| gpu.to_string()).or(options.all_gpus.then(|| "all".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Cli {
        Cli::read(line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn the_program_s_words_are_never_dbg_s() {
        let launch = read("dbg -ex next --ex demo -batch mpirun -n 2 ./a -ex --json listen").launch;
        assert_eq!(
            (launch.script.ex, launch.script.batch, launch.script.json),
            (vec!["next".into(), "demo".into()], true, false)
        );
        assert_eq!(launch.command, ["mpirun", "-n", "2", "./a", "-ex", "--json", "listen"]);
    }

    #[test]
    fn options_may_precede_a_subcommand() {
        let Some(Subcommand::Listen(listen)) = read("dbg --json listen aurora -ex bt").subcommand else { panic!() };
        assert_eq!(
            (listen.profile.as_str(), listen.script.json, listen.script.ex),
            ("aurora", true, vec!["bt".into()])
        );
    }
}
