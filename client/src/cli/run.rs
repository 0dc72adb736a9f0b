//! The options of `dbg launch`. A saved run is these words.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser};
use dbg_protocol::job::Options;
use dbg_protocol::launch::LaunchType;
use dbg_protocol::ranks::MAX_RANKS;

use super::{OptionArgs, Script, SourceArgs};
use crate::sources::Named;

#[derive(Args)]
pub struct Start {
    pub profile: String,
    /// Repeat a saved run; other options change it for this time
    #[arg(long = "run", value_name = "NAME")]
    pub saved: Option<String>,
    /// Save this run
    #[arg(long, value_name = "NAME")]
    pub save: Option<String>,
    /// Print the equal command line, and start nothing
    #[arg(long)]
    pub print: bool,
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub script: Script,
}

#[derive(Parser, Clone)]
#[command(no_binary_name = true, about = None)]
pub struct Run {
    /// How the job is started [default: plain, or mpirun with --ranks]
    #[arg(long = "type", value_name = "TYPE", value_parser = PossibleValuesParser::new(LaunchType::ALL.map(LaunchType::name)).try_map(kind))]
    pub kind: Option<LaunchType>,
    /// The number of ranks
    #[arg(long, short = 'n', alias = "np", value_name = "N", value_parser = ranks)]
    pub ranks: Option<u32>,
    /// The working folder on the cluster [default: your home]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<String>,
    /// A shell line to run first, after the profile's; repeatable
    #[arg(long, value_name = "LINE")]
    pub setup: Vec<String>,
    /// The command that submits the job, or options for the usual one
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub submit: Option<String>,
    /// The command that starts the ranks, or options for the usual one
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub launcher: Option<String>,
    /// Which word of COMMAND to debug, or which program a script runs
    #[arg(long, value_name = "PATH")]
    pub program: Option<String>,
    /// The program and its arguments, with or without a launcher
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
    #[command(flatten)]
    pub sources: SourceArgs,
    #[command(flatten)]
    pub options: OptionArgs,
}

fn kind(name: String) -> Result<LaunchType, &'static str> {
    LaunchType::ALL.into_iter().find(|kind| kind.name() == name).ok_or("there is no such type")
}

pub fn ranks(word: &str) -> Result<u32, String> {
    let count = word.parse().ok().filter(|count| (1..=MAX_RANKS).contains(count));
    count.ok_or_else(|| format!("the number of ranks must be from 1 to {MAX_RANKS}"))
}

impl Run {
    /// The saved words, changed by what is given here.
    pub fn over(self, saved: &str) -> Result<Self> {
        let saved = Self::try_parse_from(shell_words::split(saved)?)?;
        let (own, mut merged) = (self.named(), saved.named());
        merged.retain(|(name, _)| own.iter().all(|(other, _)| other != name));
        merged.extend(own);
        Ok(Self::try_parse_from(spelled(merged, if self.command.is_empty() { &saved.command } else { &self.command }))?)
    }

    pub fn words(&self) -> String {
        shell_words::join(spelled(self.named(), &self.command))
    }

    fn named(&self) -> Vec<(&'static str, Option<String>)> {
        let options = Options::from(self.options.clone());
        let gpu = super::gpu_word(&options);
        let one = |name, value: Option<String>| Vec::from_iter(value.map(|value| (name, Some(value))));
        let many = |name, values: Vec<String>| values.into_iter().map(|value| (name, Some(value))).collect();
        // A saved run may be repeated from another folder.
        let absolute = |named: Named| named.local.to_string_lossy().into_owned();
        [
            one("type", self.kind.map(|kind| kind.name().into())),
            one("submit", self.submit.clone()),
            one("launcher", self.launcher.clone()),
            one("ranks", self.ranks.map(|ranks| ranks.to_string())),
            one("threads", options.threads.map(|threads| u32::from(threads).to_string())),
            one("cwd", self.cwd.clone()),
            many("setup", self.setup.clone()),
            one("program", self.program.clone()),
            many("source", Named::all(&self.sources).into_iter().map(absolute).collect()),
            one("remote-source", self.sources.remote_source.clone()),
            one("sync", self.sources.sync.map(|direction| direction.name().into())),
            one("engine", options.engine.map(|engine| engine.name().into())),
            one("debugger", options.debugger),
            many("debugger-arg", options.debugger_args),
            one("wrapper", options.wrapper),
            Vec::from_iter(options.aslr.then_some(("aslr", None))),
            one("deadlock-timeout", options.deadlock_timeout.map(|seconds| seconds.to_string())),
            Vec::from_iter(options.no_interposer.then_some(("no-interposer", None))),
            one("gpu", gpu),
            one("gpu-ranks", options.gpu_ranks.map(String::from)),
            one("gdbserver", options.gdbserver),
            one("gdbserver-sha256", options.gdbserver_sha256.map(|digest| digest.0)),
        ]
        .concat()
    }
}

fn spelled(named: Vec<(&str, Option<String>)>, command: &[String]) -> Vec<String> {
    let words = |(name, value): (&str, Option<String>)| match value {
        Some(value) if value.starts_with('-') => vec![format!("--{name}={value}")],
        value => [format!("--{name}")].into_iter().chain(value).collect(),
    };
    named.into_iter().flat_map(words).chain(["--".into()]).chain(command.iter().cloned()).collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_option_survives_being_saved() {
        let digest = "0".repeat(64);
        let saved = format!(
            "--type slurm '--submit=-p debug' --launcher srun --ranks 8 --threads 2 --cwd '~/é x' --setup 'A=$B' --setup b \
             --program a --source /s --remote-source r --sync push --engine cuda --debugger d '--debugger-arg=-iex' --wrapper w \
             --aslr --deadlock-timeout 5 --no-interposer --gpu all --gpu-ranks 0-1 --gdbserver g --gdbserver-sha256 {digest} -- ./a '' --ranks"
        );
        for option in
            Run::command().get_arguments().filter_map(|option| option.get_long()).filter(|&name| name != "help")
        {
            assert!(saved.contains(&format!("--{option}")), "{option}");
        }
        let over = |words: &[&str]| Run::parse_from(words).over(&saved).unwrap().words();
        assert_eq!(over(&[]), saved);
        assert_eq!(over(&["-n", "4"]), saved.replace("--ranks 8", "--ranks 4"));
    }
}
