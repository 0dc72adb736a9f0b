//! Carries out steps in the target folder. It trusts the sender in nothing: every path is opened
//! through a handle that cannot leave the folder, and the rules are checked again here.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use cap_std::fs::{Dir, OpenOptions};
use dbg_protocol::relay::CopyRules;

use crate::Summary;
use crate::chunks::{Fingerprint, chunks};
use crate::listing::{Entry, Kind, Name, Time, list};
use crate::plan::{is_same, may_replace};
use crate::platform;
use crate::wire::Step;

pub struct Target {
    root: PathBuf,
    folder: Dir,
    rules: CopyRules,
    summary: Mutex<Summary>,
    done: AtomicU64,
    chunks: Mutex<HashMap<Fingerprint, Chunk>>,
    large: Mutex<Option<(Entry, io::Result<Draft>)>>,
}

/// Where a chunk of a large file can be had here: an open file, an offset and a length.
type Chunk = (Arc<File>, u64, usize);

/// A file under its partial name.
struct Draft {
    file: File,
    folder: Arc<Dir>,
    name: PathBuf,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

impl Target {
    pub fn open(root: &Path, rules: CopyRules) -> io::Result<Self> {
        std::fs::create_dir_all(root)?;
        let (root, folder) = (root.canonicalize()?, Dir::open_ambient_dir(root, cap_std::ambient_authority())?);
        let (summary, done, chunks, large) = Default::default();
        Ok(Self { root, folder, rules, summary, done, chunks, large })
    }

    pub fn done(&self) -> u64 {
        self.done.load(Ordering::Relaxed)
    }

    /// Of the file as it is, and of what an interrupted copy left.
    pub fn learn_chunks(&self, name: &Name) -> Vec<Fingerprint> {
        let mut found = Vec::new();
        let is_file = |name: &Name| self.folder.symlink_metadata(name.path()).is_ok_and(|metadata| metadata.is_file());
        for file in [name.clone(), name.partial()]
            .into_iter()
            .filter(is_file)
            .filter_map(|name| self.folder.open(name.path()).ok())
        {
            let file = Arc::new(file.into_std());
            for (offset, fingerprint, bytes) in chunks(&*file).map_while(Result::ok) {
                lock(&self.chunks).insert(fingerprint, (file.clone(), offset, bytes.len()));
                found.push(fingerprint);
            }
        }
        found
    }

    /// Adds what happened here to the sender's findings.
    pub fn complete(&self, mut summary: Summary) -> Summary {
        let own = std::mem::take(&mut *lock(&self.summary));
        (summary.copied, summary.deleted, summary.bytes) = (own.copied, own.deleted, own.bytes);
        summary.unchanged += own.unchanged;
        summary.kept.extend(own.kept);
        summary.failed.extend(own.failed);
        summary.copied.sort();
        summary
    }

    pub fn apply(&self, steps: Vec<Step>) {
        let mut last_folder = None;
        for step in steps {
            let (name, outcome) = match step {
                Step::Make(entry) => (entry.name.clone(), self.make(&entry)),
                Step::Small(entry, content) => (entry.name.clone(), self.small(&entry, &content, &mut last_folder)),
                Step::Stamp(entry) => (entry.name.clone(), self.stamp(&entry)),
                Step::Delete(names) => {
                    self.delete(names);
                    continue;
                }
                step => match self.large(step) {
                    Some(ended) => ended,
                    None => continue,
                },
            };
            outcome.unwrap_or_else(|error| lock(&self.summary).fail(&name, error));
        }
    }

    fn make(&self, entry: &Entry) -> io::Result<()> {
        let (folder, path) = (self.parent(&entry.name)?, file_name(&entry.name)?);
        if entry.kind == Kind::Folder && folder.symlink_metadata(path).is_ok_and(|old| old.is_dir()) {
            return Ok(());
        }
        if !self.make_way(&folder, entry)? {
            return Ok(());
        }
        let Kind::Link(target) = &entry.kind else { return folder.create_dir(path) };
        let partial = entry.name.partial();
        let partial = file_name(&partial)?;
        let _ = folder.remove_file(partial);
        platform::link(&folder, target.path(), partial)?;
        let time =
            || Some(cap_fs_ext::SystemTimeSpec::Absolute(cap_std::time::SystemTime::from_std(entry.modified.system())));
        cap_fs_ext::DirExt::set_symlink_times(&*folder, partial, time(), time())?;
        folder.rename(partial, &folder, path)?;
        lock(&self.summary).copied.push(entry.name.to_string());
        Ok(())
    }

    fn small(&self, entry: &Entry, content: &[u8], last: &mut Option<(PathBuf, Arc<Dir>)>) -> io::Result<()> {
        let parent = entry.name.path().parent().unwrap_or(Path::new(""));
        let folder = match last {
            Some((path, folder)) if path == parent => folder.clone(),
            _ => last.insert((parent.into(), self.parent(&entry.name)?)).1.clone(),
        };
        let mut draft = Draft::start(folder, entry)?;
        self.done.fetch_add(entry.size(), Ordering::Relaxed);
        let written = draft.file.write_all(content).map(|()| content.len() as u64);
        self.finish(entry, &draft, written)
    }

    /// Returns the file's name and outcome, at its end.
    fn large(&self, step: Step) -> Option<(Name, io::Result<()>)> {
        let mut current = lock(&self.large);
        let bytes = match step {
            Step::Open(entry) => {
                let draft = self.parent(&entry.name).and_then(|folder| Draft::start(folder, &entry));
                *current = Some((entry, draft));
                return None;
            }
            Step::Data(bytes) => Ok(bytes),
            Step::Reuse(fingerprint) => {
                let (file, offset, length) = lock(&self.chunks).get(&fingerprint)?.clone();
                let mut bytes = vec![0; length];
                platform::read_at(&file, &mut bytes, offset).map(|()| bytes)
            }
            step => {
                let (entry, draft) = current.take()?;
                let outcome = draft.and_then(|draft| match step {
                    Step::Close(true) => {
                        self.finish(&entry, &draft, draft.file.metadata().map(|written| written.len()))
                    }
                    _ => draft.folder.remove_file(&draft.name),
                });
                return Some((entry.name, outcome));
            }
        };
        let (_, slot) = current.as_mut()?;
        let draft = slot.as_mut().ok()?;
        match bytes.and_then(|bytes| draft.file.write_all(&bytes).map(|()| bytes.len())) {
            Ok(length) => _ = self.done.fetch_add(length as u64, Ordering::Relaxed),
            Err(error) => {
                let _ = draft.folder.remove_file(&draft.name);
                *slot = Err(error);
            }
        }
        None
    }

    /// Puts the draft in the file's place, or else removes it.
    fn finish(&self, entry: &Entry, draft: &Draft, written: io::Result<u64>) -> io::Result<()> {
        let placed = written.and_then(|length| {
            if length != entry.size() {
                return Err(io::Error::other("it did not arrive whole; copy again"));
            }
            set_stamp(&draft.file, entry)?;
            let (folder, name) = (&*draft.folder, file_name(&entry.name)?);
            // Most files are new. Where the file system lacks this call, the name is looked up first.
            if platform::rename_if_new(folder, &draft.name, name) {
                return Ok(Some(()));
            }
            self.make_way(folder, entry)?.then(|| folder.rename(&draft.name, folder, name)).transpose()
        });
        if let Ok(Some(())) = placed {
            let mut summary = lock(&self.summary);
            summary.copied.push(entry.name.to_string());
            summary.bytes += entry.size();
        } else {
            let _ = draft.folder.remove_file(&draft.name);
        }
        placed.map(drop)
    }

    /// Tells whether the entry may take its place. What is there may be ignored here, or newer than the listing.
    fn make_way(&self, folder: &Dir, entry: &Entry) -> io::Result<bool> {
        let path = file_name(&entry.name)?;
        let old = match folder.symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
            old => old?,
        };
        let kind = match () {
            () if old.is_dir() => Kind::Folder,
            () if old.is_file() => Kind::File { size: old.len() },
            () if old.is_symlink() => Kind::Link(Name::of(&folder.read_link_contents(path)?)),
            () => Kind::Special,
        };
        let old = Entry { kind, modified: Time::of(old.modified()?.into_std()), ..entry.clone() };
        match () {
            () if is_same(entry, &old) => lock(&self.summary).unchanged += 1,
            () if !may_replace(entry, &old, self.rules) => lock(&self.summary).kept.push(entry.name.to_string()),
            () if old.kind == Kind::Folder => return folder.remove_dir_all(path).map(|()| true),
            () if entry.kind == Kind::Folder => return folder.remove_file(path).map(|()| true),
            () => return Ok(true),
        }
        Ok(false)
    }

    /// Windows has no modes, and sets no time through a handle that is only for reading.
    fn stamp(&self, entry: &Entry) -> io::Result<()> {
        let is_plain = self.folder.symlink_metadata(entry.name.path()).is_ok_and(|old| old.is_dir() || old.is_file());
        if is_plain && cfg!(unix) { set_stamp(&self.folder.open(entry.name.path())?.into_std(), entry) } else { Ok(()) }
    }

    /// The ignore files may be new, so what they name now is spared.
    fn delete(&self, mut names: Vec<Name>) {
        for partial in names.extract_if(.., |name| name.is_partial()) {
            let _ = self.folder.remove_file(partial.path());
        }
        if !self.rules.delete || names.is_empty() {
            return;
        }
        let listed: HashSet<_> = list(&self.root).entries.into_iter().map(|entry| entry.name).collect();
        for name in names.into_iter().filter(|name| listed.contains(name)) {
            let is_folder = self.folder.symlink_metadata(name.path()).is_ok_and(|old| old.is_dir());
            match if is_folder { self.folder.remove_dir(name.path()) } else { self.folder.remove_file(name.path()) } {
                Ok(()) => lock(&self.summary).deleted.push(name.to_string()),
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
                Err(error) => lock(&self.summary).fail(&name, error),
            }
        }
    }

    fn parent(&self, name: &Name) -> io::Result<Arc<Dir>> {
        self.folder.open_dir(Path::new(".").join(name.path().parent().unwrap_or(Path::new("")))).map(Arc::new)
    }
}

impl Draft {
    fn start(folder: Arc<Dir>, entry: &Entry) -> io::Result<Self> {
        let name = file_name(&entry.name.partial())?.to_owned();
        let create = || folder.open_with(&name, platform::private(OpenOptions::new().write(true).create_new(true)));
        // What an earlier copy left stays readable through its open handle.
        let file = match create() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => folder.remove_file(&name).and_then(|()| create()),
            file => file,
        };
        Ok(Self { file: file?.into_std(), folder, name })
    }
}

fn set_stamp(file: &File, entry: &Entry) -> io::Result<()> {
    // A new file from Windows may be a script.
    platform::set_mode(file, entry.mode.unwrap_or(0o755))?;
    file.set_modified(entry.modified.system())
}

fn file_name(name: &Name) -> io::Result<&Path> {
    name.path().file_name().map(Path::new).ok_or_else(|| io::Error::other("that is no file's name"))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn nothing_is_written_outside_the_target() {
        let outside = tempfile::tempdir().unwrap();
        let victim = outside.path().join("victim");
        std::fs::write(&victim, "mine").unwrap();
        let before = victim.metadata().unwrap().permissions();
        let rules = CopyRules { delete: true, overwrite_newer: true, dry_run: false };
        let target = Target::open(&outside.path().join("target"), rules).unwrap();
        let entry = |name: &Path, kind| Entry { name: Name::of(name), kind, mode: Some(0o4777), modified: Time(1, 0) };
        let file = |name: &Path| entry(name, Kind::File { size: 1 });
        let mut steps = vec![
            Step::Make(entry("up".as_ref(), Kind::Link(Name::of("..".as_ref())))),
            Step::Make(entry("to-victim".as_ref(), Kind::Link(Name::of(&victim)))),
            Step::Stamp(file("to-victim".as_ref())),
            Step::Small(file("to-victim".as_ref()), vec![1]),
        ];
        for name in [victim.as_path(), "../victim".as_ref(), "up/victim".as_ref(), "up/new".as_ref(), "..".as_ref()] {
            steps.extend([
                Step::Small(file(name), vec![1]),
                Step::Make(entry(name, Kind::Folder)),
                Step::Stamp(file(name)),
            ]);
            steps.extend([
                Step::Open(file(name)),
                Step::Data(vec![1]),
                Step::Close(true),
                Step::Delete(vec![Name::of(name)]),
            ]);
        }
        target.apply(steps);
        assert_eq!(
            (std::fs::read(&victim).unwrap(), victim.metadata().unwrap().permissions()),
            (b"mine".into(), before)
        );
        assert_eq!(std::fs::read_dir(outside.path()).unwrap().count(), 2);
        let written = outside.path().join("target/to-victim").symlink_metadata().unwrap();
        assert_eq!((written.is_file(), written.permissions().mode() & 0o7777), (true, 0o777));
        assert_eq!(target.complete(Summary::default()).failed.len(), 15);
    }
}
