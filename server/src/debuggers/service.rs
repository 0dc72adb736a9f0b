//! The debugger host itself. It belongs to one session and ends with it, whatever becomes of the relay that started it.

use std::collections::HashSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use dbg_protocol::frame::{self, Link, Pipe};
use futures_util::future::OptionFuture;
use futures_util::{SinkExt, StreamExt};
use rustix::process::Signal;
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Request, splice, stamp};
use crate::environment::Variables;
use crate::gpu::tool::{self, Tool};
use crate::net::door::{Door, Reach};
use crate::{Locked, role, sys};

/// How long it waits for the session to claim it.
const UNCLAIMED: Duration = Duration::from_secs(60);

/// Starts a host with this environment, and returns its invitation.
pub async fn launch(variables: Variables) -> Result<String> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(role::DEBUGGERS).env_clear().envs(variables).env("LANGUAGE", "en").env_remove("DEBUGINFOD_URLS");
    sys::process::as_orphan(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).as_std_mut());
    let mut child = command.spawn()?;
    let line = BufReader::new(child.stdout.take().expect("it is piped")).lines().next_line().await?;
    child.wait().await?;
    line.context("the process that would run the debugger did not start")
}

pub async fn run() -> Result<()> {
    let mut door = Door::open(Reach::Cluster).await?;
    println!("{}", serde_json::to_string(&door.invitation)?);
    let (host, mut tasks) = (Arc::new(Service::default()), JoinSet::new());
    let mut termination = sys::process::termination()?;
    loop {
        tokio::select! {
            pipe = door.accept() => drop(tasks.spawn(host.clone().serve(frame::link(pipe)))),
            Some(_) = tasks.join_next() => {}
            () = tokio::time::sleep(UNCLAIMED), if tasks.is_empty() => break,
            () = host.released.cancelled() => break,
            _ = &mut termination => break,
        }
    }
    // Dropping the tasks kills the debuggers and removes the sockets.
    tasks.shutdown().await;
    Ok(())
}

#[derive(Default)]
struct Service {
    released: CancellationToken,
    running: Mutex<HashSet<u32>>,
}

impl Service {
    async fn serve(self: Arc<Self>, mut link: Link<Request, ()>) -> Result<()> {
        let running = || self.running.locked();
        let mut pipe = match frame::receive(&mut link).await? {
            Request::Claim => {
                let _release = self.released.drop_guard_ref();
                let mut link = frame::link::<(), ()>(reply(link, Ok(())).await?);
                link.next().await;
                // The session has gone by now, and may never acknowledge this.
                return Ok(tokio::time::timeout(Duration::from_millis(200), link.close()).await??);
            }
            Request::Find(name) => {
                let variables = std::env::vars_os().collect();
                let tool =
                    OptionFuture::from(tool::find_cuda(&name, &variables).map(|path| Tool::examine(path, &variables)));
                reply(link, tool.await.transpose()).await?
            }
            Request::Look(path) => reply(link, Ok(stamp(&path))).await?,
            Request::Interrupt(pid) => {
                running().get(&pid).into_iter().for_each(|&pid| sys::process::send(pid as i32, Signal::INT));
                reply(link, Ok(())).await?
            }
            Request::Start(program, arguments) => {
                let mut command = Command::new(program);
                command.args(arguments);
                let (child, input, output) = match tool::spawn(command) {
                    Ok(started) => started,
                    Err(error) => return Ok(reply::<u32>(link, Err(error)).await?.shutdown().await?),
                };
                let pid = child.id().unwrap_or_default();
                let mut pipe = reply(link, Ok(pid)).await?;
                running().insert(pid);
                splice(&mut pipe, &mut tokio::io::join(output, input)).await;
                running().remove(&pid);
                pipe
            }
            Request::Socket => {
                // Not TMPDIR, which may be too long for a socket.
                let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
                let folder = tempfile::Builder::new().prefix("dbg-").permissions(private).tempdir_in("/tmp")?;
                let path = folder.path().join("server");
                let listener = tokio::net::UnixListener::bind(&path)?;
                let mut pipe = reply(link, Ok(path.to_string_lossy())).await?;
                let mut socket = listener.accept().await?.0;
                drop((listener, folder));
                splice(&mut pipe, &mut socket).await;
                pipe
            }
        };
        Ok(pipe.shutdown().await?)
    }
}

async fn reply<T: Serialize>(link: Link<Request, ()>, result: Result<T>) -> Result<Pipe> {
    let mut link: Link<(), _> = frame::relink(link);
    link.send(result.map_err(|error| format!("{error:#}"))).await?;
    Ok(frame::unframe(link))
}
