//! Intel's EU debug switch. Changing it resets the card, so it is changed as seldom as possible.
//!
//! Each dbg job on a node holds a shared lock on one file, which lists the switches that dbg has
//! turned on. Whoever gets the lock alone turns them off. A job that is killed drops its lock.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::StreamExt;

use super::tenants::other_work;
use crate::environment::host_name;
use crate::role;
use crate::scheduler::nodes::Nodes;

/// Below a card's folder: those of i915, of Xe, and of Xe's preliminary interface.
const FILES: [&str; 3] = ["prelim_enable_eu_debug", "device/enable_eudebug", "device/prelim_enable_eudebug"];
/// How long a debugger that was just ended may take to let go of the driver.
const BUSY: Duration = Duration::from_secs(3);
const NODES_AT_ONCE: usize = 64;
/// Not for users: what a job's end does on a node whose agent was killed first.
pub(crate) const RESTORE: &str = "restore";

struct Switch {
    card: String,
    path: PathBuf,
}

fn switches() -> Vec<Switch> {
    let switch = |entry: std::fs::DirEntry| {
        let card = entry.file_name().into_string().ok()?;
        card.strip_prefix("card")?.parse::<u32>().ok()?;
        Some(Switch { card, path: FILES.iter().map(|file| entry.path().join(file)).find(|path| path.exists())? })
    };
    let mut all: Vec<_> =
        std::fs::read_dir("/sys/class/drm").into_iter().flatten().flatten().filter_map(switch).collect();
    all.sort_by_key(|switch| (switch.card.len(), switch.card.clone()));
    all
}

pub(crate) fn has_switches() -> bool {
    !switches().is_empty()
}

fn needed_switches() -> Result<Vec<Switch>> {
    let all = switches();
    ensure!(
        !all.is_empty(),
        "no card has an EU debug switch under /sys/class/drm; that needs an Intel GPU with Intel's i915 driver, or Xe with eudebug"
    );
    Ok(all)
}

impl Switch {
    fn is_on(&self) -> Result<bool> {
        let value =
            std::fs::read_to_string(&self.path).with_context(|| format!("cannot read {}", self.path.display()))?;
        Ok(value.trim() != "0")
    }

    async fn set(&self, on: bool) -> Result<()> {
        let deadline = Instant::now() + BUSY;
        while self.is_on()? != on {
            let Err(error) = tokio::fs::write(&self.path, if on { "1\n" } else { "0\n" }).await else { break };
            let cause = match error.raw_os_error() {
                Some(libc::EBUSY) if Instant::now() < deadline => {
                    tokio::time::sleep(BUSY / 30).await;
                    continue;
                }
                Some(libc::EBUSY) => "a debugger is still connected; end it first",
                Some(libc::EPERM) => "the driver forbids debugging, as it does under SR-IOV; ask the site",
                _ => "ask the site to let jobs write that file, or to boot with i915.debug_eu=1",
            };
            bail!("{} refuses: cannot write {}: {error}; {cause}", self.card, self.path.display());
        }
        Ok(())
    }
}

fn cards(switches: &[&Switch]) -> String {
    switches.iter().map(|switch| switch.card.as_str()).collect::<Vec<_>>().join(", ")
}

/// A job's claim on the node's switches.
pub(crate) struct Lease(File);

impl Lease {
    fn path() -> String {
        // Not /tmp, which schedulers give each job its own of.
        format!("/dev/shm/dbg-eu-debug-{}", rustix::process::geteuid().as_raw())
    }

    pub async fn take() -> Result<Self> {
        let take = || loop {
            let mut options = File::options();
            let file = options
                .read(true)
                .append(true)
                .create(true)
                .mode(0o600)
                .custom_flags(libc::O_NOFOLLOW)
                .open(Self::path())?;
            if file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
                return Err(io::Error::other("it belongs to another user"));
            }
            file.lock_shared()?;
            // The last holder may have removed it meanwhile.
            if file.metadata()?.nlink() > 0 {
                return Ok(Self(file));
            }
        };
        tokio::task::spawn_blocking(take).await?.with_context(|| format!("cannot use {}", Self::path()))
    }

    /// Returns what it did, in words. `attached` if the job is running already.
    pub async fn switch_on(&mut self, attached: bool) -> Result<String> {
        let all = needed_switches()?;
        let mut off = Vec::new();
        for switch in &all {
            off.extend((!switch.is_on()?).then_some(switch));
        }
        if off.is_empty() {
            return Ok(format!("EU debug is on already for {}", cards(&all.iter().collect::<Vec<_>>())));
        }
        let resets = format!("EU debug is off for {}, and switching it on resets the GPU", cards(&off));
        ensure!(
            !attached,
            "{resets} under the running job. Run `dbg eu-debug on` before a job that you may attach to; --engine gdb attaches to the host code alone"
        );
        if let Some(work) = other_work(&[]).await {
            bail!("{resets}, but the node is shared: {work}. If that is safe, run `dbg eu-debug on` first");
        }
        for switch in &off {
            writeln!(self.0, "{}", switch.card)?;
            switch.set(true).await?;
        }
        Ok(format!("EU debug was switched on for {}", cards(&off)))
    }

    /// Tells whether no other job holds one.
    fn is_last(&self) -> Result<bool> {
        self.0.unlock()?;
        Ok(self.0.try_lock().is_ok() && self.0.metadata()?.nlink() > 0)
    }

    /// Returns what it did, if there was anything to restore. `own` are this job's processes.
    pub async fn restore(mut self, own: &[i32]) -> Result<Option<String>> {
        let (last, mut listed) = (self.is_last()?, String::new());
        self.0.rewind().and_then(|()| self.0.read_to_string(&mut listed))?;
        let all = switches();
        let is_ours =
            |switch: &&Switch| listed.lines().any(|card| card == switch.card) && switch.is_on().unwrap_or(false);
        let ours: Vec<_> = all.iter().filter(is_ours).collect();
        if !last {
            return Ok(
                (!ours.is_empty()).then(|| "EU debug is left on for another dbg job, which will restore it".into())
            );
        }
        if !ours.is_empty()
            && let Some(work) = other_work(own).await
        {
            return Ok(Some(format!(
                "EU debug is left on, since a reset could hit other work: {work}. `dbg eu-debug off` restores it"
            )));
        }
        for switch in &ours {
            switch.set(false).await.map_err(|error| anyhow!("EU debug is left on: {error:#}"))?;
        }
        std::fs::remove_file(Self::path())?;
        Ok((!ours.is_empty()).then(|| format!("EU debug is off again for {}", cards(&ours))))
    }
}

/// One node's part of `dbg eu-debug`. Prints one line, and returns the status to exit with.
pub async fn run_here(order: &str) -> i32 {
    let outcome = carry_out(order).await;
    match &outcome {
        Ok(None) => {}
        Ok(Some(text)) => println!("{}: {text}", host_name()),
        Err(error) => println!("{}: {error:#}", host_name()),
    }
    outcome.is_err().into()
}

async fn carry_out(order: &str) -> Result<Option<String>> {
    if order == RESTORE {
        return Lease::take().await?.restore(&[]).await;
    }
    let all = needed_switches()?;
    if order != "status" {
        // What the user has set by hand, no job restores.
        let lease = Lease::take().await?;
        let last = lease.is_last()?;
        ensure!(last || order == "on", "a dbg job is using EU debug; end that first");
        if last {
            std::fs::remove_file(Lease::path())?
        } else {
            lease.0.set_len(0)?
        }
        for switch in &all {
            switch.set(order == "on").await?;
        }
    }
    let state = |switch: &Switch| Ok(format!("{} {}", switch.card, if switch.is_on()? { "on" } else { "off" }));
    Ok(Some(all.iter().map(state).collect::<Result<Vec<_>>>()?.join(", ")))
}

/// `dbg eu-debug`: the lines of all nodes of this job, and whether each succeeded.
pub async fn run_everywhere(order: &str) -> Result<(Vec<String>, bool)> {
    run_on(&Nodes::own(), order).await
}

pub(crate) async fn run_on(nodes: &Nodes, order: &str) -> Result<(Vec<String>, bool)> {
    let words = [std::env::current_exe()?.into(), role::EU_DEBUG.into(), order.into()];
    let run = |command| tokio::process::Command::from(command).kill_on_drop(true).output();
    let mut outputs = futures_util::stream::iter(nodes.commands(&words)).map(run).buffered(NODES_AT_ONCE);
    let (mut lines, mut succeeded) = (Vec::new(), true);
    while let Some(output) = outputs.next().await {
        let output = output.context("cannot reach the job's nodes")?;
        succeeded &= output.status.success();
        let said = if output.stdout.is_empty() && !output.status.success() { &output.stderr } else { &output.stdout };
        lines.extend(String::from_utf8_lossy(said).lines().map(String::from));
    }
    lines.sort();
    Ok((lines, succeeded))
}
