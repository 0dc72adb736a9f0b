//! Decides what travels, from the two listings.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use dbg_protocol::relay::CopyRules;

use crate::Summary;
use crate::chunks::LARGE;
use crate::listing::{Entry, Kind, Listing, Name};

#[derive(Default)]
pub struct Plan {
    /// Folders and links.
    pub make: Vec<Entry>,
    pub files: Vec<Entry>,
    /// The large ones among them of which the receiver has a version, or a part.
    pub bases: Vec<Name>,
    pub delete: Vec<Name>,
    /// Folders come after their contents, since writing those changes their times.
    pub stamp: Vec<Entry>,
    pub summary: Summary,
}

impl Plan {
    pub fn new(root: &Path, mut source: Listing, target: &[Entry], rules: CopyRules) -> Self {
        let mut plan = Self::default();
        let there: HashMap<_, _> = target.iter().map(|entry| (&entry.name, entry)).collect();
        for entry in source.entries.iter_mut().filter(|entry| entry.mode.is_none()) {
            entry.mode =
                there.get(&entry.name).filter(|old| !matches!(old.kind, Kind::Link(_))).and_then(|old| old.mode);
        }
        let (mut blocked, mut folders) = (HashSet::<&Path>::new(), Vec::new());
        for entry in source.entries.iter().filter(|entry| entry.kind != Kind::Special && !entry.name.is_partial()) {
            if !blocked.is_empty() && entry.name.path().ancestors().any(|folder| blocked.contains(folder)) {
                continue;
            }
            let outward = entry.outward_target(root).map(|target| (entry.name.to_string(), target.to_string()));
            plan.summary.outward.extend(outward);
            match there.get(&entry.name) {
                Some(old) if old.kind == Kind::Folder && entry.kind == Kind::Folder => {
                    folders.push((entry, Some(*old)))
                }
                Some(old) if is_same(entry, old) => {
                    plan.summary.unchanged += 1;
                    plan.stamp.extend(
                        (old.mode != entry.mode && !matches!(entry.kind, Kind::Link(_))).then(|| entry.clone()),
                    );
                }
                Some(old) if !may_replace(entry, old, rules) => {
                    plan.summary.kept.push(entry.name.to_string());
                    blocked.insert(entry.name.path());
                }
                _ if entry.kind == Kind::Folder => {
                    plan.make.push(entry.clone());
                    folders.push((entry, None));
                }
                _ if matches!(entry.kind, Kind::Link(_)) => plan.make.push(entry.clone()),
                old => {
                    let has_basis =
                        entry.size() >= LARGE && (old.is_some() || there.contains_key(&entry.name.partial()));
                    plan.bases.extend(has_basis.then(|| entry.name.clone()));
                    plan.files.push(entry.clone());
                }
            }
        }

        // What could not be read is not known to be gone.
        let deletes = rules.delete && source.unreadable.is_empty();
        let here: HashSet<_> = source.entries.iter().map(|entry| &entry.name).collect();
        let is_spare = |entry: &&Entry| entry.name.is_partial() || (deletes && !here.contains(&entry.name));
        let is_blocked = |entry: &&Entry| entry.name.path().ancestors().any(|folder| blocked.contains(folder));
        plan.delete = target
            .iter()
            .rev()
            .filter(is_spare)
            .filter(|entry| !is_blocked(entry))
            .map(|entry| entry.name.clone())
            .collect();
        let written = plan.make.iter().chain(&plan.files).map(|entry| &entry.name).chain(&plan.delete);
        let touched: HashSet<_> = written.filter_map(|name| name.path().parent()).collect();
        let is_due = |(new, old): &(&Entry, Option<&Entry>)| {
            old.is_none_or(|old| old.mode != new.mode) || touched.contains(new.name.path())
        };
        let folders: Vec<_> = folders.into_iter().rev().filter(is_due).map(|(entry, _)| entry.clone()).collect();
        plan.stamp.extend(folders);
        plan.summary.failed.extend(source.unreadable.iter().map(|cause| (".".into(), cause.clone())));
        plan
    }

    pub fn is_empty(&self) -> bool {
        self.make.is_empty() && self.files.is_empty() && self.delete.is_empty() && self.stamp.is_empty()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(Entry::size).sum()
    }

    /// The summary of a dry run.
    pub fn foresee(self) -> Summary {
        let copied = self.make.iter().filter(|entry| entry.kind != Kind::Folder).chain(&self.files);
        Summary {
            copied: copied.map(|entry| entry.name.to_string()).collect(),
            deleted: self.delete.iter().filter(|name| !name.is_partial()).map(Name::to_string).collect(),
            bytes: self.bytes(),
            ..self.summary
        }
    }
}

pub fn is_same(new: &Entry, old: &Entry) -> bool {
    new.kind == old.kind && (matches!(new.kind, Kind::Link(_)) || new.modified.survives_as(old.modified))
}

/// Replacing a folder, or a file by something else, would delete it.
pub fn may_replace(new: &Entry, old: &Entry, rules: CopyRules) -> bool {
    match std::mem::discriminant(&new.kind) == std::mem::discriminant(&old.kind) {
        true => rules.overwrite_newer || old.modified <= new.modified,
        false => rules.delete && rules.overwrite_newer,
    }
}
