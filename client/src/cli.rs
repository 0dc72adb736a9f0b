//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser};
use dbg_protocol::job::{self, Digest, Engine, Options, Threads, WrittenRanks};

use crate::simulator::Address;

#[derive(Parser)]
#[command(
    name = "dbg",
    version,
    about = "A debugger for parallel jobs, here or on a cluster",
    after_help = "Examples:\n  dbg demo\n  dbg mpirun -n 4 ./a.out\n  dbg --connect srun -n 512 ./a.out    in a job; then `dbg listen PROFILE` on the desktop",
    override_usage = "dbg [--connect] [OPTIONS] COMMAND...\n       dbg SUBCOMMAND [OPTIONS]",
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
    /// Debug a job that is running already
    Attach(Attach),
    /// Keep the settings of each cluster
    #[command(subcommand)]
    Profile(ProfileCommand),
    /// Close the login that is held in the background
    Logout { profile: String },
    /// Set or show Intel's GPU debug switch, on every node of this job
    EuDebug {
        #[arg(value_parser = ["on", "off", "status"])]
        order: String,
    },
    /// Take a first tour, on this machine
    Demo,
}

#[derive(Args)]
pub struct Launch {
    /// Offer the job to your desktop
    #[arg(long, conflicts_with_all = ["ex", "batch", "json", "settle", "stdin"])]
    pub connect: bool,
    /// Which word of COMMAND to debug, or which program a script runs
    #[arg(long, value_name = "PATH")]
    pub program: Option<String>,
    /// A shell line to run first, such as `module load mpich`; repeatable
    #[arg(long, value_name = "LINE")]
    pub setup: Vec<String>,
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
    #[command(flatten)]
    pub options: OptionArgs,
    #[command(flatten)]
    pub script: Script,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub struct Attach {
    /// Attach from this cluster's login node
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
    /// A TPC simulator that waits for a debugger [default port: 4710]
    #[arg(long, value_name = "HOST[:PORT]", group = "target", conflicts_with_all = ["ex", "batch", "json"])]
    pub simulator: Option<Address>,
    #[command(flatten)]
    pub options: OptionArgs,
    #[command(flatten)]
    pub script: Script,
}

#[derive(clap::Subcommand)]
pub enum ProfileCommand {
    /// Add a cluster
    Add {
        name: Option<String>,
        /// Start from a site's settings
        #[arg(long, value_parser = crate::profile::PRESETS.map(|(name, _)| name))]
        preset: Option<String>,
        #[command(flatten)]
        settings: ProfileArgs,
    },
    /// List the profiles
    List,
    /// Print a profile
    Show { name: String },
    /// Change the given settings or, with none, open the file in your editor
    Edit {
        name: Option<String>,
        #[command(flatten)]
        settings: ProfileArgs,
    },
    /// Remove a profile, with its login and remembered password
    Remove { name: String },
    /// Log in, install dbg on the cluster, and check each hop
    Test { name: String },
}

#[derive(Args, Default, PartialEq)]
pub struct ProfileArgs {
    /// The login node, or an alias from your ssh configuration
    #[arg(long, value_name = "[USER@]HOST")]
    pub host: Option<String>,
    /// Your name on the cluster
    #[arg(long)]
    pub user: Option<String>,
    /// The SSH port
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    pub port: Option<u16>,
    /// A shell line that prepares the debugger, such as `module load gdb`; repeatable
    #[arg(long, value_name = "LINE")]
    pub setup: Vec<String>,
    /// A folder that login and compute nodes share, if not your home
    #[arg(long, value_name = "DIR")]
    pub shared_dir: Option<String>,
    #[command(flatten)]
    pub options: OptionArgs,
}

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Debugger")]
pub struct OptionArgs {
    /// What controls the ranks
    #[arg(long, value_parser = PossibleValuesParser::new(Engine::ALL.map(Engine::name)).try_map(engine))]
    pub engine: Option<Engine>,
    /// The gdb, cuda-gdb or gdb-oneapi to use
    #[arg(long, value_name = "PATH")]
    pub debugger: Option<String>,
    /// An argument for it; repeatable
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    pub debugger_arg: Vec<String>,
    /// A command to put in front of each rank [default: $FORGE_DEBUGGER_WRAPPER]
    #[arg(long, value_name = "PATH")]
    pub wrapper: Option<String>,
    /// OpenMP threads a rank, from 1 to 1024
    #[arg(long, value_name = "N", value_parser = threads)]
    pub threads: Option<Threads>,
    /// Keep address randomisation on
    #[arg(long)]
    pub aslr: bool,
    /// Which of its NVIDIA GPUs each rank gets, counted from 0
    #[arg(long, value_name = "N|all", value_parser = gpu, help_heading = "GPUs")]
    pub gpu: Option<Gpu>,
    /// Give the GPU's debugger only to these ranks, as in 0-3,7
    #[arg(long, value_name = "SET", value_parser = |set: &str| WrittenRanks::try_from(set.to_owned()), help_heading = "GPUs")]
    pub gpu_ranks: Option<WrittenRanks>,
    /// The cuda-gdbserver to use
    #[arg(long, value_name = "PATH", help_heading = "GPUs")]
    pub gdbserver: Option<String>,
    /// The checksum that it must have
    #[arg(long, value_name = "HEX", value_parser = |hex: &str| Digest::try_from(hex.to_owned()), help_heading = "GPUs")]
    pub gdbserver_sha256: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Gpu {
    All,
    One(u32),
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
                let skip = long == "-n" || long.strip_prefix("--").is_some_and(takes_value);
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

impl Attach {
    pub fn target(&self) -> job::Attach {
        let by_pid = self.pid.map(job::Attach::Pid);
        by_pid
            .or(self.job.clone().map(job::Attach::Job))
            .or(self.name.clone().map(job::Attach::Name))
            .expect("clap demands one")
    }
}

impl From<OptionArgs> for Options {
    fn from(given: OptionArgs) -> Self {
        Self {
            engine: given.engine,
            debugger: given.debugger,
            debugger_args: given.debugger_arg,
            wrapper: given.wrapper,
            threads: given.threads,
            aslr: given.aslr,
            gpu: if let Some(Gpu::One(gpu)) = given.gpu { Some(gpu) } else { None },
            all_gpus: given.gpu == Some(Gpu::All),
            gpu_ranks: given.gpu_ranks,
            gdbserver: given.gdbserver,
            gdbserver_sha256: given.gdbserver_sha256,
        }
    }
}

fn engine(name: String) -> Result<Engine, &'static str> {
    Engine::ALL.into_iter().find(|engine| engine.name() == name).ok_or("there is no such engine")
}

fn gpu(word: &str) -> Result<Gpu, &'static str> {
    if word == "all" { Ok(Gpu::All) } else { word.parse().map(Gpu::One).or(Err("give a GPU's number, or `all`")) }
}

fn threads(word: &str) -> Result<Threads, &'static str> {
    word.parse().unwrap_or(0u32).try_into()
}

fn seconds(word: &str) -> Result<Duration, &'static str> {
    word.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds, such as 0.5")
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
