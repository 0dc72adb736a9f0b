//! Source files as the desktop sees them: in its checkouts, or fetched and kept by their content.
//! The copy where the job runs is the one that is shown, if there is one.

mod checkout;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use checkout::Checkout;
pub use checkout::Named;
use checkout::plain;
use dbg_protocol::source::Text;
use dbg_protocol::state::{Place, SourceCopy, SourceLine};

#[derive(Default)]
pub struct Sources {
    checkouts: Vec<Checkout>,
    /// All paths seen, by file name.
    paths: HashMap<String, BTreeSet<String>>,
    /// What is known of each file where the job runs; `None` if it is not there.
    pub copies: HashMap<String, Option<SourceCopy>>,
    local: HashMap<PathBuf, Option<Arc<Text>>>,
    told: HashSet<String>,
    /// Whether the job shares this machine's files. Otherwise it may name only those in a checkout.
    pub is_nearby: bool,
    /// For the user, each once a run.
    pub notes: Vec<String>,
}

pub fn from_home(path: &str) -> PathBuf {
    Path::new(path).strip_prefix("~").ok().zip(dirs::home_dir()).map_or(path.into(), |(rest, home)| home.join(rest))
}

/// With as many folders as `Sources::name` has found needful.
pub fn short_name(source: &SourceLine) -> String {
    let path = plain(source.path.as_ref()).to_string_lossy().into_owned();
    let start = path.rmatch_indices('/').nth(source.folders).map_or(0, |(slash, _)| slash + 1);
    path[start..].into()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

impl Sources {
    pub fn new(named: Vec<Named>) -> Result<Self> {
        Ok(Self { checkouts: named.iter().map(Checkout::open).collect::<Result<_>>()?, ..Self::default() })
    }

    /// For a session that was given none.
    pub fn suggest(&mut self, folder: PathBuf) {
        if self.checkouts.is_empty() {
            self.checkouts.extend(Checkout::open(&Named { local: folder, remote: None }));
        }
    }

    pub fn has_checkouts(&self) -> bool {
        !self.checkouts.is_empty()
    }

    /// After a restart, any file may have changed.
    pub fn forget(&mut self) {
        (self.copies, self.local, self.told) = Default::default();
    }

    /// Takes all the source files of the program.
    pub fn learn_all(&mut self, paths: &str) {
        paths.lines().for_each(|path| self.see(path));
        self.checkouts.iter_mut().for_each(|checkout| checkout.learn(paths.lines().map(PathBuf::from)));
    }

    pub fn see(&mut self, path: &str) {
        if !self.paths.get(file_name(path)).is_some_and(|known| known.contains(path)) {
            self.paths.entry(file_name(path).into()).or_default().insert(path.into());
        }
    }

    /// Shows as many of its folders as tell it from the other files of its name.
    pub fn name(&self, source: &mut SourceLine) {
        let Some(namesakes) = self.paths.get(file_name(&source.path)).filter(|paths| paths.len() > 1) else { return };
        let own = plain(source.path.as_ref());
        let others = namesakes.iter().map(|path| plain(path.as_ref())).filter(|other| *other != own);
        let shared = |other: PathBuf| other.iter().rev().zip(own.iter().rev()).take_while(|(a, b)| a == b).count();
        source.folders = others.map(shared).max().unwrap_or(0);
    }

    /// The name that the debug information has for a file that the user names with its folder.
    pub fn to_remote(&self, typed: &str) -> Option<String> {
        let path =
            self.checkouts.iter().filter(|_| typed.contains('/')).find_map(|checkout| checkout.to_remote(typed))?;
        let path = path.to_string_lossy();
        let spelled = self
            .paths
            .get(file_name(&path))
            .into_iter()
            .flatten()
            .find(|known| plain(known.as_ref()) == Path::new(&*path));
        Some(spelled.map_or(path.to_string(), String::clone))
    }

    pub fn local(&mut self, remote: &str) -> Option<(PathBuf, Arc<Text>)> {
        for checkout in self.checkouts.iter_mut().filter(|checkout| !checkout.is_matched()) {
            checkout.learn([PathBuf::from(remote)].into_iter());
        }
        let path = self.checkouts.iter().find_map(|checkout| checkout.to_local(remote))?;
        Some((path.clone(), self.read(path)?))
    }

    fn read(&mut self, path: PathBuf) -> Option<Arc<Text>> {
        self.local.entry(path).or_insert_with_key(|path| Some(Text::new(std::fs::read(path).ok()?).into())).clone()
    }

    /// The job's own path, if this machine has the same text there.
    pub fn in_place(&mut self, remote: &str) -> Option<PathBuf> {
        let sha256 = self.copies.get(remote)?.as_ref()?.sha256;
        let path = Some(PathBuf::from(remote)).filter(|path| self.is_nearby && path.is_absolute() && path.is_file())?;
        (self.read(path.clone())?.sha256() == sha256).then_some(path)
    }

    /// Fills in the line if only this machine has the file, and notes what differs.
    pub fn review(&mut self, place: &mut Place) {
        let Some(source) = &place.frame.source else { return };
        self.copies.insert(source.path.clone(), place.copy.clone());
        let local = self.compare(&source.path);
        let changed = match (&place.copy, &local) {
            (Some(copy), _) => Some((source.path.clone(), copy.modified)),
            (None, Some((path, text))) => {
                place.text = place.text.take().or_else(|| text.line(source.line));
                let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
                modified.and_then(|time| {
                    Some((path.display().to_string(), time.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs()))
                })
            }
            (None, None) => None,
        };
        if let Some((path, _)) = changed.filter(|(_, modified)| place.built.is_some_and(|built| *modified > built)) {
            self.note(format!(
                "{path} was changed after the program was built, so its lines may not be the compiled ones."
            ));
        }
    }

    /// The local file, unless the job's side has another text.
    pub fn compare(&mut self, remote: &str) -> Option<(PathBuf, Arc<Text>)> {
        let (path, text) = self.local(remote)?;
        if self.copies.get(remote).and_then(Option::as_ref).is_some_and(|copy| copy.sha256 != text.sha256()) {
            self.note(format!(
                "{} differs from {remote} where the job runs. That copy is shown, and its line numbers count.",
                path.display()
            ));
            return None;
        }
        Some((path, text))
    }

    fn note(&mut self, text: String) {
        if self.told.insert(text.clone()) {
            self.notes.push(text);
        }
    }
}

fn cache_path(copy: &SourceCopy) -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("dbg/sources").join(hex::encode(copy.sha256)))
}

pub fn cached(copy: &SourceCopy) -> Option<Text> {
    Some(Text::new(std::fs::read(cache_path(copy)?).ok()?)).filter(|text| text.sha256() == copy.sha256)
}

/// Without a cache, the file is fetched again next time.
pub fn keep(copy: &SourceCopy, text: &Text) -> Option<()> {
    let path = cache_path(copy)?;
    std::fs::create_dir_all(path.parent()?).ok()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
    file.write_all(&text.bytes).ok()?;
    file.persist(path).ok().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_cannot_name_a_file_outside_the_checkouts() {
        let folder = tempfile::tempdir().unwrap();
        let (checkout, secret) = (folder.path().join("checkout"), folder.path().join("secret"));
        std::fs::create_dir(&checkout).unwrap();
        std::fs::write(checkout.join("main.c"), "").unwrap();
        std::fs::write(&secret, "secret").unwrap();
        let secret = secret.to_str().unwrap();
        for known in ["main.c", "/build/main.c"] {
            let mut sources = Sources::new(vec![Named { local: checkout.clone(), remote: None }]).unwrap();
            assert!(sources.local(known).is_some());
            for path in [secret, "../secret", "/build/../secret", &format!("/build/../{secret}")] {
                assert!(sources.local(path).is_none(), "{path} beside {known}");
            }
            let copy = SourceCopy { sha256: Text::new(b"secret".to_vec()).sha256(), modified: 0 };
            sources.copies.insert(secret.into(), Some(copy));
            assert_eq!(sources.in_place(secret), None);
            sources.is_nearby = true;
            assert_eq!(sources.in_place(secret), Some(secret.into()));
        }
    }
}
