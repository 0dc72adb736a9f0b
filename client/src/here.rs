//! The forms of the command that run the server's parts in this process.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use dbg_protocol::frame;
use dbg_protocol::job::{Attach, Options};
use dbg_protocol::session::Acceptance;
use dbg_server::gpu::eu;
use dbg_server::session::{self, Front, Launch, Work};
use dbg_server::{agent, debuggers, launcher, relay, role, submit, wrapper};

use crate::connection::{Connection, Outcome, Place};
use crate::sources::{Named, Sources};
use crate::{block_on, cli, log, login, terminal};

/// `None` unless the arguments are those by which one part of dbg starts another.
pub fn play_role(arguments: &[OsString]) -> Option<Result<i32>> {
    let (first, rest) = arguments.split_first()?;
    Some(match (first.to_str()?, rest) {
        (role::RANK, [ticket, words @ ..]) => wrapper::run(ticket, words).map(|never| match never {}),
        (role::AGENT, [ticket]) => agent::stand_alone().and_then(|()| block_on(agent::run(ticket))).map(|()| 0),
        (role::SUBMIT, []) => block_on(async { submit::serve(relay::standard_streams()?).await }).map(|()| 0),
        (role::JOB, [order]) => block_on(submit::run_job(order.as_ref())),
        (role::ATTACH, [target, id]) => block_on(async {
            let work = Work::Attach(serde_json::from_str(&target.to_string_lossy())?);
            session::serve(
                work,
                Options::default(),
                Front::Remote { client: relay::standard_streams()?, id: id.to_string_lossy().into() },
            )
            .await
        }),
        (role::DEBUGGERS, []) => block_on(debuggers::service::run()).map(|()| 0),
        (role::EU_DEBUG, [order]) => block_on(async { Ok(eu::run_here(&order.to_string_lossy()).await) }),
        (login::RELAY_ROLE, []) => block_on(relay::run()).map(|()| 0),
        (login::PROTOCOL_ROLE, []) => {
            println!("{}", dbg_protocol::VERSION);
            Ok(0)
        }
        _ => return None,
    })
}

pub async fn launch(launch: cli::Launch) -> Result<Outcome> {
    let cli::Launch {
        connect,
        program,
        setup,
        source,
        stdin,
        mpi,
        np,
        mpiargs,
        options,
        script,
        mut command,
        unattended,
    } = launch;
    if mpi.is_some() || np.is_some() || mpiargs.is_some() {
        command = launcher::ddt_command(np, &mpiargs.unwrap_or_default(), &command)?;
    }
    let launch = Launch { command, program, setup, stdin, checked: false };
    if unattended.offline || unattended.wait.is_some() {
        return crate::unattended::run(launch, options.into(), unattended, &script.ex).await.map(Outcome::Status);
    }
    let work = Work::Launch(launch);
    if connect {
        anyhow::ensure!(
            script.ex.is_empty(),
            "with --connect, --ex is for the case that --wait runs out; the desktop has its own"
        );
        session::serve(work, options.into(), Front::Connect { id: None }).await.map(Outcome::Status)
    } else {
        debug(work, options.into(), script, source)
    }
}

pub fn attach(target: Attach, given: cli::Debugging) -> Result<Outcome> {
    debug(Work::Attach(target), given.options.into(), given.script, given.source)
}

pub async fn eu_debug(order: &str) -> Result<i32> {
    let (lines, succeeded) = eu::run_everywhere(order).await?;
    lines.iter().try_for_each(|line| terminal::print(&terminal::harmless(line)))?;
    Ok((!succeeded).into())
}

/// Client and session speak over memory as they would over the network.
fn debug(work: Work, options: Options, script: cli::Script, source: Vec<PathBuf>) -> Result<Outcome> {
    let sources = Sources::new(source.into_iter().map(|local| Named { local, remote: None }).collect())?;
    log::begin_run(None);
    let (ours, theirs) = tokio::io::duplex(64 << 10);
    let front =
        Front::Local { client: Box::new(theirs), terminal: std::io::stdout().is_terminal() || terminal::is_editor() };
    // The session tells its client of any failure.
    let place =
        Place::Local(Some(tokio::task::spawn_local(async { drop(session::serve(work, options, front).await) })));
    Ok(Connection { link: frame::link(ours), acceptance: Acceptance::default(), place, sources, script }.into())
}
