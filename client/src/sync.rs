//! `dbg sync`, and the copy that precedes a job.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use dbg_files::Summary;
use dbg_protocol::frame;
use dbg_protocol::relay::{CopyRules, ToRelay};
use futures_util::SinkExt;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::{self, Direction, SourceArgs};
use crate::login;
use crate::profile::{Profile, Profiles};
use crate::terminal::{harmless, note};

/// So many names of a kind are shown, except in a dry run.
const LISTED: usize = 10;

pub async fn run(sync: cli::Sync) -> Result<i32> {
    ensure!(sync.direction != Direction::Off, "the direction is push or pull");
    let profile = Profiles::load()?.get(&sync.profile)?;
    let rules = CopyRules { dry_run: sync.dry_run, delete: sync.delete, overwrite_newer: sync.overwrite_newer };
    let summary = copy(&sync.profile, &profile, sync.direction, &sync.local, &sync.remote, rules).await?;
    crate::terminal::print(&harmless(&describe(&summary, rules)))?;
    Ok((!summary.failed.is_empty()).into())
}

/// Copies what the options or the profile say. `folder` is the job's working folder.
pub async fn before_job(name: &str, profile: &Profile, sources: &SourceArgs, folder: &str) -> Result<()> {
    let direction = sources.sync.or(profile.sync).unwrap_or(Direction::Off);
    if direction == Direction::Off {
        return Ok(());
    }
    let all = profile.checkouts(sources);
    if all.is_empty() && sources.sync.is_some() {
        bail!("--sync needs a folder to copy; name it with --source");
    }
    for (index, checkout) in all.iter().enumerate() {
        let Some(remote) = checkout.remote.as_deref().or((index == 0).then_some(folder)) else { continue };
        // A whole home is nobody's source folder, and pushing into it could replace start-up files.
        ensure!(
            !matches!(remote.trim_end_matches('/'), "" | "~" | "."),
            "say where the sources belong on the cluster, with --remote-source or --cwd"
        );
        let summary = copy(name, profile, direction, &checkout.path(), remote, CopyRules::default()).await?;
        note(&describe(&summary, CopyRules::default()));
        ensure!(summary.failed.is_empty(), "the sources could not all be copied; mend that, or pass --sync off");
    }
    Ok(())
}

async fn copy(
    name: &str,
    profile: &Profile,
    direction: Direction,
    local: &Path,
    remote: &str,
    rules: CopyRules,
) -> Result<Summary> {
    let pull = direction == Direction::Pull;
    let mut relay = login::open(name, profile, |_| {}).await?;
    relay.send(ToRelay::Copy { folder: remote.into(), pull, rules }).await?;
    let style = ProgressStyle::with_template("Copying {wide_bar} {bytes} of {total_bytes}, {eta} left")
        .context("the template is valid")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let progress = |done, total| {
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        })
    };
    match pull {
        true => dbg_files::receive(frame::unframe(relay), local.into(), rules, progress).await,
        false => dbg_files::send(frame::unframe(relay), local.into(), rules, progress).await,
    }
}

fn describe(summary: &Summary, rules: CopyRules) -> String {
    let (mut lines, limit) = (Vec::new(), if rules.dry_run { usize::MAX } else { LISTED });
    let mut list = |label: &str, names: Vec<String>| {
        lines.extend(names.iter().take(limit).map(|name| format!("{label:7} {}", name.replace('\n', "\\n"))));
        lines.extend((names.len() > limit).then(|| format!("{label:7} … and {} more", names.len() - limit)));
    };
    if rules.dry_run {
        list("copy", summary.copied.clone());
    }
    list(if rules.dry_run { "delete" } else { "deleted" }, summary.deleted.clone());
    list("kept", summary.kept.clone());
    list(
        "link",
        summary
            .outward
            .iter()
            .map(|(name, target)| format!("{name} leads out of the source, to {target}; only the link travels"))
            .collect(),
    );
    list("FAILED", summary.failed.iter().map(|(name, cause)| format!("{name}: {cause}")).collect());
    let files = format!(
        "{} file{} ({}",
        summary.copied.len(),
        if summary.copied.len() == 1 { "" } else { "s" },
        HumanBytes(summary.bytes)
    );
    lines.push(match rules.dry_run {
        true => format!("Would copy {files}); {} unchanged.", summary.unchanged),
        false => format!("Copied {files}, sent as {}); {} unchanged.", HumanBytes(summary.sent), summary.unchanged),
    });
    if !summary.kept.is_empty() {
        lines.push("What was kept is newer at the target, or of another kind. `dbg sync --overwrite-newer` replaces the first, and with --delete the second.".into());
    }
    lines.join("\n")
}
