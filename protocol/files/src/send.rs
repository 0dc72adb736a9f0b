//! The end that has the source.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use dbg_protocol::frame::{self, Link, Pipe};
use dbg_protocol::packed::Packed;
use dbg_protocol::relay::CopyRules;
use futures_util::SinkExt;
use tokio::sync::mpsc::{Sender, channel};

use crate::chunks::{Fingerprint, LARGE, chunks};
use crate::listing::{Entry, Name, list};
use crate::pace::Pace;
use crate::plan::Plan;
use crate::wire::{Step, ToReceiver, ToSender};
use crate::{Summary, blocking};

/// Before compression.
const BATCH: usize = 256 << 10;

/// `progress` hears of the bytes done, and of all.
pub async fn send(pipe: Pipe, root: PathBuf, rules: CopyRules, progress: impl Fn(u64, u64)) -> Result<Summary> {
    let mut link = frame::link(pipe);
    let outcome = converse(&mut link, root, rules, progress).await;
    if let Err(error) = &outcome {
        let _ = link.send(ToReceiver::Failed(format!("{error:#}"))).await;
    }
    outcome
}

async fn converse(
    link: &mut Link<ToSender, ToReceiver>,
    root: PathBuf,
    rules: CopyRules,
    progress: impl Fn(u64, u64),
) -> Result<Summary> {
    let (root, folder) = open(&root).with_context(|| format!("cannot read the folder {}", root.display()))?;
    let walked = root.clone();
    let (source, target) = tokio::join!(blocking(move || list(&walked)), hear(link));
    let ToSender::Has(target) = target? else { bail!("the other end did not list its files") };
    let mut plan = Plan::new(&root, source, &target.open()?, rules);
    if rules.dry_run || plan.is_empty() {
        let summary = plan.foresee();
        link.send(ToReceiver::End(Packed::new(&summary))).await?;
        return Ok(summary);
    }

    let (total, bases) = (plan.bytes(), std::mem::take(&mut plan.bases));
    link.send(ToReceiver::Begin { bytes: total, bases: bases.clone() }).await?;
    let mut known = HashMap::new();
    if !bases.is_empty() {
        let ToSender::Chunks(lists) = hear(link).await? else { bail!("the other end did not describe its files") };
        known.extend(bases.into_iter().zip(lists.into_iter().map(HashSet::from_iter)));
    }
    let (batches, mut ready) = channel(8);
    let near = Arc::new(AtomicBool::new(false));
    let reader = Reader { folder, batches, near: near.clone(), steps: Vec::new(), size: 0, done: 0 };
    let reading = tokio::task::spawn_blocking(move || reader.run(plan, &known));
    let (mut pace, mut sent) = (Pace::new(Instant::now()), 0);
    loop {
        tokio::select! {
            biased;
            message = hear(link) => {
                message?;
                pace.taken(Instant::now());
                near.store(pace.is_near(), Ordering::Relaxed);
            }
            batch = ready.recv(), if pace.has_room() => {
                let Some((steps, done)) = batch else { break };
                pace.sent(steps.size(), Instant::now());
                sent += steps.size() as u64;
                link.send(ToReceiver::Steps(steps)).await?;
                progress(done, total);
            }
        }
    }
    link.send(ToReceiver::End(Packed::new(&Summary { sent, ..reading.await? }))).await?;
    loop {
        if let ToSender::Done(summary) = hear(link).await? {
            return Ok(summary.open()?);
        }
    }
}

/// Nothing outside the returned folder can be opened through it, even if a link has appeared since the listing.
fn open(root: &Path) -> io::Result<(PathBuf, Dir)> {
    let root = root.canonicalize()?;
    std::fs::read_dir(&root)?;
    Dir::open_ambient_dir(&root, cap_std::ambient_authority()).map(|folder| (root, folder))
}

async fn hear(link: &mut Link<ToSender, ToReceiver>) -> Result<ToSender> {
    match frame::receive(link).await.context("the copy was cut off; run it again to go on")? {
        ToSender::Failed(cause) => bail!("{cause}"),
        message => Ok(message),
    }
}

/// Turns a plan into batches of steps, each with the bytes done by then.
struct Reader {
    folder: Dir,
    batches: Sender<(Packed<Vec<Step>>, u64)>,
    near: Arc<AtomicBool>,
    steps: Vec<Step>,
    size: usize,
    done: u64,
}

impl Reader {
    fn run(mut self, mut plan: Plan, known: &HashMap<Name, HashSet<Fingerprint>>) -> Summary {
        // The first batch is small, and so tells the link's own round trip.
        self.steps.extend(plan.make.into_iter().map(Step::Make));
        self.flush();
        let (large, small): (Vec<_>, Vec<_>) = plan.files.into_iter().partition(|entry| entry.size() >= LARGE);
        for entry in small.iter().chain(&large) {
            if self.batches.is_closed() {
                return plan.summary;
            }
            if large.first().is_some_and(|first| first.name == entry.name) {
                self.flush();
            }
            let read = if entry.size() < LARGE { self.small(entry) } else { self.large(entry, known.get(&entry.name)) };
            read.unwrap_or_else(|error| plan.summary.fail(&entry.name, format!("{error:#}")));
        }
        self.flush();
        self.steps.extend([Step::Delete(plan.delete)].into_iter().chain(plan.stamp.into_iter().map(Step::Stamp)));
        self.flush();
        plan.summary
    }

    fn small(&mut self, entry: &Entry) -> Result<()> {
        let mut content = Vec::with_capacity(entry.size() as usize + 1);
        self.folder.open(entry.name.path())?.take(entry.size() + 1).read_to_end(&mut content)?;
        ensure!(content.len() as u64 == entry.size(), CHANGED);
        self.push(entry.size(), content.len(), Step::Small(entry.clone(), content));
        Ok(())
    }

    fn large(&mut self, entry: &Entry, known: Option<&HashSet<Fingerprint>>) -> Result<()> {
        let file = self.folder.open(entry.name.path())?.into_std();
        self.steps.push(Step::Open(entry.clone()));
        let read = self.content(&file, known).and_then(|()| {
            let now = file.metadata()?;
            ensure!(now.len() == entry.size() && now.modified()? == entry.modified.system(), CHANGED);
            Ok(())
        });
        self.steps.push(Step::Close(read.is_ok()));
        read
    }

    fn content(&mut self, file: &std::fs::File, known: Option<&HashSet<Fingerprint>>) -> Result<()> {
        let Some(known) = known else {
            while !self.batches.is_closed() {
                let mut bytes = Vec::with_capacity(BATCH);
                match file.take(BATCH as u64).read_to_end(&mut bytes)? {
                    0 => break,
                    length => self.push(length as u64, length, Step::Data(bytes)),
                }
            }
            return Ok(());
        };
        for chunk in chunks(file) {
            let (_, fingerprint, bytes) = chunk?;
            match known.contains(&fingerprint) {
                _ if self.batches.is_closed() => break,
                true => self.push(bytes.len() as u64, BATCH / 256, Step::Reuse(fingerprint)),
                false => self.push(bytes.len() as u64, bytes.len(), Step::Data(bytes)),
            }
        }
        Ok(())
    }

    /// The step stands for `done` bytes of the source, and fills `size` of the batch.
    fn push(&mut self, done: u64, size: usize, step: Step) {
        self.steps.push(step);
        (self.done, self.size) = (self.done + done, self.size + size + 100);
        if self.size >= BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.size = 0;
        let pack = if self.near.load(Ordering::Relaxed) { Packed::quickly } else { Packed::new };
        let _ = self.batches.blocking_send((pack(&std::mem::take(&mut self.steps)), self.done));
    }
}

const CHANGED: &str = "it changed while it was read; copy again";
