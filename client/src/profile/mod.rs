//! Profiles: the settings of each cluster, in one TOML file.

mod check;
mod commands;
mod file;
mod settings;

use std::collections::BTreeMap;

pub use commands::run;
use dbg_protocol::job::Options;
use dbg_protocol::relay::Site;
pub use file::Profiles;
use serde::{Deserialize, Serialize};

use crate::cli::{Direction, SourceArgs};
use crate::sources::Named;

/// The profile that needs no entry.
pub const HERE: &str = "here";
/// The settings of known sites, by name.
pub const PRESETS: [(&str, &str); 4] = [
    ("aurora", include_str!("../../../configs/presets/aurora.toml")),
    ("donau", include_str!("../../../configs/presets/donau.toml")),
    ("pbs", include_str!("../../../configs/presets/pbs.toml")),
    ("slurm", include_str!("../../../configs/presets/slurm.toml")),
];

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Profile {
    pub host: Word,
    pub user: Option<Word>,
    pub port: Option<std::num::NonZeroU16>,
    #[serde(default)]
    pub setup: Vec<String>,
    pub shared_dir: Option<String>,
    #[serde(default)]
    pub options: Options,
    #[serde(default)]
    pub sources: Vec<Named>,
    pub sync: Option<Direction>,
    /// The words of `dbg launch`, by name.
    #[serde(default)]
    pub runs: BTreeMap<String, String>,
    /// This machine is the login node.
    #[serde(skip)]
    pub is_here: bool,
}

/// Whom to log in as, and where, before the ssh configuration is applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub host: String,
    pub user: Option<String>,
    pub port: Option<u16>,
}

/// A host or user name. It may end up in a `ProxyCommand`, so it holds nothing that a shell would act on.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Word(pub String);

impl TryFrom<String> for Word {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        let word = word.trim();
        let plain = word.chars().all(|letter| letter.is_alphanumeric() || "._-@:%+\\".contains(letter));
        if word.is_empty() || word.starts_with('-') || !plain {
            return Err(format!("`{word}` is not a host or user name; write one like login.example.org"));
        }
        if word.matches(':').count() == 1 {
            return Err(format!("`{word}` holds a port; give that separately, as `port` or --port"));
        }
        Ok(Self(word.into()))
    }
}

impl Profile {
    fn here() -> Self {
        Self { is_here: true, ..toml_edit::de::from_str("host = 'localhost'").expect("a host is enough") }
    }

    pub fn destination(&self) -> Destination {
        let (in_host, host) = split_user(&self.host.0);
        let user = self.user.as_ref().map(|user| user.0.as_str()).or(in_host);
        Destination { host: host.into(), user: user.map(String::from), port: self.port.map(u16::from) }
    }

    /// Those of the command line or, if it names none, the profile's.
    pub fn checkouts(&self, given: &SourceArgs) -> Vec<Named> {
        if given.source.is_empty() { self.sources.clone() } else { Named::all(given) }
    }

    pub fn site(&self) -> Site {
        Site { shared_dir: self.shared_dir.clone(), setup: self.setup.clone() }
    }
}

/// `[USER@]HOST`.
pub fn split_user(address: &str) -> (Option<&str>, &str) {
    address.rsplit_once('@').map_or((None, address), |(user, host)| (Some(user), host))
}
