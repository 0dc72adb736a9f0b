//! The end that has the target.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use dbg_protocol::frame::{self, Link, Pipe};
use dbg_protocol::packed::Packed;
use dbg_protocol::relay::CopyRules;
use futures_util::SinkExt;
use tokio::task::JoinSet;

use crate::listing::list;
use crate::wire::{Step, ToReceiver, ToSender};
use crate::write::Target;
use crate::{Summary, blocking};

/// A shared file system takes long over each file, and can do many at once.
const WRITERS: usize = 8;

/// `progress` hears of the bytes done, and of all.
pub async fn receive(pipe: Pipe, root: PathBuf, rules: CopyRules, progress: impl Fn(u64, u64)) -> Result<Summary> {
    let mut link = frame::link(pipe);
    let outcome = converse(&mut link, root, rules, progress).await;
    if let Err(error) = &outcome {
        let _ = link.send(ToSender::Failed(format!("{error:#}"))).await;
    }
    outcome
}

async fn converse(
    link: &mut Link<ToReceiver, ToSender>,
    root: PathBuf,
    rules: CopyRules,
    progress: impl Fn(u64, u64),
) -> Result<Summary> {
    let real = root.canonicalize();
    let listing = blocking(move || Packed::new(&real.map(|root| list(&root).entries).unwrap_or_default()));
    link.send(ToSender::Has(listing.await)).await?;
    let (total, bases) = match hear(link).await? {
        ToReceiver::Begin { bytes, bases } => (bytes, bases),
        ToReceiver::End(summary) => return Ok(summary.open()?),
        _ => bail!("the other end did not say what it would send"),
    };
    let target =
        Arc::new(Target::open(&root, rules).with_context(|| format!("cannot write to the folder {}", root.display()))?);
    if !bases.is_empty() {
        let target = target.clone();
        link.send(ToSender::Chunks(
            blocking(move || bases.iter().map(|name| target.learn_chunks(name)).collect()).await,
        ))
        .await?;
    }

    let (mut writers, mut follows_alone) = (JoinSet::new(), false);
    loop {
        match hear(link).await? {
            ToReceiver::Steps(steps) => {
                link.send(ToSender::Taken).await?;
                let (steps, writer) = (steps.open()?, target.clone());
                // Only small files are independent of each other.
                let alone = !steps.iter().all(|step| matches!(step, Step::Small(..)));
                while writers.len() >= if alone || follows_alone { 1 } else { WRITERS } {
                    writers.join_next().await.transpose()?;
                }
                writers.spawn_blocking(move || writer.apply(steps));
                follows_alone = alone;
                progress(target.done(), total);
            }
            ToReceiver::End(summary) => {
                writers.join_all().await;
                let summary = target.complete(summary.open()?);
                link.send(ToSender::Done(Packed::new(&summary))).await?;
                return Ok(summary);
            }
            _ => bail!("the other end began twice"),
        }
    }
}

async fn hear(link: &mut Link<ToReceiver, ToSender>) -> Result<ToReceiver> {
    match frame::receive(link).await.context("the copy was cut off; run it again to go on")? {
        ToReceiver::Failed(cause) => bail!("{cause}"),
        message => Ok(message),
    }
}
