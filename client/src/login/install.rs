//! The one SSH command: it installs dbg on the cluster if need be, and becomes the relay.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use dbg_protocol::frame::Pipe;
use dbg_protocol::relay::MARKER;
use russh::ChannelMsg;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinHandle;

use super::builds::{self, Build};
use super::connect::Ssh;
use super::dialogue::{FromHolder, Hop, User};

const SCRIPT: &str = include_str!("install.sh");
/// Start-up files can be slow on a busy file system.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// A command on the login node.
pub struct Shell {
    pub streams: Pipe,
    /// With the last of its standard error.
    pub ended: JoinHandle<String>,
}

pub async fn start_shell(ssh: &Ssh) -> Result<Shell> {
    let (mut reader, writer) =
        ssh.channel_open_session().await.context("the server allows no command").context(Hop("relay"))?.split();
    // One plain word means the same in every login shell.
    writer.exec(false, "sh").await?;
    let (output, mut received) = tokio::io::duplex(256 << 10);
    let ended = tokio::spawn(async move {
        let mut errors = Vec::new();
        while let Some(message) = reader.wait().await {
            match message {
                ChannelMsg::Data { data } => drop(received.write_all(&data).await),
                ChannelMsg::ExtendedData { data, .. } => errors.extend(&data[..]),
                ChannelMsg::Close => break,
                _ => {}
            }
            errors.drain(..errors.len().saturating_sub(1000));
        }
        String::from_utf8_lossy(&errors).trim().to_owned()
    });
    Ok(Shell { streams: Box::new(tokio::io::join(output, Box::pin(writer.make_writer()))), ended })
}

/// `by_ssh` tells why the system's ssh runs the shell, if it does. Then the login is not known to work yet.
pub async fn start_relay(Shell { streams, ended }: Shell, user: &User, mut by_ssh: Option<String>) -> Result<Shell> {
    let (builds, mut carrier) = (builds::all().context(Hop("install"))?, BufReader::new(streams));
    let listed =
        builds.iter().map(|Build { processor, bytes }| format!("{processor}:{}:{}", short_digest(bytes), bytes.len()));
    let script = format!(
        "builds='{}' protocol={} marker={MARKER}\n{SCRIPT}",
        Vec::from_iter(listed).join(" "),
        dbg_protocol::VERSION
    );
    // If the shell has ended, what it has said tells more.
    let _ = carrier.write_all(script.as_bytes()).await.and(carrier.flush().await);
    let mut sent = false;
    loop {
        let Some(line) = marked_line(&mut carrier).await.context(Hop("relay"))? else {
            if by_ssh.is_some() {
                let said = ended.await?;
                let hop = if ["ssh: connect to host", "Could not resolve", "timed out"]
                    .iter()
                    .any(|words| said.contains(words))
                {
                    "network"
                } else {
                    "login"
                };
                return Err(anyhow::anyhow!("ssh does not get a shell there: {said}").context(Hop(hop)));
            }
            let error = anyhow::anyhow!(
                "the login shell ended before dbg's relay started; check that `ssh HOST sh` works. It said: {}",
                ended.await?
            );
            return Err(error.context(Hop("relay")));
        };
        if let Some(reason) = by_ssh.take() {
            user.passed("login", format!("by the system's ssh, for {reason}")).await;
        }
        match line.split_once(' ').unwrap_or((&line, "")) {
            ("send", processor) if !std::mem::replace(&mut sent, true) => {
                let executable =
                    &builds.iter().find(|build| build.processor == processor).context("there is no such build")?.bytes;
                for (index, chunk) in executable.chunks(256 << 10).enumerate() {
                    user.tell(FromHolder::Sending { done: index as u64 * (256 << 10), total: executable.len() as u64 })
                        .await;
                    carrier.write_all(chunk).await.context("the link broke").context(Hop("install"))?;
                }
                carrier.flush().await?;
            }
            ("using", path) => {
                user.passed("install", format!("{path}{}", if sent { ", copied from here" } else { "" })).await
            }
            ("failed", cause) => {
                let (processor, cause) = cause.split_once(' ').unwrap_or_default();
                let remedy = if processor == "-" { String::new() } else { format!(". {}", builds::remedy(processor)) };
                return Err(anyhow::anyhow!("{}{remedy}", cause.trim()).context(Hop("install")));
            }
            ("ready", _) => break,
            _ => bail!("the cluster said `{line}`, which this dbg does not understand"),
        }
    }
    user.passed("relay", "runs as the login's one command".into()).await;
    Ok(Shell { streams: Box::new(carrier), ended })
}

pub async fn await_marker(carrier: &mut (impl AsyncBufRead + Unpin)) -> Result<()> {
    ensure!(marked_line(carrier).await?.as_deref() == Some("ready"), "the relay did not start");
    Ok(())
}

/// What follows the next marker, past anything that the login shell prints. `None` at the stream's end.
async fn marked_line(carrier: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<String>> {
    let find = async {
        let mut line = Vec::new();
        while (&mut *carrier).take(8192).read_until(b'\n', &mut line).await? > 0 {
            if let Some(rest) = String::from_utf8_lossy(&line).strip_prefix(MARKER) {
                return Ok(Some(rest.trim().to_owned()));
            }
            line.clear();
        }
        Ok(None)
    };
    tokio::time::timeout(START_TIMEOUT, find)
        .await
        .context("the login shell does not get through its start-up files; check that `ssh HOST true` ends")?
}

pub fn short_digest(bytes: &[u8]) -> String {
    hex::encode(&dbg_protocol::sha256(bytes)[..10])
}
