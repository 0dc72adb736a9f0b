//! Takes ranks from their wrappers, and follows each through the forks and execs of
//! scripts until one process becomes the program. That one is left stopped before its
//! first instruction, for an engine to take over.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use dbg_protocol::Rank;
use rustix::process::Signal;
use rustix::stdio::stdin;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::engine::observer::preload::Preloader;
use crate::engine::{Debugger, Origin};
use crate::environment::host_name;
use crate::gpu::choice::Chooser;
use crate::launcher;
use crate::program::{self, refusal::why_untraceable};
use crate::sys::{self, ptrace};
use crate::wrapper::socket::{Arrival, Socket};

pub enum Intake {
    Arrived(Arrival, Vec<OwnedFd>),
    /// With the debugger that it is to get.
    AtProgram(Rank, Handover, Arc<Debugger>),
    /// With its process, or its core file.
    Found(Rank, i32, Origin, Arc<Debugger>),
    /// A program for which there is no debugger. It ends with the job.
    Stranded(i32),
    Remark(Rank, String),
    Failed(Rank, String),
}

/// A process that is suspended between two tracers. If no engine takes it, it runs on.
pub struct Handover(i32);

impl Handover {
    pub fn take(self) -> i32 {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        sys::process::send(self.0, Signal::CONT);
    }
}

pub struct Porter {
    pub events: UnboundedSender<Intake>,
    pub chooser: Arc<Chooser>,
    pub preloader: Option<Preloader>,
    /// A rank that cannot be taken over runs all the same.
    pub is_unattended: bool,
}

/// Each rank has a thread for as long as it is followed, since a tracer is a thread.
pub fn accept_all(porter: Porter) {
    let (runtime, porter) = (Handle::current(), Arc::new(porter));
    std::thread::spawn(move || {
        while let Ok(wrapper) = Socket::accept(stdin()) {
            let (porter, runtime) = (porter.clone(), runtime.clone());
            // A wrapper that goes away has told the launcher why.
            std::thread::spawn(move || drop(take(&wrapper, &porter, &runtime)));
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

fn take(wrapper: &Socket, porter: &Porter, runtime: &Handle) -> Result<()> {
    let Porter { events, chooser, preloader, is_unattended } = porter;
    wrapper.send(&Ok::<_, ()>(std::process::id()), &[])?;
    let (arrival, descriptors): (Arrival, _) = wrapper.receive()?;
    let (rank, root, scripted) = (arrival.rank, arrival.pid, arrival.scripted);
    let named = arrival.program.clone().map(PathBuf::from);
    let tell = |event| events.send(event).map_err(|_| anyhow!("the job is being ended"));
    let on_node = |error| anyhow!("{}: {error:#}", host_name());
    tell(Intake::Arrived(arrival, descriptors))?;
    let mut stranded = None;
    let outcome: Result<()> = (|| {
        let variables = runtime.block_on(chooser.prepare(rank, root, named.as_deref(), scripted)).map_err(on_node)?;
        ptrace::seize(root).map_err(|error| anyhow!("cannot trace rank {rank}: {error}. {}", why_untraceable(root)))?;
        wrapper.send(&variables, &[])?;
        let first = follow(root, named.as_deref(), !is_unattended);
        let mut pid = first.map_err(|cause| anyhow!("rank {rank} on {} {cause}", host_name()))?;
        loop {
            if let Some(Err(error)) = preloader.as_ref().map(|preloader| preloader.add_to(pid)) {
                tell(Intake::Remark(rank, format!("MPI calls are not observed, so `why` can prove less: {error:#}")))?;
            }
            let debugger =
                runtime.block_on(chooser.debugger(rank, pid)).inspect_err(|_| stranded = Some(pid)).map_err(on_node)?;
            let program = sys::process::Handle::of(pid).filter(|_| *is_unattended && pid != root);
            sys::process::send(pid, Signal::STOP);
            let _ = ptrace::detach(pid, 0);
            tell(Intake::AtProgram(rank, Handover(pid), debugger))?;
            let Some(next) = program.and_then(|program| next_run(root, named.as_deref(), program)) else {
                return Ok(());
            };
            pid = next;
        }
    })();
    if let Err(error) = outcome {
        let stranded = stranded.filter(|_| !is_unattended);
        stranded.into_iter().try_for_each(|pid| tell(Intake::Stranded(pid)))?;
        tell(Intake::Failed(rank, format!("{error:#}")))?;
        if let Some(pid) = stranded {
            // The end of this thread would let it run, though its start has failed.
            ptrace::wait(pid)?;
        } else if !is_unattended {
            // A wrapper that still waits is killed with the job. Its own failure would overtake the cause.
            wrapper.receive::<()>()?;
        }
    }
    Ok(())
}

/// A script may run its program again. A rank is one process at a time, so a run beside the last is let go.
fn next_run(root: i32, named: Option<&Path>, last: sys::process::Handle) -> Option<i32> {
    loop {
        let pid = follow(root, named, false).ok()?;
        if last.has_ended() {
            return Some(pid);
        }
        let _ = ptrace::detach(pid, 0);
    }
}

fn follow(root: i32, named: Option<&Path>, may_kill: bool) -> Result<i32, String> {
    loop {
        let (pid, event) = ptrace::wait(ptrace::ANY).map_err(|error| format!("was lost: {error}"))?;
        if let (ptrace::Event::Exec, Some(launcher)) = (&event, launcher::of_process(pid)) {
            may_kill.then(|| sys::process::send(pid, Signal::KILL));
            return Err(format!(
                "runs the launcher {launcher} itself, whose ranks dbg cannot reach; put dbg in front of that launcher, inside the script"
            ));
        }
        // A request fails only if the process was killed meanwhile, which the next wait reports.
        let _ = match event {
            ptrace::Event::Exec if program::is_program(pid, named) => return Ok(pid),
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
            ptrace::Event::Signal(signal) => ptrace::resume(pid, signal),
            _ => ptrace::resume(pid, 0),
        };
    }
}
