//! The relay: the desktop's one SSH command on the login node. It finds jobs and carries
//! bytes, and knows nothing about debugging.

mod checks;
mod files;
mod listen;

use std::os::fd::BorrowedFd;
use std::process::Stdio;

use anyhow::{Context, Result};
use dbg_protocol::frame::{self, Link, Pipe};
use dbg_protocol::job::Attach;
use dbg_protocol::mux;
use dbg_protocol::relay::{FromRelay, MARKER, Site, ToRelay};
use futures_util::SinkExt;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::task::JoinSet;

use crate::gpu::tpc;
use crate::records::{self, Records};
use crate::{debuggers, environment, role, sys};

const DIAL_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

type Desktop = Link<ToRelay, FromRelay>;

pub async fn run() -> Result<()> {
    let mut carrier = standard_streams()?;
    carrier.write_all(format!("\n{MARKER} ready\n").as_bytes()).await?;
    carrier.flush().await?;
    tracing::info!("runs on {}", environment::host_name());
    Records::start_log(records::RELAY);
    let mut tasks = JoinSet::new();
    let accept = mux::accept(carrier, |pipe| {
        while tasks.try_join_next().is_some() {}
        tasks.spawn(serve(frame::link(pipe)));
    });
    tokio::select! {
        () = accept => {}
        _ = sys::process::termination()? => {}
    }
    // Dropping the tasks removes their cards.
    tasks.shutdown().await;
    Ok(())
}

/// Standard input and output as one pipe. sshd gives pipes or sockets, and neither needs a thread.
pub fn standard_streams() -> Result<Pipe> {
    let own = |stream: BorrowedFd| {
        rustix::io::ioctl_fionbio(stream, true).map_err(Into::into).and_then(|()| stream.try_clone_to_owned())
    };
    let input = pipe::Receiver::from_owned_fd_unchecked(own(rustix::stdio::stdin())?)?;
    let output = pipe::Sender::from_owned_fd_unchecked(own(rustix::stdio::stdout())?)?;
    Ok(Box::new(tokio::io::join(input, output)))
}

/// One command of the desktop.
pub async fn serve(mut desktop: Desktop) {
    let session = match frame::receive(&mut desktop).await {
        Ok(ToRelay::Check { site, debugger }) => {
            checks::run(&mut desktop, &site, debugger.as_deref()).await.map(|()| None)
        }
        Ok(ToRelay::Listen(site)) => listen::until_chosen(&mut desktop, &site).await,
        Ok(ToRelay::Attach { site, target, id }) => attach(&site, &target, &id).await.map(Some),
        Ok(ToRelay::Launch(site)) => helper(&site, std::env::vars_os().collect(), &[role::SUBMIT]).map(Some),
        Ok(ToRelay::Copy { folder, pull, rules }) => {
            return files::copy(frame::unframe(desktop), &folder, pull, rules).await;
        }
        Ok(ToRelay::Complete { folder, start }) => lines(&mut desktop, Ok(files::complete(&folder, &start))).await,
        Ok(ToRelay::Logs { site, id }) => lines(&mut desktop, files::logs(&site, &id)).await,
        Ok(ToRelay::HostDebuggers(site)) => lines(&mut desktop, host_debuggers(&site).await).await,
        Ok(ToRelay::Dial { host, port }) => dial(&mut desktop, &host, port).await.map(Some),
        _ => Ok(None),
    };
    match session {
        Ok(Some(mut session)) => {
            // The desktop says nothing before `Joined` has arrived, so nothing is left in a buffer.
            if desktop.send(FromRelay::Joined).await.is_ok() {
                frame::splice(desktop.get_mut(), &mut session).await;
            }
        }
        Ok(None) => {}
        Err(error) => {
            tracing::warn!("{error:#}");
            let _ = desktop.send(FromRelay::Failed(format!("{error:#}"))).await;
        }
    }
    let _ = desktop.close().await;
}

/// The session is a process of its own, so that it lets the job go in good order even if the relay dies.
async fn attach(site: &Site, target: &Attach, id: &str) -> Result<Pipe> {
    helper(site, environment::after_setup(&site.setup).await?, &[role::ATTACH, &serde_json::to_string(target)?, id])
}

async fn lines(desktop: &mut Desktop, lines: Result<Vec<String>>) -> Result<Option<Pipe>> {
    Ok(desktop.send(FromRelay::Lines(lines?)).await.map(|()| None)?)
}

/// The streams of a further process of dbg.
fn helper(site: &Site, variables: environment::Variables, arguments: &[&str]) -> Result<Pipe> {
    tracing::info!("starts {}", arguments[0]);
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.args(arguments).env_clear().envs(variables);
    command.envs(listen::shared_dir(site).map(|folder| ("DBG_SHARED_DIR", folder)));
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let theirs = std::os::fd::OwnedFd::from(theirs);
    command
        .stdin(theirs.try_clone()?)
        .stdout(theirs)
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot start dbg on the login node")?;
    ours.set_nonblocking(true)?;
    Ok(Box::new(tokio::net::UnixStream::from_std(ours)?))
}

async fn host_debuggers(site: &Site) -> Result<Vec<String>> {
    Ok(vec![debuggers::service::launch(environment::after_setup(&site.setup).await?).await?])
}

/// A simulator that listens only on its node's loopback address is reached by ssh.
async fn dial(desktop: &mut Desktop, host: &str, port: u16) -> Result<Pipe> {
    let direct = tokio::time::timeout(DIAL_TIMEOUT, tokio::net::TcpStream::connect((host, port))).await;
    let failure = match direct.unwrap_or_else(|late| Err(late.into())) {
        Ok(stream) => {
            stream.set_nodelay(true)?;
            if !stream.peer_addr()?.ip().is_loopback() {
                desktop.send(FromRelay::Notice(format!("Note: {}.", tpc::exposure(host, port)))).await?;
            }
            return Ok(Box::new(stream));
        }
        Err(error) => error,
    };
    let mut ssh = tokio::process::Command::new("ssh");
    ssh.args(["-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-W", &format!("127.0.0.1:{port}"), "--", host]);
    let mut ssh = ssh
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot reach {host}:{port}: {failure}"))?;
    let (output, input) = ssh.stdout.take().zip(ssh.stdin.take()).expect("they are piped");
    Ok(Box::new(tokio::io::join(output, input)))
}
