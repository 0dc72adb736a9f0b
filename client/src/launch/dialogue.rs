//! Asks for what the command line of `dbg launch` leaves out.

use anyhow::Result;
use clap::ValueEnum;
use dbg_protocol::job::Engine;
use dbg_protocol::launch::LaunchType;
use dbg_protocol::relay::ToRelay;

use crate::cli::{self, Direction, Run};
use crate::form::{self, Completion, field, optional};
use crate::profile::Profile;
use crate::{login, remote};

pub async fn complete(run: &mut Run, name: &str, profile: &Profile) -> Result<()> {
    // The login's own questions come first.
    login::open(name, profile, |_| {}).await?;
    let remote_paths = |folder: &str| {
        let (name, profile, folder, runtime) =
            (name.to_owned(), profile.clone(), folder.to_owned(), tokio::runtime::Handle::current());
        Some(Completion(Box::new(move |start| {
            let request = ToRelay::Complete { folder: folder.clone(), start: start.into() };
            runtime.block_on(remote::ask_lines(&name, &profile, request)).unwrap_or_default()
        })))
    };
    if run.cwd.is_none() {
        run.cwd = optional(
            "Working folder on the cluster (Tab completes; empty: your home)",
            "",
            remote_paths(""),
            form::text,
        )
        .await?;
    }
    if run.command.is_empty() {
        run.command.push(field("Program", "", remote_paths(run.cwd.as_deref().unwrap_or_default()), form::text).await?);
        run.command.extend(field("Arguments", "", None, form::words).await?);
    }
    if run.sources.source.is_empty() && profile.sources.is_empty() {
        let source =
            optional("Source folder on this machine (empty: none)", "", Some(Completion::local_paths()), form::text)
                .await?;
        run.sources.source.extend(source.map(Into::into));
        if !run.sources.source.is_empty() && run.sources.sync.is_none() {
            let read = |word: &str| Direction::from_str(word, true).or(Err("Answer push, pull, or nothing."));
            let prompt = "Copy it first? (push: to the working folder; pull: from there; empty: no)";
            run.sources.sync = optional(prompt, "", Some(Completion::among(vec!["push", "pull"])), read).await?;
        }
    }
    if run.setup.is_empty() {
        while let Some(line) =
            optional("Set-up line, such as `module load mpich` (empty: no more)", "", None, form::text).await?
        {
            run.setup.push(line);
        }
    }
    let kind = match run.kind {
        Some(kind) => kind,
        None => {
            let names = LaunchType::ALL.map(LaunchType::name);
            let read = |word: &str| {
                LaunchType::ALL
                    .into_iter()
                    .find(|kind| kind.name().eq_ignore_ascii_case(word))
                    .ok_or("Name one of these.")
            };
            field(&format!("Launch type ({})", names.join(", ")), "", Some(Completion::among(names.into())), read)
                .await?
        }
    };
    run.kind = Some(kind);
    for (prompt, usual, given) in [
        ("Command that submits the job, with your options", kind.submitter(), &mut run.submit),
        ("Command that starts the ranks, with your options", kind.launcher(), &mut run.launcher),
    ] {
        if let (Some(usual), None) = (usual, &given) {
            let typed =
                optional(prompt, &format!("{usual} "), None, |typed| form::words(typed).map(|_| typed.to_owned()))
                    .await?;
            *given = typed.filter(|typed| typed != usual);
        }
    }
    if run.ranks.is_none() && kind != LaunchType::Plain {
        run.ranks = optional("Ranks (empty: as the commands say)", "", None, cli::ranks).await?;
    }
    if run.options.threads.is_none() {
        run.options.threads = optional("OpenMP threads a rank (empty: the default)", "", None, cli::threads).await?;
    }
    if run.options.engine.is_none() {
        run.options.engine = engine(None).await?;
    }
    Ok(())
}

pub async fn engine(initial: Option<Engine>) -> Result<Option<Engine>> {
    let names = Engine::ALL.map(Engine::name);
    let prompt = format!("Engine ({}; empty: the default)", names.join(", "));
    optional(&prompt, initial.map_or("", Engine::name), Some(Completion::among(names.into())), |word| {
        cli::engine(word.into())
    })
    .await
}
