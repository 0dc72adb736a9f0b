//! A job as the desktop learns of it, and the settings it starts with.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// The session's own name, unique on the cluster.
    pub id: String,
    pub user: String,
    pub host: String,
    pub command: String,
    pub allocation: Option<Allocation>,
    /// Whether some client has accepted it, so that this one would rejoin.
    pub started: bool,
    /// Whether a client is connected now.
    pub attended: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub scheduler: String,
    pub id: String,
    pub nodes: Option<u32>,
}

/// Settings that the command line gives, and for which a profile may hold defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    pub engine: Option<Engine>,
    pub debugger: Option<String>,
    pub debugger_args: Vec<String>,
    pub wrapper: Option<String>,
    pub threads: Option<Threads>,
    pub aslr: bool,
}

impl Options {
    /// Fills what is unset from `defaults`.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            engine: self.engine.or(defaults.engine),
            debugger: self.debugger.or(defaults.debugger),
            debugger_args: if self.debugger_args.is_empty() { defaults.debugger_args } else { self.debugger_args },
            wrapper: self.wrapper.or(defaults.wrapper),
            threads: self.threads.or(defaults.threads),
            aslr: self.aslr || defaults.aslr,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Auto,
    Gdb,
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
}
