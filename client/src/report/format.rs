//! What a report holds. Users keep these, so the types are its own: a change to them needs a new version, and a migration.

use std::collections::BTreeMap;

use dbg_protocol::Groups;
use dbg_protocol::job::WrittenRanks;
use serde::{Deserialize, Serialize};

pub const NAME: &str = "dbg-report";
pub const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub format: String,
    pub version: u32,
    pub command: String,
    pub folder: String,
    /// Such as `Slurm job 12`.
    pub job: Option<String>,
    /// As in RFC 3339.
    pub started: String,
    /// The launcher's, once it has ended.
    pub status: Option<i32>,
    pub hosts: Shares<String>,
    pub events: Vec<Event>,
    /// What log points have printed. Equal lines of several ranks stand once.
    pub log: Shares<String>,
    pub notes: Vec<String>,
    /// By their paths. Of a large file, only the lines near the frames have their text.
    pub sources: BTreeMap<String, String>,
}

pub type Shares<T> = Vec<Share<T>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Share<T> {
    pub ranks: WrittenRanks,
    pub value: T,
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    pub kind: Kind,
    pub title: String,
    /// Since the start.
    pub seconds: f64,
    /// The ranks that it is about.
    pub focus: WrittenRanks,
    pub groups: Vec<Group>,
    pub threads: Shares<Vec<Thread>>,
    pub displays: Vec<Variable>,
    pub memory_mib: Shares<u64>,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Crash,
    Deadlock,
    TimeLimit,
    Snapshot,
    Breakpoint,
}

/// Ranks with one state and stack.
#[derive(Serialize, Deserialize)]
pub struct Group {
    pub ranks: WrittenRanks,
    #[serde(flatten)]
    pub state: Condition,
    pub thread: u32,
    /// The innermost comes first.
    pub frames: Vec<Frame>,
    /// The level of the innermost frame that is the user's.
    pub home: u32,
    pub truncated: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Condition {
    Fault { reason: String },
    Stopped { reason: String },
    Running,
    Exited { status: Option<i32> },
    Killed { signal: String },
    Detached,
    Lost { cause: String },
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    #[serde(flatten)]
    pub place: Place,
    /// The ranks whose variables were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<WrittenRanks>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Variable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locals: Vec<Variable>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub library: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub values: Shares<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Thread {
    /// Such as `2-4`.
    pub numbers: String,
    pub name: String,
    pub place: Option<Place>,
}

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub deadlock: bool,
    pub headline: String,
    pub note: Option<String>,
    pub evidence: Vec<Evidence>,
}

#[derive(Serialize, Deserialize)]
pub struct Evidence {
    pub ranks: WrittenRanks,
    pub text: String,
    pub place: Option<Place>,
    pub cause: bool,
    /// The positions of the rows that it waits for.
    pub awaits: Vec<usize>,
}

pub fn shares<T: Ord + Clone>(groups: &Groups<T>) -> Shares<T> {
    groups.iter().map(|(ranks, value)| Share { ranks: WrittenRanks(ranks.clone()), value: value.clone() }).collect()
}

pub fn groups<T: Ord + Clone>(shares: &[Share<T>]) -> Groups<T> {
    shares.iter().map(|share| (share.ranks.0.clone(), share.value.clone())).collect()
}
