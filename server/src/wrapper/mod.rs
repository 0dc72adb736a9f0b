//! The rank wrapper: stands in front of a rank for an instant, hands it to the node's
//! agent, and then becomes it. So the rank keeps its process id, descriptors and environment.

pub mod socket;
mod streams;

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{PTracer, Pid, set_ptracer};
use socket::{Arrival, Socket};
use streams::Streams;

use crate::launcher::{self, table};
use crate::ticket::Ticket;
use crate::{program, sys};

pub fn run(ticket_word: &OsStr, words: &[OsString]) -> Result<Infallible> {
    let ticket = Ticket::decode(ticket_word)?;
    let first = words.first().context("the launcher passed no program")?;
    let search_path = std::env::var_os("PATH");
    let path = program::find(first, search_path.as_deref()).ok_or_else(|| anyhow!(program::not_found(first)))?;
    let variables = match hand_over(&ticket, words, &path) {
        Err(error) if ticket.unattended => {
            // If the agent has just gone, the session says why.
            if !error.is::<socket::Closed>() {
                eprintln!("dbg: this rank runs unwatched: {error:#}");
            }
            Vec::new()
        }
        result => result?,
    };
    if !ticket.aslr {
        sys::process::disable_address_randomisation();
    }
    let mut command = Command::new(&path);
    command.arg0(own_name(&ticket, first, &path)).args(&words[1..]);
    command.envs(ticket.threads.map(|threads| ("OMP_NUM_THREADS", threads.to_string())));
    command.envs(variables);
    sys::process::with_own_sigpipe(&mut command);
    hide_traces(&mut command, &ticket, words);
    Err(command.exec()).with_context(|| format!("cannot run {}", first.display()))
}

/// Returns once the agent traces this process, with the variables that the rank is to get.
fn hand_over(ticket: &Ticket, words: &[OsString], path: &Path) -> Result<Vec<(String, String)>> {
    let (rank, size) = match launcher::rank_of(&ticket.launcher, &ticket.inherited, |name| std::env::var_os(name)) {
        Some(known) => known,
        None if ticket.launcher == table::UNKNOWN.name => (0, Some(1)),
        None => {
            bail!("the launcher gave this process no rank number that dbg knows; docs/launchers.md lists the variables")
        }
    };
    let search_path = std::env::var_os("PATH");
    let named = ticket
        .program
        .as_ref()
        .map(|named| program::find(named.as_ref(), search_path.as_deref()).unwrap_or(named.into()));
    let is_script = |path: &Path| path.exists() && !program::elf::is_elf(path);
    let program = named.filter(|path| !is_script(path)).or_else(|| program::named_in(words, search_path.as_deref()));

    let agent = Socket::to_agent(ticket).context("cannot reach or start this node's agent")?;
    let agent_pid = agent.receive::<Result<i32, String>>()?.0.map_err(|refusal| anyhow!(refusal))?;
    if let Some(pid) = Pid::from_raw(agent_pid) {
        // For Yama. Without it, the call fails and nothing is needed.
        let _ = set_ptracer(PTracer::ProcessID(pid));
    }
    let streams = (!ticket.unattended).then(|| Streams::interpose(ticket.terminal));
    let streams = streams.transpose().context("cannot make pipes for the rank's output")?;
    let scripted = is_script(path)
        || program.is_none()
        || words.iter().any(|word| word.to_string_lossy().contains("CUDA_VISIBLE_DEVICES"));
    // The agent may have another working folder.
    let program = program.map(|path| std::path::absolute(&path).unwrap_or(path).into());
    let arrival = Arrival { rank, size, pid: std::process::id() as i32, program, scripted };
    agent.send(&arrival, &streams.iter().flat_map(Streams::for_agent).map(AsFd::as_fd).collect::<Vec<_>>())?;
    let variables = agent.receive()?.0;
    streams.map(Streams::install).transpose()?;
    Ok(variables)
}

/// The first argument, as the launcher would have given it: Slurm makes it an absolute path.
fn own_name(ticket: &Ticket, word: &OsStr, found: &Path) -> OsString {
    match word.as_encoded_bytes().first() {
        _ if ticket.launcher != table::SRUN.name => word.into(),
        Some(b'.' | b'/') => std::env::current_dir().unwrap_or_default().join(word).into(),
        _ => found.into(),
    }
}

/// Undoes what dbg's presence did to the rank's environment.
fn hide_traces(command: &mut Command, ticket: &Ticket, words: &[OsString]) {
    for name in &ticket.private {
        command.env_remove(name);
    }
    // Open MPI passes the command on in variables, for `MPI_INFO_ENV`.
    if std::env::var("OMPI_ARGV").is_ok_and(|arguments| arguments.starts_with(crate::role::RANK)) {
        command.env("OMPI_COMMAND", program::file_name(&words[0]));
        match &words[1..] {
            [] => command.env_remove("OMPI_ARGV"),
            arguments => command.env("OMPI_ARGV", arguments.join(OsStr::new(" "))),
        };
    }
}
