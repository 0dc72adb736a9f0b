//! What a folder holds, without what its ignore files name.

use std::fmt;
use std::path::{Component, Path};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use ignore::{WalkBuilder, WalkState};
use serde::{Deserialize, Serialize};

use crate::platform;

/// Starts the name of a file that is still being written.
pub const PARTIAL: &str = ".dbg-partial-";

/// A path as its bytes, which need not be text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(#[serde(with = "serde_bytes")] Vec<u8>);

impl Name {
    pub fn of(path: &Path) -> Self {
        Self(platform::bytes_of(path))
    }

    pub fn path(&self) -> &Path {
        platform::path_of(&self.0)
    }

    /// Where the file is written before it takes its place.
    pub fn partial(&self) -> Self {
        let digest = dbg_protocol::sha256(&self.0);
        Self::of(&self.path().with_file_name(format!("{PARTIAL}{}", hex::encode(&digest[..8]))))
    }

    pub fn is_partial(&self) -> bool {
        self.path().file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PARTIAL.as_bytes()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().display().fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Folder,
    File {
        size: u64,
    },
    Link(Name),
    /// A socket, pipe or device.
    Special,
}

/// Seconds and nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Time(pub i64, pub u32);

impl Time {
    pub fn of(time: SystemTime) -> Self {
        let since = time.duration_since(SystemTime::UNIX_EPOCH);
        let nanoseconds =
            since.map_or_else(|before| -(before.duration().as_nanos() as i128), |own| own.as_nanos() as i128);
        Self(nanoseconds.div_euclid(1_000_000_000) as i64, nanoseconds.rem_euclid(1_000_000_000) as u32)
    }

    /// Some file systems keep less of a time than they were given.
    pub fn survives_as(self, stored: Self) -> bool {
        let cut = |unit: u32| stored.1 == self.1 / unit * unit;
        self.0 == stored.0 && [1, 100, 1000, 1_000_000_000].into_iter().any(cut)
    }

    pub fn system(self) -> SystemTime {
        let seconds = Duration::from_secs(self.0.unsigned_abs());
        let epoch = SystemTime::UNIX_EPOCH;
        let whole = if self.0 < 0 { epoch.checked_sub(seconds) } else { epoch.checked_add(seconds) };
        whole.and_then(|whole| whole.checked_add(Duration::from_nanos(self.1.into()))).unwrap_or(epoch)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: Name,
    pub kind: Kind,
    /// Windows has none.
    pub mode: Option<u32>,
    pub modified: Time,
}

impl Entry {
    pub fn size(&self) -> u64 {
        if let Kind::File { size } = self.kind { size } else { 0 }
    }

    /// The target of a link that leads out of `root`, directly or through other links.
    pub fn outward_target(&self, root: &Path) -> Option<&Name> {
        let Kind::Link(target) = &self.kind else { return None };
        let step = |depth: usize, part| match part {
            Component::Normal(_) => Some(depth + 1),
            Component::CurDir => Some(depth),
            Component::ParentDir => depth.checked_sub(1),
            _ => None,
        };
        let inside = target.path().components().try_fold(self.name.path().components().count() - 1, step).is_some();
        let resolves_outside = || root.join(self.name.path()).canonicalize().is_ok_and(|real| !real.starts_with(root));
        (!inside || resolves_outside()).then_some(target)
    }
}

#[derive(Default)]
pub struct Listing {
    /// Sorted, so that a folder precedes its contents.
    pub entries: Vec<Entry>,
    pub unreadable: Vec<String>,
}

/// `root` has no links in it. None below it is followed.
pub fn list(root: &Path) -> Listing {
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false)
        .parents(false)
        .git_global(false)
        .git_exclude(false)
        .require_git(false)
        .add_custom_ignore_filename(".dbgignore");
    walk.filter_entry(|entry| entry.file_name() != ".git");
    let listing = Mutex::new(Listing::default());
    walk.build_parallel().run(|| {
        Box::new(|found| {
            let entry = found.map_err(anyhow::Error::from).and_then(|found| describe(root, &found));
            let mut listing = listing.lock().expect("nothing panics under this lock");
            match entry {
                Ok(entry) => listing.entries.extend(entry),
                Err(error) => listing.unreadable.push(error.to_string()),
            }
            WalkState::Continue
        })
    });
    let mut listing = listing.into_inner().expect("nothing panics under this lock");
    listing.entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    listing
}

fn describe(root: &Path, found: &ignore::DirEntry) -> anyhow::Result<Option<Entry>> {
    if found.depth() == 0 {
        return Ok(None);
    }
    let metadata = found.metadata()?;
    let kind = match metadata.file_type() {
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_file() => Kind::File { size: metadata.len() },
        kind if kind.is_symlink() => Kind::Link(Name::of(&found.path().read_link()?)),
        _ => Kind::Special,
    };
    let (name, modified) = (Name::of(found.path().strip_prefix(root)?), Time::of(metadata.modified()?));
    Ok(Some(Entry { name, kind, mode: platform::mode_of(&metadata), modified }))
}
