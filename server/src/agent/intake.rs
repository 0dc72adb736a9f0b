//! Takes ranks from their wrappers, and follows each through the forks and execs of
//! scripts until one process becomes the program. That one is left stopped before its
//! first instruction, for an engine to take over.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use dbg_protocol::Rank;
use rustix::process::Signal;
use rustix::stdio::stdin;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::program;
use crate::sys::{self, ptrace};
use crate::wrapper::socket::{Arrival, Socket};

pub enum Intake {
    Arrived(Arrival, Vec<OwnedFd>),
    AtProgram {
        rank: Rank,
        pid: i32,
    },
    /// `cause` continues a sentence that starts with the rank.
    Failed {
        rank: Rank,
        cause: String,
    },
}

/// Each rank has a thread for as long as it is followed, since a tracer is a thread.
pub fn accept_all(events: UnboundedSender<Intake>) {
    std::thread::spawn(move || {
        while let Ok(wrapper) = Socket::accept(stdin()) {
            let events = events.clone();
            // A wrapper that goes away has told the launcher why.
            std::thread::spawn(move || drop(take(&wrapper, &events)));
        }
    });
}

/// Has the wrappers print the cause, since the agent has no streams and no session to tell.
pub async fn refuse_all(cause: String) {
    let (refused, mut refusals) = unbounded_channel();
    std::thread::spawn(move || {
        while let Ok(wrapper) = Socket::accept(stdin()) {
            let _ = refused.send(wrapper.send(&Err::<i32, _>(&cause), &[]));
        }
    });
    while let Ok(Some(_)) = tokio::time::timeout(Duration::from_secs(1), refusals.recv()).await {}
}

fn take(wrapper: &Socket, events: &UnboundedSender<Intake>) -> Result<()> {
    wrapper.send(&Ok::<_, ()>(std::process::id()), &[])?;
    let (arrival, descriptors): (Arrival, _) = wrapper.receive()?;
    let (rank, root, named) = (arrival.rank, arrival.pid, arrival.program.clone());
    let verdict = match ptrace::seize(root) {
        Err(error) => Err(format!("cannot trace rank {rank}: {error}. {}", program::refusal::why_untraceable(root))),
        Ok(()) => events.send(Intake::Arrived(arrival, descriptors)).map_err(|_| "the job is being ended".to_owned()),
    };
    wrapper.send(&verdict, &[])?;
    if verdict.is_ok() {
        let _ = events.send(match follow(root, named.as_ref().map(Path::new)) {
            Ok(pid) => Intake::AtProgram { rank, pid },
            Err(cause) => Intake::Failed { rank, cause },
        });
    }
    Ok(())
}

fn follow(root: i32, named: Option<&Path>) -> Result<i32, String> {
    loop {
        let (pid, event) = ptrace::wait().map_err(|error| format!("was lost: {error}"))?;
        // A request fails only if the process was killed meanwhile, which the next wait reports.
        let _ = match event {
            ptrace::Event::Exec if program::is_program(pid, named) => {
                sys::process::send(pid, Signal::STOP);
                let _ = ptrace::detach(pid);
                return Ok(pid);
            }
            ptrace::Event::Ended(status) if pid == root => {
                let end = match status.signal() {
                    Some(signal) => format!("was killed by {}", sys::process::signal_name(signal)),
                    None => format!("exited with status {}", status.code().unwrap_or_default()),
                };
                return Err(match named {
                    Some(named) => format!("{end} before it ran {}", named.display()),
                    None => {
                        format!("{end} before it ran anything that dbg took for your program; name that with --program")
                    }
                });
            }
            ptrace::Event::Ended(_) => continue,
            ptrace::Event::Suspended => ptrace::listen(pid),
            ptrace::Event::Exec => ptrace::resume(pid, 0),
            ptrace::Event::Other(signal) => ptrace::resume(pid, signal),
        };
    }
}
