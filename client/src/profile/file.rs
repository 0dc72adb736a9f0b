//! Reads and rewrites the profiles' file. A rewrite is atomic and keeps the user's comments,
//! and a file that does not read is never written.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use toml_edit::{DocumentMut, Item, Table};

use super::{HERE, Profile};

const FORMAT: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    #[serde(rename = "format")]
    _format: Option<i64>,
    #[serde(default)]
    profiles: BTreeMap<String, Profile>,
}

pub struct Profiles {
    pub all: BTreeMap<String, Profile>,
    pub document: DocumentMut,
}

impl Profiles {
    pub fn path() -> Result<PathBuf> {
        Ok(dirs::config_dir().context("there is no folder for settings; set HOME")?.join("dbg").join("profiles.toml"))
    }

    /// The file as it is, or as a new one starts.
    pub fn text() -> Result<String> {
        let path = Self::path()?;
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(format!("format = {FORMAT}\n")),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(anyhow!("{} is not UTF-8 text; save it as UTF-8", path.display()))
            }
            result => result.with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub fn load() -> Result<Self> {
        let path = Self::path()?;
        Self::parse(&Self::text()?).map_err(|error| {
            anyhow!("{}: {}\nCorrect it with `dbg profile edit`.", path.display(), error.to_string().trim_end())
        })
    }

    pub fn parse(text: &str) -> Result<Self> {
        let document: DocumentMut = text.parse()?;
        let format = document.get("format").and_then(Item::as_integer).unwrap_or(FORMAT);
        ensure!(format == FORMAT, "it has format {format}, and this dbg reads format {FORMAT}; upgrade dbg");
        Ok(Self { all: toml_edit::de::from_str::<Content>(text)?.profiles, document })
    }

    pub fn get(&self, name: &str) -> Result<Profile> {
        if name == HERE && !self.all.contains_key(name) { Ok(Profile::here()) } else { self.stored(name) }
    }

    pub fn stored(&self, name: &str) -> Result<Profile> {
        self.all.get(name).cloned().with_context(|| {
            let names: Vec<_> = self.all.keys().map(String::as_str).collect();
            let known = if names.is_empty() { String::new() } else { format!(" (there are: {})", names.join(", ")) };
            format!("there is no profile {name}{known}; add it with `dbg profile add {name} --host HOST`")
        })
    }

    /// Applies `change` to the table of all profiles, under a lock against other dbg commands.
    pub fn rewrite(change: impl FnOnce(&Self, &mut Item) -> Result<()>) -> Result<()> {
        let _lock = lock(&Self::path()?)?;
        let old = Self::load()?;
        let mut document = old.document.clone();
        document.entry("format").or_insert(toml_edit::value(FORMAT));
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        change(&old, document.entry("profiles").or_insert(implicit.into()))?;
        Self::store(&document.to_string())
    }

    pub fn save_run(profile: &str, name: &str, words: &str) -> Result<()> {
        Self::rewrite(|old, profiles| {
            old.stored(profile)?;
            if profiles[profile].is_table() {
                profiles[profile]["runs"].or_insert(Table::new().into());
            }
            profiles[profile]["runs"][name] = toml_edit::value(words);
            Ok(())
        })
    }

    pub fn store(text: &str) -> Result<()> {
        Self::parse(text)?;
        // Through a link, as a file kept in a repository of settings is.
        let path = Self::path()?;
        let path = path.canonicalize().unwrap_or(path);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(folder(&path)?)?;
            file.write_all(text.as_bytes())?;
            if let Ok(old) = fs::metadata(&path) {
                file.as_file().set_permissions(old.permissions())?;
            }
            file.as_file().sync_all()?;
            anyhow::Ok(file.persist(&path)?)
        };
        write().map(drop).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn folder(path: &Path) -> Result<&Path> {
    let folder = path.parent().context("the file has no folder")?;
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

/// Windows opens no folder, and some network file systems have no locks. The rewrite is atomic all the same.
fn lock(path: &Path) -> Result<Option<File>> {
    Ok(File::open(folder(path)?).ok().filter(|folder| folder.lock().is_ok()))
}
