//! A job as the desktop learns of it, and the settings it starts with.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::RankSet;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// The session's own name, unique on the cluster.
    pub id: String,
    /// How its card's file name ends.
    pub card: String,
    pub user: String,
    pub host: String,
    pub command: String,
    pub folder: String,
    /// If the command states it.
    pub ranks: Option<u32>,
    /// Those of the job's own command line.
    pub options: Options,
    pub allocation: Option<Allocation>,
    /// Whether `dbg launch` started it, so that the user has asked for it already.
    pub launched: bool,
    /// Whether some client has accepted it, so that this one would rejoin.
    pub started: bool,
    /// Whether a client is connected now.
    pub attended: bool,
    /// Whether it runs by itself, and not for a client.
    pub unattended: bool,
    /// Of such a job: whether it has crashed, and is kept for the user.
    pub held: bool,
    /// False for `--offline`, which asks for no desktop.
    pub invites: bool,
}

/// What is done to the ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Debugging,
    /// For `dbg why`: they are only looked at, and never stopped.
    Observing,
    /// They keep their own streams, carry no trap of dbg's, and run on whatever becomes of dbg.
    Unattended { stops_at_main: bool },
}

impl Mode {
    pub fn is_unattended(self) -> bool {
        matches!(self, Self::Unattended { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub scheduler: String,
    pub id: String,
    pub nodes: Option<u32>,
}

/// Settings that the command line gives, and for which a profile may hold defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    pub engine: Option<Engine>,
    pub debugger: Option<String>,
    pub debugger_args: Vec<String>,
    pub wrapper: Option<String>,
    pub threads: Option<Threads>,
    pub aslr: bool,
    /// In seconds.
    pub deadlock_timeout: Option<NonZeroU32>,
    pub no_interposer: bool,
    /// Which of the NVIDIA GPUs that a rank could see it gets, counted from 0.
    pub gpu: Option<u32>,
    pub all_gpus: bool,
    /// The ranks that get the GPU's debugger, if not all.
    pub gpu_ranks: Option<WrittenRanks>,
    pub gdbserver: Option<String>,
    pub gdbserver_sha256: Option<Digest>,
}

impl Options {
    /// How long ranks wait before they are examined.
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.deadlock_timeout.map_or(10, |seconds| seconds.get().into()))
    }

    /// Fills what is unset from `defaults`.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            engine: self.engine.or(defaults.engine),
            debugger: self.debugger.or(defaults.debugger),
            debugger_args: if self.debugger_args.is_empty() { defaults.debugger_args } else { self.debugger_args },
            wrapper: self.wrapper.or(defaults.wrapper),
            threads: self.threads.or(defaults.threads),
            aslr: self.aslr || defaults.aslr,
            deadlock_timeout: self.deadlock_timeout.or(defaults.deadlock_timeout),
            no_interposer: self.no_interposer || defaults.no_interposer,
            gpu: self.gpu.or(defaults.gpu.filter(|_| !self.all_gpus)),
            all_gpus: self.all_gpus || defaults.all_gpus,
            gpu_ranks: self.gpu_ranks.or(defaults.gpu_ranks),
            gdbserver: self.gdbserver.or(defaults.gdbserver),
            gdbserver_sha256: self.gdbserver_sha256.or(defaults.gdbserver_sha256),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Auto,
    Native,
    Gdb,
    Cuda,
    Oneapi,
    Tpc,
}

impl Engine {
    pub const ALL: [Self; 6] = [Self::Auto, Self::Native, Self::Gdb, Self::Cuda, Self::Oneapi, Self::Tpc];

    pub fn name(self) -> &'static str {
        ["auto", "native", "gdb", "cuda", "oneapi", "tpc"][self as usize]
    }
}

/// Ranks as users write them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WrittenRanks(pub RankSet);

impl TryFrom<String> for WrittenRanks {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl From<WrittenRanks> for String {
    fn from(ranks: WrittenRanks) -> String {
        ranks.0.to_string()
    }
}

/// A SHA-256 checksum, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(pub String);

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digits = text.trim().to_lowercase();
        let fits = digits.len() == 64 && digits.chars().all(|digit| digit.is_ascii_hexdigit());
        fits.then_some(Self(digits)).ok_or("a checksum is the 64 hexadecimal digits that sha256sum prints")
    }
}

/// What a node finds that it needs from the user's side before its ranks can start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Need {
    /// A choice among these.
    Gpu { host: String, gpus: Vec<String> },
    /// A process on the login node that runs debuggers.
    DebuggerHost,
}

/// The answers to needs, or why there is none. They hold for all nodes, and for later runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provisions {
    /// `Ok(None)` leaves each rank all its GPUs.
    pub gpu: Option<Result<Option<u32>, String>>,
    /// Its invitation, which only the cluster's side can read.
    pub debugger_host: Option<Result<String, String>>,
}

impl Provisions {
    pub fn covers(&self, need: &Need) -> bool {
        match need {
            Need::Gpu { .. } => self.gpu.is_some(),
            Need::DebuggerHost => self.debugger_host.is_some(),
        }
    }
}

/// An OpenMP thread count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Threads(u32);

impl TryFrom<u32> for Threads {
    type Error = &'static str;

    fn try_from(count: u32) -> Result<Self, Self::Error> {
        (1..=1024).contains(&count).then_some(Self(count)).ok_or("the number of threads must be from 1 to 1024")
    }
}

impl From<Threads> for u32 {
    fn from(threads: Threads) -> u32 {
        threads.0
    }
}

/// Which running processes to debug.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attach {
    Pid(u32),
    Name(String),
    Job(String),
    /// Core files, or patterns for them, with their program if it has moved.
    Cores {
        files: Vec<String>,
        program: Option<String>,
    },
}
