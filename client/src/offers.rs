//! `dbg listen`: choosing among the jobs that offer themselves, and changing one before it runs.

use std::cell::RefCell;
use std::collections::HashSet;

use anyhow::{Result, bail};
use dbg_protocol::frame;
use dbg_protocol::job::{Engine, Offer, Options};
use dbg_protocol::relay::ToRelay;
use dbg_protocol::session::{FromSession, ToSession};
use futures_util::{SinkExt, StreamExt};

use crate::cli::{self, Listen};
use crate::connection::{Connection, Outcome, Place};
use crate::form::{self, field, optional};
use crate::launch::dialogue;
use crate::profile::{Profile, Profiles};
use crate::remote::{self, Session};
use crate::sources::Sources;
use crate::terminal::{self, Kind, Proxy, note};
use crate::{log, login, sync};

pub async fn listen(listen: Listen) -> Result<Outcome> {
    let (name, profile) = (listen.profile.clone(), Profiles::load()?.get(&listen.profile)?);
    let (session, offer, choices) = terminal::interruptible(find_session(&listen, &profile)).await?;
    log::begin_run(Some((&name, &offer.id)));
    // A launch has made its own copy, and a job that runs must keep the sources that it was built from.
    if !offer.started && !offer.launched {
        terminal::interruptible(sync::before_job(&name, &profile, &listen.sources, &offer.folder)).await?;
    }
    let (sources, acceptance) =
        (Sources::new(profile.checkouts(&listen.sources))?, remote::acceptance(&profile, Some(choices)));
    let place = Place::Remote { name, profile: profile.into(), job: Some(offer.id) };
    Ok(Connection { link: session, acceptance, place, sources, script: listen.script }.into())
}

/// Also returns the options that the user has chosen for it.
async fn find_session(listen: &Listen, profile: &Profile) -> Result<(Session, Offer, Options)> {
    let (mut declined, listed) = (Vec::new(), RefCell::new(HashSet::new()));
    loop {
        let mut relay = login::open(&listen.profile, profile, |_| {}).await?;
        let wanted = |offer: &Offer| match &listen.job {
            Some(id) => !declined.contains(&offer.id) && is_job(offer, id),
            // A script that waits for its own job must not take over one that is at work.
            None if !offer.invites && !offer.held && (listen.accept || !terminal::can_ask()) => {
                if listed.borrow_mut().insert(offer.id.clone()) {
                    note(&format!("{}; join it with --job {}.", describe(offer), offer.id));
                }
                false
            }
            None => !declined.contains(&offer.id),
        };
        let waiting = |hint: &str| note(&format!("Waiting for a job. In one, run: {hint} COMMAND"));
        let offers = remote::wait_for_offers(&mut relay, profile.site(), wanted, waiting).await?;
        let ids = Vec::from_iter(offers.iter().map(|offer| offer.id.clone()));
        let Some(mut offer) = choose(offers, listen).await? else {
            declined.extend(ids);
            continue;
        };
        declined.push(offer.id.clone());
        let mut session = match remote::join(relay, ToRelay::Join { id: offer.id.clone() }).await {
            Ok(session) => session,
            Err(error) => {
                note(&format!("{error:#}"));
                continue;
            }
        };
        let mut choices = Options::from(listen.options.clone()).or(offer.options.clone()).or(profile.options.clone());
        if listen.ranks.is_some() && !offer.started {
            revise(&mut session, &mut offer, None, listen.ranks).await?;
        }
        if decide(&mut session, &mut offer, &mut choices, listen.accept).await? {
            return Ok((session, offer, choices));
        }
        if !offer.started {
            session.send(ToSession::Decline).await?;
            session.next().await;
            note("Declined.");
        }
        anyhow::ensure!(listen.job.is_none(), "the job was declined");
    }
}

/// `None` if the user would rather wait for another.
async fn choose(mut offers: Vec<Offer>, listen: &Listen) -> Result<Option<Offer>> {
    if listen.accept && offers.iter().any(|offer| !offer.started) {
        offers.retain(|offer| !offer.started);
    }
    let mut lines: Vec<_> = offers.iter().map(describe).collect();
    if offers.len() > 1 && !terminal::can_ask() {
        let listed: Vec<_> =
            offers.iter().zip(&lines).map(|(offer, line)| format!("\n  --job {}  {line}", offer.id)).collect();
        bail!("there are several jobs; choose one:{}", listed.concat());
    }
    let is_unasked = listen.job.is_none() && offers.iter().all(|offer| !offer.invites && !offer.held);
    lines.extend(is_unasked.then(|| "None of these: wait for another job".into()));
    let chosen = if lines.len() > 1 { terminal::select("Connect to which job?", lines).await? } else { 0 };
    Ok(offers.into_iter().nth(chosen))
}

/// Whether the user takes the offer.
async fn decide(session: &mut Session, offer: &mut Offer, options: &mut Options, accept: bool) -> Result<bool> {
    let is_asked_for =
        accept || (offer.launched && !offer.started) || (offer.started && !(offer.attended && terminal::can_ask()));
    if is_asked_for {
        note(&format!("{}.", describe(offer)));
        return Ok(true);
    } else if !terminal::can_ask() {
        bail!("{}, and there is no terminal to ask on; pass --accept", describe(offer));
    } else if offer.started {
        return terminal::confirm(&format!("{}. Connect?", describe(offer)), true).await;
    }
    loop {
        match ask(offer, options).await?.as_str() {
            "" | "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            "e" | "edit" => edit(session, offer, options).await?,
            _ => note("Answer yes, no or edit."),
        }
    }
}

async fn ask(offer: &Offer, options: &Options) -> Result<String> {
    let Some(proxy) = Proxy::get() else {
        note(&details(offer, options));
        return Ok(terminal::input(&format!("{}. Connect? [Y/n/edit]", describe(offer))).await?.to_lowercase());
    };
    let (details, buttons) =
        (details(offer, options).replace("   ", "\n"), ["Run", "Change…", "Decline"].map(String::from));
    Ok(["yes", "edit", "no"][proxy.choose(Kind::Buttons, &describe(offer), &details, buttons.into()).await?].into())
}

fn details(offer: &Offer, options: &Options) -> String {
    format!(
        "Ranks: {}   Threads: {}   Engine: {}   GPU: {}",
        offer.ranks.map_or("as the launcher decides".into(), |ranks| ranks.to_string()),
        options.threads.map_or("as the job has them".into(), |threads| u32::from(threads).to_string()),
        options.engine.unwrap_or(Engine::Auto).name(),
        cli::gpu_word(options).unwrap_or("asked for if there are several".into()),
    )
}

async fn edit(session: &mut Session, offer: &mut Offer, options: &mut Options) -> Result<()> {
    let command = field("Command", &offer.command, None, form::words).await?;
    if shell_words::join(&command) != offer.command {
        revise(session, offer, Some(command), None).await.unwrap_or_else(|error| note(&format!("{error:#}")));
    }
    let ranks =
        optional("Ranks", &offer.ranks.map(|ranks| ranks.to_string()).unwrap_or_default(), None, cli::ranks).await?;
    if ranks.is_some() && ranks != offer.ranks {
        revise(session, offer, None, ranks).await.unwrap_or_else(|error| note(&format!("{error:#}")));
    }
    let threads = options.threads.map(|threads| u32::from(threads).to_string()).unwrap_or_default();
    let chosen = cli::OptionArgs {
        threads: optional("OpenMP threads a rank", &threads, None, cli::threads).await?,
        engine: dialogue::engine(options.engine).await?,
        gpu: optional("GPU (a number, or all)", &cli::gpu_word(options).unwrap_or_default(), None, cli::gpu).await?,
        ..Default::default()
    };
    let Options { threads, engine, gpu, all_gpus, .. } = chosen.into();
    *options = Options { threads, engine, gpu, all_gpus, ..options.clone() };
    Ok(())
}

async fn revise(
    session: &mut Session,
    offer: &mut Offer,
    command: Option<Vec<String>>,
    ranks: Option<u32>,
) -> Result<()> {
    session.send(ToSession::Revise { command, ranks }).await?;
    match frame::receive(session).await? {
        FromSession::Revised(Ok(revised)) => (offer.command, offer.ranks) = revised,
        FromSession::Revised(Err(cause)) => bail!("the job stays as it was: {cause}"),
        _ => bail!("the job has withdrawn its offer"),
    }
    Ok(())
}

pub fn describe(offer: &Offer) -> String {
    let verb = match (offer.started, offer.attended) {
        (false, _) => "offers",
        (true, false) if offer.held => "holds, after a crash,",
        (true, false) if offer.unattended => "runs, unattended,",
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
