//! Reaching a session through a relay: `dbg listen`, and `dbg attach --profile`.

use anyhow::{Context, Result, bail};
use dbg_protocol::frame::{self, Link};
use dbg_protocol::job::{Offer, Options};
use dbg_protocol::relay::{FromRelay, Site, ToRelay};
use dbg_protocol::session::{Acceptance, FromSession, ToSession};
use futures_util::{SinkExt, StreamExt};

use crate::console::{self, Place};
use crate::profile::{Profile, Profiles};
use crate::terminal::{self, note};
use crate::{cli, login};

pub type Relay = Link<FromRelay, ToRelay>;
type Session = Link<FromSession, ToSession>;

pub async fn listen(listen: cli::Listen) -> Result<i32> {
    let profile = Profiles::load()?.get(&listen.profile)?;
    let session = terminal::interruptible(find_session(&listen, &profile)).await?;
    let place = Place::Remote { name: listen.profile, profile: Box::new(profile.clone()), lasting: true };
    console::run(session, acceptance(profile, listen.options), place, listen.script, Vec::new()).await
}

async fn find_session(listen: &cli::Listen, profile: &Profile) -> Result<Session> {
    let mut declined = Vec::new();
    loop {
        let mut relay = login::open(&listen.profile, profile, |_| {}).await?;
        let wanted =
            |offer: &Offer| !declined.contains(&offer.id) && listen.job.as_ref().is_none_or(|id| is_job(offer, id));
        let waiting = |hint: &str| note(&format!("Waiting for a job. In one, run: {hint} COMMAND"));
        let offers = wait_for_offers(&mut relay, profile.site(), wanted, waiting).await?;
        let (offer, accepted) = choose(offers, listen.accept).await?;
        if offer.started && !accepted {
            declined.push(offer.id);
            continue;
        }
        match join(relay, ToRelay::Join { id: offer.id.clone() }).await {
            Ok(session) if accepted => return Ok(session),
            Ok(mut session) => {
                session.send(ToSession::Decline).await?;
                session.next().await;
                note("Declined.");
            }
            Err(error) => note(&format!("{error:#}")),
        }
        declined.push(offer.id);
    }
}

pub async fn attach(attach: cli::Attach) -> Result<i32> {
    let name = attach.profile.as_deref().unwrap_or_default();
    let profile = Profiles::load()?.get(name)?;
    let request = ToRelay::Attach { site: profile.site(), target: attach.target() };
    let session =
        terminal::interruptible(async { join(login::open(name, &profile, |_| {}).await?, request).await }).await?;
    let place = Place::Remote { name: name.into(), profile: Box::new(profile.clone()), lasting: false };
    console::run(session, acceptance(profile, attach.options), place, attach.script, Vec::new()).await
}

/// Returns the invitation of a new process on the login node, which runs debuggers.
pub async fn host_debuggers(name: &str, profile: &Profile) -> Result<String> {
    let mut relay = login::open(name, profile, |_| {}).await?;
    relay.send(ToRelay::HostDebuggers(profile.site())).await?;
    loop {
        if let FromRelay::Hosting(invitation) = hear(&mut relay).await? {
            return Ok(invitation);
        }
    }
}

fn acceptance(profile: Profile, options: cli::OptionArgs) -> Acceptance {
    Acceptance { defaults: Options::from(options).or(profile.options), setup: profile.setup }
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

pub async fn join(mut relay: Relay, request: ToRelay) -> Result<Session> {
    relay.send(request).await?;
    while !matches!(hear(&mut relay).await?, FromRelay::Joined) {}
    Ok(frame::relink(relay))
}

async fn hear(relay: &mut Relay) -> Result<FromRelay> {
    loop {
        match frame::receive(relay).await.ok().context("the login to the cluster was closed")? {
            FromRelay::Notice(notice) => note(&notice),
            FromRelay::Failed(cause) => bail!("{cause}"),
            message => return Ok(message),
        }
    }
}

/// One of the offers, and whether the user takes it.
async fn choose(mut offers: Vec<Offer>, accept: bool) -> Result<(Offer, bool)> {
    if accept && offers.iter().any(|offer| !offer.started) {
        offers.retain(|offer| !offer.started);
    }
    let lines: Vec<_> = offers.iter().map(describe).collect();
    if offers.len() > 1 {
        if !terminal::can_ask() {
            let listed: Vec<_> =
                offers.iter().zip(&lines).map(|(offer, line)| format!("\n  --job {}  {line}", offer.id)).collect();
            bail!("there are several jobs; choose one:{}", listed.concat());
        }
        let chosen = terminal::select("Connect to which job?", lines).await?;
        return Ok((offers.swap_remove(chosen), true));
    }
    let (offer, line) = (offers.remove(0), &lines[0]);
    if accept || (offer.started && !(offer.attended && terminal::can_ask())) {
        note(&format!("{line}."));
        return Ok((offer, true));
    }
    if !terminal::can_ask() {
        bail!("{line}, and there is no terminal to ask on; pass --accept");
    }
    let accepted = terminal::confirm(&format!("{line}. Connect?"), true).await?;
    Ok((offer, accepted))
}

fn describe(offer: &Offer) -> String {
    let verb = match (offer.started, offer.attended) {
        (false, _) => "offers",
        (true, false) => "is debugging",
        (true, true) => "is debugging, with a client connected,",
    };
    let allocation = offer.allocation.as_ref().map(|job| {
        let nodes = job.nodes.map(|nodes| format!(", {nodes} node{}", if nodes == 1 { "" } else { "s" }));
        format!(" ({} job {}{})", job.scheduler, job.id, nodes.unwrap_or_default())
    });
    format!("{}@{} {verb} \"{}\"{}", offer.user, offer.host, offer.command, allocation.unwrap_or_default())
}

fn is_job(offer: &Offer, id: &str) -> bool {
    offer.id == id || offer.allocation.as_ref().is_some_and(|job| Some(job.id.as_str()) == id.split('.').next())
}
