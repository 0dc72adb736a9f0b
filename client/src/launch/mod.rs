//! `dbg launch`: starts a job from the desktop, and follows it until it offers itself.

pub mod dialogue;

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::frame::{self, Link};
use dbg_protocol::job::Options;
use dbg_protocol::launch::{FromSubmitter, LaunchType, Submission, ToSubmitter};
use dbg_protocol::relay::ToRelay;
use futures_util::SinkExt;

use crate::cli::{Run, Start};
use crate::connection::{Connection, Outcome, Place};
use crate::profile::{Profile, Profiles};
use crate::terminal::{self, note};
use crate::{form, log, login, remote, sync};

type Submitter = Link<FromSubmitter, ToSubmitter>;

pub async fn run(Start { profile: name, saved, mut save, print, mut run, script }: Start) -> Result<Outcome> {
    let profile = Profiles::load()?.get(&name)?;
    if let Some(saved) = &saved {
        let known = || profile.runs.keys().cloned().collect::<Vec<_>>().join(", ");
        let words = profile
            .runs
            .get(saved)
            .with_context(|| format!("{name} has no run {saved}; --save makes one. It has: {}", known()))?;
        run = run
            .over(words)
            .with_context(|| format!("the saved run {saved} does not read; correct it with `dbg profile edit`"))?;
    }
    let asks = terminal::can_ask()
        && (run.command.is_empty() || !(is_complete(&run) || saved.is_some() || script.batch || script.json));
    if asks {
        dialogue::complete(&mut run, &name, &profile).await?;
        if save.is_none() {
            save = form::optional("Save this run as (empty: do not)", "", None, form::text).await?;
        }
    }
    ensure!(
        !run.command.is_empty(),
        "name the program, as in `dbg launch {name} --type slurm --ranks 4 -- ./a.out`, or a saved run with --run"
    );
    let kind = *run.kind.get_or_insert(if run.ranks.is_some() || run.launcher.is_some() {
        LaunchType::Mpirun
    } else {
        LaunchType::Plain
    });
    ensure!(run.submit.is_none() || kind.submitter().is_some(), "--submit needs --type slurm, pbs or donau");
    let submission = submission(&run, kind, &profile)?;
    if let Some(save) = save {
        Profiles::save_run(&name, &save, &run.words())?;
        note(&format!("Saved. Repeat it with: dbg launch {name} --run {}", shell_words::quote(&save)));
    }
    let line = format!("dbg launch {name} {}", run.words());
    if print {
        terminal::print(&terminal::harmless(&line))?;
        return Ok(Outcome::Status(0));
    } else if asks {
        note(&format!("The equal command: {line}"));
    }

    log::begin_run(Some((&name, &submission.id)));
    let checkouts = profile.checkouts(&run.sources);
    terminal::interruptible(sync::before_job(&name, &profile, &run.sources, &submission.folder)).await?;
    let sources = crate::sources::Sources::new(checkouts)?;
    let job = Some(submission.id.clone());
    let Some(session) = start(&name, &profile, submission).await? else { return Ok(Outcome::Status(130)) };
    let acceptance = remote::acceptance(&profile, None);
    let place = Place::Remote { name, profile: profile.into(), job };
    Ok(Connection { link: session, acceptance, place, sources, script }.into())
}

/// Whether the command line says how the ranks are started.
fn is_complete(run: &Run) -> bool {
    let first = run.command[0].rsplit('/').next().unwrap_or_default();
    dbg_protocol::launch::is_launcher(first) || run.kind.is_some() || run.ranks.is_some() || run.launcher.is_some()
}

fn submission(run: &Run, kind: LaunchType, profile: &Profile) -> Result<Submission> {
    let words = |given: &Option<String>, option: &str| {
        shell_words::split(given.as_deref().unwrap_or_default())
            .with_context(|| format!("{option} has an unclosed quote"))
    };
    Ok(Submission {
        id: remote::new_id(),
        kind,
        folder: run.cwd.clone().unwrap_or_default(),
        command: run.command.clone(),
        program: run.program.clone(),
        launcher: words(&run.launcher, "--launcher")?,
        submitter: words(&run.submit, "--submit")?,
        ranks: run.ranks,
        setup: [profile.setup.clone(), run.setup.clone()].concat(),
        options: Options::from(run.options.clone()).or(profile.options.clone()),
    })
}

/// `None` if the user gave up waiting.
async fn start(name: &str, profile: &Profile, submission: Submission) -> Result<Option<remote::Session>> {
    let id = submission.id.clone();
    let open = async || terminal::interruptible(login::open(name, profile, |_| {})).await;
    let mut relay = open().await?;
    let mut submitter: Submitter = remote::join(open().await?, ToRelay::Launch(profile.site())).await?;
    submitter.send(ToSubmitter::Submit(submission.into())).await?;
    let mut interrupts = terminal::Interrupts::new()?;
    let (mut job, mut interrupted) = (None::<String>, false);
    {
        let mut offered =
            std::pin::pin!(remote::wait_for_offers(&mut relay, profile.site(), |offer| offer.id == id, |_| {}));
        let lost = |job: &Option<String>| match job {
            Some(job) => format!("the link to the cluster is lost, but {job} goes on; `dbg listen {name}` finds it"),
            None => "the link to the cluster is lost".into(),
        };
        loop {
            // A Ctrl-C during the checks waits until there is a job to cancel, so that none is left unseen.
            if let Some(job) = job.as_ref().filter(|_| interrupted) {
                return terminal::interruptible(give_up(submitter, job, name)).await.map(|()| None);
            }
            tokio::select! {
                biased;
                () = interrupts.next() => ensure!(!std::mem::replace(&mut interrupted, true), "interrupted; `dbg listen {name}` finds the job if it was submitted"),
                message = frame::receive(&mut submitter) => match message.ok().with_context(|| lost(&job))? {
                    FromSubmitter::Warning(text) => note(&format!("Warning: {text}.")),
                    FromSubmitter::Started { job: started, output } => {
                        tracing::info!("started {started}");
                        note(&format!("Started {started}. Its output also goes to {output} on the cluster."));
                        job = Some(started);
                    }
                    FromSubmitter::State(state) => note(&format!("{} is {state}.", job.as_deref().unwrap_or_default())),
                    FromSubmitter::Failed(cause) => bail!("{cause}"),
                    FromSubmitter::Cancelled => {}
                },
                offers = &mut offered, if job.is_some() => break offers.with_context(|| lost(&job)).map(drop)?,
            }
        }
    }
    terminal::interruptible(remote::join(relay, ToRelay::Join { id })).await.map(Some)
}

async fn give_up(mut submitter: Submitter, job: &str, name: &str) -> Result<()> {
    if terminal::can_ask() && !terminal::confirm(&format!("Cancel {job}?"), true).await? {
        note(&format!("It stays. `dbg listen {name}` finds it once it runs."));
        return Ok(());
    }
    submitter.send(ToSubmitter::Cancel).await?;
    loop {
        match frame::receive(&mut submitter).await? {
            FromSubmitter::Cancelled => break,
            FromSubmitter::Failed(cause) => bail!("{cause}"),
            _ => {}
        }
    }
    note(&format!("Cancelled {job}."));
    Ok(())
}
