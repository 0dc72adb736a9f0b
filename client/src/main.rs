//! The `dbg` executable. On a desktop it is the client; on a cluster it is also each other part.
#![cfg_attr(not(target_os = "linux"), allow(unused, reason = "there, nothing calls what serves a job"))]

mod cli;
mod connection;
mod console;
mod dap;
#[cfg(target_os = "linux")]
mod demo;
mod extension;
mod form;
#[cfg(target_os = "linux")]
mod here;
mod hub;
mod launch;
mod log;
mod login;
mod offers;
mod platform;
mod profile;
mod rejoin;
mod remote;
mod report;
mod show;
mod simulator;
mod sources;
mod sync;
mod terminal;
#[cfg(target_os = "linux")]
mod unattended;
mod web;
mod why;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use cli::{Cli, Subcommand};
use connection::Outcome;
use dbg_protocol::job::Attach;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // A core file would hold keys and passwords. A program that this process starts is not affected.
    #[cfg(target_os = "linux")]
    if arguments.get(1).is_none_or(|first| first != dbg_server::role::RANK) {
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    }
    log::start();
    match run(arguments) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            tracing::error!("{error:#}");
            eprintln!("dbg: {}", terminal::harmless(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Vec<OsString>) -> Result<i32> {
    if let Some(answer) = login::answer_for_ssh(&arguments) {
        return block_on(answer);
    }
    if arguments.get(1).is_some_and(|first| first == login::HOLDER_ROLE) {
        return block_on(login::hold()).map(|()| 0);
    }
    #[cfg(target_os = "linux")]
    if let Some(result) = here::play_role(arguments.get(1..).unwrap_or_default()) {
        return result;
    }
    if arguments.get(1).is_some_and(|first| first == extension::ROLE) {
        return block_on(extension::run(arguments));
    }
    let cli = Cli::read(arguments);
    block_on(async {
        match cli.subcommand {
            Some(Subcommand::Dap) => dap::run().await,
            _ => match carry_out(cli).await? {
                Outcome::Status(status) => Ok(status),
                Outcome::Session(connection) => console::run(*connection, Vec::new()).await,
            },
        }
    })
}

async fn carry_out(Cli { subcommand, launch }: Cli) -> Result<Outcome> {
    let status = match subcommand {
        Some(Subcommand::Listen(listen)) => return offers::listen(listen).await,
        Some(Subcommand::Launch(start)) => return launch::run(*start).await,
        Some(Subcommand::Profile(command)) => terminal::interruptible(profile::run(command)).await,
        Some(Subcommand::Sync(sync)) => terminal::interruptible(sync::run(sync)).await,
        Some(Subcommand::Logs { output }) => terminal::interruptible(log::gather(&output)).await.map(|()| 0),
        Some(Subcommand::Logout { profile }) => {
            login::logout(&profile).await.and_then(|said| terminal::print(&said)).map(|()| 0)
        }
        Some(Subcommand::Attach(cli::Attach { simulator: Some(address), running, .. })) => {
            simulator::join(address, running.profile).await
        }
        Some(Subcommand::Attach(cli::Attach { running, given, .. })) => {
            return attach(running.target(), running.profile, given).await;
        }
        Some(Subcommand::Open(given)) => return open(given).await,
        Some(Subcommand::Why(given)) => why::run(given).await,
        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "dbg", &mut script);
            Ok(std::io::stdout().write_all(&script).map(|()| 0)?)
        }
        Some(Subcommand::Man { folder }) => Ok(clap_mangen::generate_to(Cli::command(), folder).map(|()| 0)?),
        Some(Subcommand::Dap) => anyhow::bail!("only an editor starts `dbg dap`"),
        #[cfg(target_os = "linux")]
        Some(Subcommand::EuDebug { order }) => here::eu_debug(&order).await,
        #[cfg(target_os = "linux")]
        Some(Subcommand::Demo) => demo::run().await,
        #[cfg(target_os = "linux")]
        None => return here::launch(launch).await,
        #[cfg(not(target_os = "linux"))]
        _ => anyhow::bail!("programs can be debugged only on Linux; reach one with `dbg listen`"),
    };
    status.map(Outcome::Status)
}

async fn attach(target: Attach, profile: Option<String>, given: cli::Debugging) -> Result<Outcome> {
    match profile {
        Some(name) => remote::attach(name, target, given).await,
        #[cfg(target_os = "linux")]
        None => here::attach(target, given),
        #[cfg(not(target_os = "linux"))]
        None => anyhow::bail!("programs can be debugged only on Linux; name a cluster with --profile"),
    }
}

async fn open(cli::Open { files, profile, program, given }: cli::Open) -> Result<Outcome> {
    match (files.iter().find(|file| report::Format::of(file.as_ref()).is_some()), &files[..], &profile) {
        (None, ..) => attach(Attach::Cores { files, program }, profile, given).await,
        (Some(file), [_], None) => report::open(file.as_ref(), given),
        (Some(file), ..) => anyhow::bail!("a report such as {file} is opened alone, and from a copy on this machine"),
    }
}

/// One thread serves every part: they wait on others, and must leave the cores to the job.
fn block_on<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let local = tokio::task::LocalSet::new();
    let result = local.block_on(&runtime, task);
    runtime.block_on(async { drop(local) });
    runtime.shutdown_background();
    result
}
