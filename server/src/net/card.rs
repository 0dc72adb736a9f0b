//! Cards: private files in a shared folder, by which jobs and relays find each other.
//!
//! Shared file systems lack locks and change notification, and they cache. So a card
//! appears by rename, never changes, and is found by polling.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};

use super::door::Invitation;
use crate::sys::process::Handle;

/// Kind to a file server that all users of the cluster share.
pub const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub const REMEDY: &str =
    "set DBG_SHARED_DIR in the job, and shared-dir in the profile, to a folder that all nodes can use";

#[derive(Clone, Copy)]
pub enum Kind {
    /// A session that offers itself to desktops.
    Job,
    /// A session that only its own agents should find.
    Local,
    Relay,
}

impl Kind {
    fn prefix(self) -> &'static str {
        match self {
            Kind::Job => "job-",
            Kind::Local => "local-",
            Kind::Relay => "relay-",
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Card {
    protocol: u32,
    /// Left unparsed until the protocol is known to fit.
    invitation: serde_json::Value,
    owner: Option<Owner>,
}

/// The process that has posted a card.
#[derive(Clone, Serialize, Deserialize)]
pub struct Owner {
    /// Tells apart the sets of process ids: of nodes, of their boots and of their containers.
    place: String,
    process: Handle,
}

impl Owner {
    pub fn this_process() -> Option<Self> {
        let (boot, processes) =
            (fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?, fs::read_link("/proc/self/ns/pid").ok()?);
        Some(Self {
            place: format!("{} {}", boot.trim(), processes.display()),
            process: Handle::of(std::process::id() as i32)?,
        })
    }

    /// `None` if it is not among this process's neighbours.
    pub fn nearby(&self) -> Option<Handle> {
        (Self::this_process()?.place == self.place).then_some(self.process)
    }
}

pub fn owner(path: &Path) -> Option<Owner> {
    serde_json::from_slice::<Card>(&fs::read(path).ok()?).ok()?.owner
}

#[derive(Clone, PartialEq)]
pub struct Folder(PathBuf);

impl Folder {
    /// In `shared`, or else `DBG_SHARED_DIR`, or else the home folder.
    pub fn locate(shared: Option<&str>) -> Result<Self> {
        let home = || std::env::home_dir().with_context(|| format!("there is no home folder; {REMEDY}"));
        let variable = std::env::var_os("DBG_SHARED_DIR").filter(|value| !value.is_empty());
        let base = match shared.map(PathBuf::from).or(variable.map(PathBuf::from)) {
            None => home()?,
            Some(path) => match path.strip_prefix("~") {
                Ok(rest) => home()?.join(rest),
                Err(_) => std::path::absolute(path)?,
            },
        };
        // The user id keeps apart the members of a project who name the same folder.
        Ok(Self(base.join(format!(".dbg-cards-{}", rustix::process::geteuid().as_raw()))))
    }

    pub fn base(&self) -> &Path {
        self.0.parent().expect("it was made by a join")
    }

    /// The card goes away with the returned path.
    pub fn post(&self, kind: Kind, invitation: &Invitation) -> Result<TempPath> {
        let is_stale =
            |card: &PathBuf| owner(card).and_then(|owner| owner.nearby()).is_some_and(|process| process.has_ended());
        let all = [Kind::Job, Kind::Local, Kind::Relay].into_iter().flat_map(|kind| self.list(kind));
        all.filter(is_stale).for_each(|card| drop(fs::remove_file(card)));
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            check_private(&self.0, &fs::metadata(&self.0)?, 0o022)?;
            let card = Card {
                protocol: dbg_protocol::VERSION,
                invitation: serde_json::to_value(invitation)?,
                owner: Owner::this_process(),
            };
            let mut file = NamedTempFile::new_in(&self.0)?;
            file.write_all(&serde_json::to_vec(&card)?)?;
            let path = self.0.join(format!("{}{}", kind.prefix(), name(invitation)));
            // Closing is what sends the content to an NFS server, so it comes first.
            file.into_temp_path().persist(&path)?;
            anyhow::Ok(TempPath::try_from_path(path)?)
        };
        write().map_err(|error| anyhow::anyhow!("cannot write to {}: {error}; {REMEDY}", self.base().display()))
    }

    pub fn list(&self, kind: Kind) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(kind.prefix()))
            .map(|entry| entry.path())
            .collect()
    }
}

/// A short public name for whoever posted the invitation.
pub fn name(invitation: &Invitation) -> &str {
    invitation.fingerprint.get(..12).unwrap_or_default()
}

pub fn read(path: &Path) -> Result<Invitation> {
    let file = File::open(path)?;
    check_private(path, &file.metadata()?, 0o077)?;
    let card: Card = serde_json::from_reader(BufReader::new(file))?;
    ensure!(
        card.protocol == dbg_protocol::VERSION,
        "{} is from another version of dbg; start the job with ~/.local/bin/dbg, which `dbg profile test` keeps current",
        path.display()
    );
    Ok(serde_json::from_value(card.invitation)?)
}

/// Reads a card that another node has just posted.
pub async fn read_fresh(path: &Path) -> Result<Invitation> {
    let folder = path.parent().context("a card has a folder")?;
    for _ in 0..10 {
        match read(path) {
            Err(error)
                if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::NotFound) => {}
            other => return other,
        }
        // Writing to a folder makes an NFS client forget what it has cached about it.
        drop(NamedTempFile::new_in(folder));
        tokio::time::sleep(POLL_INTERVAL / 2).await;
    }
    anyhow::bail!("{} cannot see {}; {REMEDY}", crate::environment::host_name(), folder.display())
}

pub fn check_private(path: &Path, metadata: &fs::Metadata, forbidden: u32) -> Result<()> {
    ensure!(
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & forbidden == 0,
        "{} belongs to another user or is open to others",
        path.display()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::door::{Door, Reach};

    #[tokio::test]
    async fn damaged_cards_make_no_panic() {
        let (home, door) = (tempfile::tempdir().unwrap(), Door::open(Reach::ThisHost).await.unwrap());
        let card = Folder::locate(home.path().to_str()).unwrap().post(Kind::Job, &door.invitation).unwrap();
        crate::mutants::assert_mixed(crate::mutants::of(&[&fs::read_to_string(&card).unwrap()]).take(5000).map(
            |text| {
                fs::write(&card, text).unwrap();
                read(&card).inspect(|invitation| _ = name(invitation)).is_ok()
            },
        ));
    }
}
