//! Requests to a cluster's relay, and `dbg attach --profile`.

use anyhow::{Context, Result, bail};
use dbg_protocol::frame::{self, Link};
use dbg_protocol::job::{Attach, Mode, Offer, Options};
use dbg_protocol::relay::{FromRelay, Site, ToRelay};
use dbg_protocol::session::{Acceptance, FromSession, ToSession};
use futures_util::SinkExt;

use crate::cli::{self, SourceArgs};
use crate::connection::{Connection, Outcome, Place};
use crate::profile::{Profile, Profiles};
use crate::sources::Sources;
use crate::terminal::{self, note};
use crate::{log, login};

pub type Relay = Link<FromRelay, ToRelay>;
pub type Session = Link<FromSession, ToSession>;

pub async fn attach(name: String, target: Attach, given: cli::Debugging) -> Result<Outcome> {
    let (profile, id) = (Profiles::load()?.get(&name)?, new_id());
    let sources = Sources::new(profile.checkouts(&SourceArgs { source: given.source, ..Default::default() }))?;
    log::begin_run(Some((&name, &id)));
    let request = ToRelay::Attach { site: profile.site(), target, id };
    let session =
        terminal::interruptible(async { join(login::open(&name, &profile, |_| {}).await?, request).await }).await?;
    let acceptance = acceptance(&profile, Some(Options::from(given.options).or(profile.options.clone())));
    let place = Place::Remote { name, profile: profile.into(), job: None };
    Ok(Connection { link: session, acceptance, place, sources, script: given.script }.into())
}

/// For a session that this desktop starts.
pub fn new_id() -> String {
    let random =
        ring::rand::generate::<[u8; 8]>(&ring::rand::SystemRandom::new()).expect("the system gives random numbers");
    hex::encode(&random.expose()[..6])
}

pub async fn ask_lines(name: &str, profile: &Profile, request: ToRelay) -> Result<Vec<String>> {
    let mut relay = login::open(name, profile, |_| {}).await?;
    relay.send(request).await?;
    loop {
        if let FromRelay::Lines(lines) = hear(&mut relay).await? {
            return Ok(lines);
        }
    }
}

pub fn acceptance(profile: &Profile, choices: Option<Options>) -> Acceptance {
    Acceptance { choices, defaults: profile.options.clone(), setup: profile.setup.clone(), mode: Mode::Debugging }
}

/// Calls `waiting`, with the command that offers a job, if there is no offer at first.
pub async fn wait_for_offers(
    relay: &mut Relay,
    site: Site,
    wanted: impl Fn(&Offer) -> bool,
    waiting: impl FnOnce(&str),
) -> Result<Vec<Offer>> {
    relay.send(ToRelay::Listen(site)).await?;
    let mut waiting = Some(waiting);
    loop {
        if let FromRelay::Offers { mut offers, hint } = hear(relay).await? {
            offers.retain(&wanted);
            if !offers.is_empty() {
                return Ok(offers);
            }
            if let Some(waiting) = waiting.take() {
                waiting(&hint);
            }
        }
    }
}

pub async fn join<In, Out>(mut relay: Relay, request: ToRelay) -> Result<Link<In, Out>> {
    relay.send(request).await?;
    while !matches!(hear(&mut relay).await?, FromRelay::Joined) {}
    Ok(frame::relink(relay))
}

pub async fn hear(relay: &mut Relay) -> Result<FromRelay> {
    loop {
        match frame::receive(relay).await.ok().context("the login to the cluster was closed")? {
            FromRelay::Notice(notice) => note(&notice),
            FromRelay::Failed(cause) => bail!("{cause}"),
            message => return Ok(message),
        }
    }
}
