//! The options that several forms of the command share.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use dbg_protocol::job::{Digest, Engine, Options, Threads, WrittenRanks};

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Sources")]
pub struct SourceArgs {
    /// A checkout of the sources on this machine; repeatable
    #[arg(long, value_name = "DIR")]
    pub source: Vec<PathBuf>,
    /// Where the first one is on the cluster [default for --sync: the job's working folder]
    #[arg(long, value_name = "DIR", requires = "source")]
    pub remote_source: Option<String>,
    /// Copy the sources before the job starts
    #[arg(long, value_name = "push|pull|off", hide_possible_values = true)]
    pub sync: Option<Direction>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From this machine to the cluster
    Push,
    /// From the cluster to this machine
    Pull,
    #[value(hide = true)]
    Off,
}

impl Direction {
    pub fn name(self) -> &'static str {
        ["push", "pull", "off"][self as usize]
    }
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
    /// Examine ranks that have waited for this long [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = |word: &str| word.parse::<NonZeroU32>().or(Err("give a whole number of seconds, from 1")))]
    pub deadlock_timeout: Option<NonZeroU32>,
    /// Do not preload the library that observes MPI and OpenMP calls
    #[arg(long)]
    pub no_interposer: bool,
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

impl From<OptionArgs> for Options {
    fn from(given: OptionArgs) -> Self {
        Self {
            engine: given.engine,
            debugger: given.debugger,
            debugger_args: given.debugger_arg,
            wrapper: given.wrapper,
            threads: given.threads,
            aslr: given.aslr,
            deadlock_timeout: given.deadlock_timeout,
            no_interposer: given.no_interposer,
            gpu: if let Some(Gpu::One(gpu)) = given.gpu { Some(gpu) } else { None },
            all_gpus: given.gpu == Some(Gpu::All),
            gpu_ranks: given.gpu_ranks,
            gdbserver: given.gdbserver,
            gdbserver_sha256: given.gdbserver_sha256,
        }
    }
}

pub fn engine(name: String) -> Result<Engine, &'static str> {
    Engine::ALL.into_iter().find(|engine| engine.name() == name).ok_or("there is no such engine")
}

pub fn gpu(word: &str) -> Result<Gpu, &'static str> {
    if word == "all" { Ok(Gpu::All) } else { word.parse().map(Gpu::One).or(Err("give a GPU's number, or `all`")) }
}

pub fn threads(word: &str) -> Result<Threads, &'static str> {
    word.parse().unwrap_or(0u32).try_into()
}
