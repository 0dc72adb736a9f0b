//! Linux and macOS.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use dbg_protocol::frame::Pipe;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tempfile::TempPath;
pub use tokio::signal::unix::Signal as Interrupt;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub const EDITOR: &str = "vi";
/// Where the ssh agent is unless the settings name another.
pub const AGENT: Option<&str> = None;

pub fn interrupts() -> io::Result<Interrupt> {
    signal(SignalKind::interrupt())
}

pub fn hang_ups() -> io::Result<HangUp> {
    signal(SignalKind::hangup())
}

pub fn terminations() -> io::Result<Termination> {
    signal(SignalKind::terminate())
}

pub type HangUp = Signal;
pub type Termination = Signal;

/// Runs a line that the user has written, with a file after it if one is given.
pub fn shell(line: &str, file: Option<&Path>) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(if file.is_some() { format!("{line} \"$0\"") } else { format!("exec {line}") }).args(file);
    shell
}

pub struct TerminalModes(Termios);

impl TerminalModes {
    pub fn read() -> Option<Self> {
        tcgetattr(io::stdin()).ok().map(Self)
    }

    pub fn restore(&self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

/// Standard input and output, where no child and no stray line can disturb them.
pub fn take_streams() -> io::Result<(File, File)> {
    let (input, output) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok((input.into(), output.into()))
}

pub async fn connect_to_agent(path: &Path) -> io::Result<Pipe> {
    connect(path).await
}

pub async fn connect(path: &Path) -> io::Result<Pipe> {
    Ok(Box::new(tokio::net::UnixStream::connect(path).await?))
}

/// For this user's other processes.
pub struct Listener(tokio::net::UnixListener);

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        tokio::net::UnixListener::bind(path).map(Self)
    }

    /// In a process that `connect_or_start` has started. With the socket's file.
    pub fn inherit() -> Result<(Self, TempPath)> {
        // Out of reach of the terminal that it was started from.
        let _ = rustix::process::setsid();
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        listener.set_nonblocking(true)?;
        let file = TempPath::try_from_path(listener.local_addr()?.as_pathname().context("the socket has no name")?)?;
        Ok((Self(tokio::net::UnixListener::from_std(listener)?), file))
    }

    pub async fn accept(&mut self) -> io::Result<Pipe> {
        loop {
            let (socket, _) = self.0.accept().await?;
            if socket.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw()) {
                return Ok(Box::new(socket));
            }
        }
    }
}

/// The new process inherits its socket already listening, so there is nothing to wait for.
pub async fn connect_or_start(path: &Path, mut server: Command) -> Result<Pipe> {
    let folder = File::open(path.parent().context("the socket has no folder")?)?;
    folder.lock()?;
    let socket = UnixStream::connect(path).or_else(|_| {
        let _ = std::fs::remove_file(path);
        let listener =
            UnixListener::bind(path).with_context(|| format!("cannot make the socket {}", path.display()))?;
        let socket = UnixStream::connect(path)?;
        server.stdin(OwnedFd::from(listener)).stdout(std::process::Stdio::null()).current_dir("/");
        tokio::process::Command::from(server).spawn()?;
        anyhow::Ok(socket)
    })?;
    socket.set_nonblocking(true)?;
    Ok(Box::new(tokio::net::UnixStream::from_std(socket)?))
}

pub fn socket_folder() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    // Not TMPDIR, which differs between a user's programs and may be too long for a socket.
    let folder = dirs::runtime_dir()
        .filter(|folder| folder.is_dir())
        .map_or_else(|| format!("/tmp/dbg-{user}").into(), |folder| folder.join("dbg"));
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    let metadata = folder.symlink_metadata()?;
    ensure!(
        metadata.uid() == user && metadata.mode() & 0o077 == 0,
        "{} belongs to another user or is open to others; remove it, or set XDG_RUNTIME_DIR to a private folder",
        folder.display()
    );
    Ok(folder)
}
