//! The debugger host: a process on the login node that runs cuda-gdb for nodes that lack it.
//!
//! It belongs to one session and ends with it, whatever becomes of the relay that started it.
//! Each pipe to it starts with one request.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use dbg_protocol::frame::{self, Duplex, Link, Pipe};
use futures_util::future::OptionFuture;
use futures_util::{SinkExt, StreamExt};
use rustix::process::Signal;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStdin, Command};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Locked;
use crate::environment::Variables;
use crate::gpu::tool::{self, Tool};
use crate::net::door::{Door, Invitation, Reach};
use crate::{role, sys};

/// How long it waits for the session to claim it.
const UNCLAIMED: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
enum Request {
    /// From the session. The host ends when this pipe does.
    Claim,
    Find(String),
    /// Answered by the file's stamp.
    Look(PathBuf),
    /// Answered by a process id; then the pipe is the debugger's streams.
    Start(PathBuf, Vec<String>),
    Interrupt(u32),
    /// Answered by the path of a private socket; then the pipe leads to the one debugger that connects there.
    Socket,
}

type Stamp = Option<(u64, SystemTime)>;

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
                let (child, input, output) = match spawn(command) {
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

/// Such a process, as engines know it: they get pipes from it, and see nothing of the network.
#[derive(Clone, Deserialize)]
pub(crate) struct Host(Invitation);

impl Host {
    pub fn name(&self) -> &str {
        &self.0.host
    }
}

async fn ask<T: DeserializeOwned>(host: &Host, request: Request) -> Result<(T, Pipe)> {
    let mut link = frame::link::<Result<T, String>, _>(host.0.dial().await?);
    link.send(request).await?;
    let answer = frame::receive(&mut link).await?.map_err(|cause| anyhow!(cause))?;
    Ok((answer, frame::unframe(link)))
}

/// The host lives until the returned pipe is shut down.
pub async fn claim(invitation: &str) -> Result<Pipe> {
    Ok(ask::<()>(&serde_json::from_str(invitation)?, Request::Claim).await?.1)
}

pub(crate) async fn find(host: &Host, name: &str) -> Result<Option<Tool>> {
    Ok(ask(host, Request::Find(name.into())).await?.0)
}

/// Whether the host has the same file at this path.
pub(crate) async fn sees(host: &Host, path: &Path) -> Result<bool> {
    Ok(ask::<Stamp>(host, Request::Look(path.into())).await?.0 == stamp(path))
}

pub(crate) async fn start(host: &Host, program: &Path, arguments: Vec<String>) -> Result<(u32, Pipe)> {
    ask(host, Request::Start(program.into(), arguments)).await
}

pub(crate) async fn interrupt(host: Host, pid: u32) {
    let _ = ask::<()>(&host, Request::Interrupt(pid)).await;
}

pub(crate) async fn open_socket(host: &Host) -> Result<(String, Pipe)> {
    ask(host, Request::Socket).await
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().and_then(|metadata| Some((metadata.len(), metadata.modified().ok()?)))
}

/// Copies both ways until either side ends.
pub(crate) async fn splice(one: &mut impl Duplex, other: &mut impl Duplex) {
    let ((mut from_one, mut to_one), (mut from_other, mut to_other)) = (tokio::io::split(one), tokio::io::split(other));
    tokio::select! {
        _ = tokio::io::copy(&mut from_one, &mut to_other) => {}
        _ = tokio::io::copy(&mut from_other, &mut to_one) => {}
    }
}

/// Starts a debugger, with its two output streams as one. Dropping the child kills it.
pub(crate) fn spawn(mut command: Command) -> Result<(Child, ChildStdin, pipe::Receiver)> {
    let (reader, writer) = std::io::pipe()?;
    // In a group of its own, it gets no signal that was meant for the job.
    command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).process_group(0).kill_on_drop(true);
    let mut child =
        command.spawn().with_context(|| format!("cannot start {}", command.as_std().get_program().display()))?;
    let input = child.stdin.take().expect("it is piped");
    Ok((child, input, pipe::Receiver::from_owned_fd(reader.into())?))
}
