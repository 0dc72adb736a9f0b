//! The options of a run that nobody watches.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};

#[derive(Args)]
#[command(next_help_heading = "Unattended runs", group = ArgGroup::new("alone"))]
pub struct Unattended {
    /// Run at full speed, and write a report on a crash, a deadlock, the time limit or SIGUSR1
    #[arg(long, group = "alone", conflicts_with_all = ["connect", "json", "settle", "stdin", "web", "source"])]
    pub offline: bool,
    /// With --connect: run unattended if no desktop has answered in this time, such as 10m
    #[arg(long, value_name = "TIME", group = "alone", requires = "connect", value_parser = time)]
    pub wait: Option<Duration>,
    /// Keep a crashed job for this long, so that `dbg listen` can join it
    #[arg(long, value_name = "TIME", requires = "alone", value_parser = time)]
    pub hold: Option<Duration>,
    /// The report: .html, .json or .txt [default: dbg-JOB.html]
    #[arg(short, long, value_name = "FILE", requires = "alone")]
    pub output: Option<PathBuf>,
    /// Replace a file of that name, rather than take the next free one
    #[arg(long, requires = "alone")]
    pub overwrite: bool,
    /// What follows the report of a deadlock [default: wait]
    #[arg(long, value_name = "wait|kill", hide_possible_values = true, requires = "alone")]
    pub on_deadlock: Option<OnDeadlock>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OnDeadlock {
    Wait,
    Kill,
}

fn time(word: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_hours(24 * 365);
    let time = super::seconds(word).ok().or_else(|| humantime::parse_duration(word).ok());
    // Its `M` is a month.
    time.filter(|time| *time <= YEAR && !word.contains('M')).ok_or("give seconds, or a time such as 90s, 10m or 1h30m")
}
