//! Matches a folder on this machine to the paths in a program's debug information.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cli::SourceArgs;

/// A source folder as the user names it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    pub local: PathBuf,
    pub remote: Option<String>,
}

impl Named {
    pub fn all(given: &SourceArgs) -> Vec<Self> {
        let remotes = [given.remote_source.clone()].into_iter().chain(std::iter::repeat(None));
        let named = |(local, remote): (&PathBuf, _)| Self {
            local: std::path::absolute(super::from_home(&local.to_string_lossy())).unwrap_or_default(),
            remote,
        };
        given.source.iter().zip(remotes).map(named).collect()
    }

    pub fn path(&self) -> PathBuf {
        super::from_home(&self.local.to_string_lossy())
    }
}

pub struct Checkout {
    local: PathBuf,
    /// The same folder in the debug information, as far as the paths seen so far tell.
    built_in: Option<PathBuf>,
    /// As the user has said, which the debug information may spell otherwise.
    stated: Option<PathBuf>,
}

#[derive(Deserialize)]
struct CompileCommand {
    directory: PathBuf,
    file: PathBuf,
}

impl Checkout {
    pub fn open(named: &Named) -> Result<Self> {
        let local = named.path().canonicalize().ok().filter(|path| path.is_dir());
        let local =
            local.with_context(|| format!("the source folder {} is not on this machine", named.local.display()))?;
        let stated =
            named.remote.as_ref().map(PathBuf::from).filter(|path| path.is_absolute()).map(|path| plain(&path));
        let mut checkout = Self { local, built_in: None, stated };
        let databases = ["", "build"].map(|folder| checkout.local.join(folder).join("compile_commands.json"));
        if let Some((path, bytes)) = databases.iter().find_map(|path| Some((path, std::fs::read(path).ok()?))) {
            let text = String::from_utf8_lossy(&bytes);
            match serde_json::from_str::<Vec<CompileCommand>>(text.trim_start_matches('\u{feff}')) {
                Ok(commands) => checkout.learn(commands.iter().map(|command| command.directory.join(&command.file))),
                Err(error) => crate::terminal::note(&format!("{} is passed over: {error}", path.display())),
            }
        }
        Ok(checkout)
    }

    pub fn is_matched(&self) -> bool {
        self.built_in.is_some()
    }

    /// Takes the folder under which most of these files are here too. One folder for all keeps
    /// a file that is missing here from being taken for another of its name.
    pub fn learn(&mut self, paths: impl Iterator<Item = PathBuf>) {
        let mut votes = HashMap::<PathBuf, usize>::new();
        for path in paths.map(|path| plain(&path)) {
            for folder in path.ancestors().skip(1) {
                let rest = path.strip_prefix(folder).expect("it is an ancestor");
                if rest.is_relative() && self.local.join(rest).is_file() {
                    *votes.entry(folder.into()).or_default() += rest.components().count();
                }
            }
        }
        let rank = |(folder, votes): &(PathBuf, usize)| (Some(folder) == self.stated.as_ref(), *votes, folder.clone());
        self.built_in = votes.into_iter().max_by_key(rank).map(|(folder, _)| folder).or(self.built_in.take());
    }

    fn root(&self) -> Option<&Path> {
        self.built_in.as_deref().or(self.stated.as_deref())
    }

    pub fn to_local(&self, remote: &str) -> Option<PathBuf> {
        let remote = plain(remote.as_ref());
        // The empty root of relative paths is a prefix of absolute ones too.
        let rest = remote.strip_prefix(self.root()?).ok().filter(|rest| rest.is_relative())?;
        Some(self.local.join(rest)).filter(|path| path.is_file())
    }

    /// Without a match, the path within the checkout, which a debugger finds at the end of a longer one.
    pub fn to_remote(&self, typed: &str) -> Option<PathBuf> {
        let file =
            [super::from_home(typed), self.local.join(typed)].iter().find_map(|path| path.canonicalize().ok())?;
        Some(self.root().unwrap_or("".as_ref()).join(file.strip_prefix(&self.local).ok()?))
    }
}

/// Without `.` and `..`, which build folders leave in paths.
pub fn plain(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => _ = plain.pop(),
            Component::CurDir => {}
            part => plain.push(part),
        }
        plain
    })
}
