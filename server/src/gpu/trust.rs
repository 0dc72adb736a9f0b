//! Whether anyone but the user and root could replace a program.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::environment::ask;

const STICKY: u32 = 0o1000;

/// Checks the file, each folder above it, and the same for each link on the way. The path must resolve.
pub async fn check(path: &Path) -> Result<()> {
    path.canonicalize()?;
    let mut paths = vec![std::path::absolute(path)?];
    while let Some(path) = paths.pop() {
        for part in path.ancestors() {
            let metadata = part.symlink_metadata().with_context(|| format!("cannot examine {}", part.display()))?;
            let owner = metadata.uid();
            ensure!(
                owner == 0 || owner == rustix::process::geteuid().as_raw(),
                "{} belongs to user {owner}",
                part.display()
            );
            if metadata.is_symlink() {
                paths.push(part.parent().unwrap_or(part).canonicalize()?.join(part.read_link()?));
            // In a sticky folder, only its owner can replace an entry.
            } else if !(metadata.is_dir() && metadata.mode() & STICKY != 0) {
                ensure!(metadata.mode() & 0o002 == 0, "everyone may write to {}", part.display());
                ensure!(
                    metadata.mode() & 0o020 == 0 || is_group_private(part, &metadata).await,
                    "group {} may write to {}",
                    metadata.gid(),
                    part.display()
                );
            }
        }
    }
    Ok(())
}

/// Many systems give each user a group of the same name, and let it write.
async fn is_group_private(path: &Path, metadata: &Metadata) -> bool {
    // With an access list, the group's bits stand for all that it names.
    if rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok() {
        return false;
    }
    if metadata.gid() == 0 {
        return true;
    }
    let user = ask("id", &["-un"]).await.unwrap_or_default();
    let group = ask("getent", &["group", &metadata.gid().to_string()]).await.unwrap_or_default();
    matches!(group.split(':').collect::<Vec<_>>()[..], [name, _, _, members] if name == user && (members.is_empty() || members == user))
}
