//! `dbg --offline` and `--connect --wait`: a client in the job's own process, which writes reports.

mod capture;
mod destination;
mod recorder;
mod watchman;

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::RankSet;
use dbg_protocol::action::{Motion, Query, Scope};
use dbg_protocol::frame;
use dbg_protocol::job::{Engine, Options};
use dbg_protocol::session::Command;
use dbg_protocol::variable::assigns;
use dbg_server::session::{self, Front, Launch, NotStarted, Work};
use destination::Destination;
use recorder::Recorder;
use watchman::Watchman;

use crate::cli::Unattended;
use crate::console::parse::{self, Order};
use crate::hub::Hub;
use crate::terminal::harmless;

/// A command of `--ex`, with its ranks if it names any.
struct Preparation {
    line: String,
    ranks: Option<RankSet>,
    command: Command,
}

/// A full disk behind standard error must not end the job.
fn say(text: &str) {
    let lines: String = harmless(text).lines().map(|line| format!("dbg: {line}\n")).collect();
    let _ = std::io::Write::write_all(&mut std::io::stderr(), lines.as_bytes());
}

/// Returns the job's own status.
pub async fn run(launch: Launch, options: Options, settings: Unattended, lines: &[String]) -> Result<i32> {
    ensure!(
        !settings.offline || matches!(options.engine, None | Some(Engine::Auto | Engine::Native)),
        "--offline watches host code, with the native engine; leave out --engine"
    );
    let preparations =
        lines.iter().filter_map(|line| preparation(line).with_context(|| format!("--ex '{line}'")).transpose());
    let (preparations, destination) = (preparations.collect::<Result<_>>()?, Destination::new(&settings)?);
    let is_bare = launch.setup.is_empty() && options.wrapper.is_none() && options.threads.is_none();
    let ((ours, theirs), command) = (tokio::io::duplex(64 << 10), launch.command.clone());
    let front = Front::Unattended { watchman: Box::new(theirs), invites: !settings.offline };
    let (hub, messages) = Hub::new(frame::link(ours), Default::default());
    let mut watchman =
        Watchman::new(hub.clone(), messages, settings, Recorder::new(hub.clone(), destination, &command))?;
    let watch = async {
        if let Err(error) = watchman.watch(preparations).await {
            say(&format!("The job is no longer watched: {error:#}"));
        }
        hub.close().await;
    };
    match tokio::join!(session::serve(Work::Launch(launch), options, front), watch).0 {
        Err(error) if error.is::<NotStarted>() && is_bare => {
            say(&format!("{error:#}. It is started without dbg."));
            let error = std::process::Command::new(&command[0]).args(&command[1..]).exec();
            Err(error).with_context(|| format!("cannot run {}", command[0].display()))
        }
        result => result.inspect(|&status| watchman.recorder.finish(status)),
    }
}

/// `None` for what happens anyway.
fn preparation(line: &str) -> Result<Option<Preparation>> {
    let (ranks, command) = match parse::line(line)? {
        Order::Run => return Ok(None),
        Order::Send(command) => (None, command),
        Order::SendTo(ranks, command) => (Some(ranks), command),
        _ => (None, Command::Quit),
    };
    let command = match command {
        Command::AddBreakpoint(_) | Command::ChangeBreakpoints(..) | Command::AddWatch(_) | Command::Set(_) => command,
        Command::Ask(Query::Evaluate { expression, .. }) if assigns(&expression) || line.trim().starts_with("call") => {
            bail!("an unattended run changes nothing in the program; `display` shows a value at each stop")
        }
        Command::Ask(query @ Query::Evaluate { .. }) => Command::AddWatch(Some(query)),
        Command::Resume { motion: Motion::Continue, .. }
        | Command::Ask(
            Query::Stack { .. } | Query::FullStack { .. } | Query::Variables(Scope::Locals | Scope::Arguments),
        ) => {
            return Ok(None);
        }
        _ => bail!(
            "an unattended run takes break, dprintf, watch, catch, handle and display, and goes on after each stop"
        ),
    };
    Ok(Some(Preparation { line: line.into(), ranks, command }))
}
