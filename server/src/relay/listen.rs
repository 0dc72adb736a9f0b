//! Collects the offers of the user's jobs for one `dbg listen`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use dbg_protocol::agent::Caller;
use dbg_protocol::frame::{self, Link, Pipe};
use dbg_protocol::job::Offer;
use dbg_protocol::relay::{FromRelay, Site, ToRelay};
use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Desktop;
use crate::net::card::{self, Folder, Kind};
use crate::net::door::{Door, Reach};

/// The first list waits this long for the jobs that are there already, so that a choice is among all.
const FIRST_LIST: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(10);

type Offered = (Offer, Link<Offer, Caller>);

/// Returns the pipe to the session that the desktop chose, or `None` if it went away.
pub async fn until_chosen(desktop: &mut Desktop, site: &Site) -> Result<Option<Pipe>> {
    let mut door = Door::open(Reach::Cluster).await?;
    // A job that was not told the profile's folder uses the default one.
    let mut folders = vec![Folder::locate(site.shared_dir.as_deref())?];
    folders.extend(Folder::locate(None).ok().filter(|default| *default != folders[0]));
    let _cards = (
        folders[0].post(Kind::Relay, &door.invitation)?,
        folders.get(1).map(|default| default.post(Kind::Relay, &door.invitation)),
    );

    let mut offers = BTreeMap::<String, Offered>::new();
    let mut calls = JoinSet::<(Option<PathBuf>, Result<Offered>)>::new();
    // For each card that was dialled: when to try again, if that failed.
    let mut dialled = HashMap::<PathBuf, Option<Instant>>::new();
    let mut complained = Vec::new();
    let (mut poll, first_list) = (tokio::time::interval(card::POLL_INTERVAL), Instant::now() + FIRST_LIST);
    let mut told = None;
    loop {
        tokio::select! {
            biased;
            _ = poll.tick() => {
                for card in folders.iter().flat_map(|folder| folder.list(Kind::Job)) {
                    if dialled.get(&card).is_none_or(|retry| retry.is_some_and(|at| at <= Instant::now())) {
                        dialled.insert(card.clone(), None);
                        calls.spawn(async move { (Some(card.clone()), call(&card).await) });
                    }
                }
                // A session says nothing after its offer, so anything to read is its end.
                for (_, (offer, _)) in offers.extract_if(.., |_, (_, link)| link.next().now_or_never().is_some()) {
                    dialled.retain(|card, _| !card.to_string_lossy().ends_with(&offer.card));
                }
            }
            message = desktop.next() => {
                let Some(Ok(ToRelay::Join { id })) = message else { return Ok(None) };
                tracing::info!("joins the desktop to session {id}");
                return Ok(Some(offers.remove(&id).context("that job has withdrawn its offer")?.1.into_inner()));
            }
            pipe = door.accept() => drop(calls.spawn(async { (None, hear(frame::link(pipe)).await) })),
            Some(Ok((card, result))) = calls.join_next() => match (card, result) {
                (_, Ok((offer, link))) => drop(offers.entry(offer.id.clone()).or_insert((offer, link))),
                (Some(card), Err(error)) if card.exists() && !offers.values().any(|(offer, _)| card.to_string_lossy().ends_with(&offer.card)) => {
                    if !complained.contains(&card) {
                        let notice = format!("A job does not answer: {error:#}. If it has ended, delete {}.", card.display());
                        tracing::warn!("{notice}");
                        desktop.send(FromRelay::Notice(notice)).await?;
                        complained.push(card.clone());
                    }
                    dialled.insert(card, Some(Instant::now() + RETRY));
                }
                _ => {}
            },
        }
        let list: Vec<_> = offers.values().map(|(offer, _)| offer.clone()).collect();
        let gathered = told.is_some() || calls.is_empty() || Instant::now() >= first_list;
        if gathered && told.as_ref() != Some(&list) {
            desktop.send(FromRelay::Offers { offers: list.clone(), hint: connect_command(site) }).await?;
            told = Some(list);
        }
    }
}

async fn call(card: &Path) -> Result<Offered> {
    let mut link = frame::link(card::read(card)?.dial().await?);
    link.send(Caller::Relay).await?;
    hear(link).await
}

async fn hear(mut link: Link<Offer, Caller>) -> Result<Offered> {
    Ok((frame::receive(&mut link).await?, link))
}

/// How a job reaches this relay, in words that work whether or not `~/.local/bin` is on its path.
pub fn connect_command(site: &Site) -> String {
    let (own, home) = (std::env::current_exe().unwrap_or_default(), std::env::home_dir().unwrap_or_default());
    let is_own = |path: &Path| crate::program::same_file(path, &own);
    let name = match () {
        () if which::which("dbg").is_ok_and(|path| is_own(&path)) => "dbg".into(),
        () if is_own(&home.join(".local/bin/dbg")) => "~/.local/bin/dbg".into(),
        () => own.to_string_lossy(),
    };
    let folder = shared_dir(site).map(|folder| format!("env DBG_SHARED_DIR={} ", shell_words::quote(&folder)));
    format!("{}{name} --connect", folder.unwrap_or_default())
}

/// The profile's, in a form that holds in any working folder.
pub fn shared_dir(site: &Site) -> Option<String> {
    let named = site.shared_dir.as_deref()?;
    Some(Folder::locate(Some(named)).map_or(named.into(), |folder| folder.base().to_string_lossy().into()))
}
