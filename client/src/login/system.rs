//! Logging in by the system's `ssh`, for what dbg's own cannot do. Its questions reach the user through dbg.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use dbg_protocol::frame;
use futures_util::SinkExt;
use tokio::io::AsyncReadExt;
use tokio_util::task::AbortOnDropHandle;

use super::config::{self, Config};
use super::dialogue::{Question, User};
use super::install::Shell;
use super::known_hosts::KnownHosts;
use crate::platform::{self, Listener};
use crate::profile::Destination;

/// Names the socket for questions. ssh runs its `SSH_ASKPASS` with no argument but the prompt.
const SOCKET_VARIABLE: &str = "DBG_ASKPASS_SOCKET";

/// Settings that only ssh carries out, unless they are off.
const SETTINGS: [&str; 8] = [
    "pkcs11provider",
    "knownhostscommand",
    "revokedhostkeys",
    "verifyhostkeydns",
    "bindaddress",
    "bindinterface",
    "proxyusefdpass",
    "hostbasedauthentication",
];

/// Ends a login of dbg's own, with the reason to leave it to ssh.
#[derive(Debug)]
pub struct NeedsSsh(pub String);

impl std::fmt::Display for NeedsSsh {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

async fn succeeds(command: &mut tokio::process::Command) -> bool {
    command.stdin(Stdio::null()).output().await.is_ok_and(|output| output.status.success())
}

pub async fn has_kerberos_ticket() -> bool {
    succeeds(tokio::process::Command::new("klist").arg("-s")).await
}

pub async fn has_open_master(destination: &Destination, config: &Config) -> bool {
    config.value("controlpath").is_some() && succeeds(&mut config::ssh(&["-O", "check"], destination)).await
}

/// What this host's settings need ssh for.
pub fn reason(config: &Config) -> Option<String> {
    let is_hardware = |file: &str| {
        std::fs::read_to_string(format!("{}.pub", config.path(file).display())).is_ok_and(|key| key.starts_with("sk-"))
    };
    let setting =
        SETTINGS.iter().find(|name| config.value(name).is_some_and(|value| !["no", "false"].contains(&value)));
    (setting.map(|name| format!("its setting {name}")))
        .or(config.values("identityfile").any(is_hardware).then(|| "a hardware key".into()))
        .or(KnownHosts::read(config).has_authority.then(|| "a host certificate".into()))
}

pub fn start_shell(destination: &Destination, user: &User) -> Result<Shell> {
    let folder = tempfile::tempdir_in(platform::socket_folder()?)?;
    let (path, user) = (folder.path().join("ask"), user.clone());
    let mut listener = Listener::bind(&path)?;
    let questions = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok(socket) = listener.accept().await {
            let mut link = frame::link::<Question, Option<String>>(socket);
            let answer = match frame::receive(&mut link).await {
                Ok(question) => user.ask(question).await.ok().flatten(),
                _ => None,
            };
            let _ = link.send(answer).await;
        }
    }));
    // An unanswered question counts as a wrong answer, so it is put only once.
    let options = [
        "-T",
        "-oServerAliveInterval=10",
        "-oConnectTimeout=15",
        "-oClearAllForwardings=yes",
        "-oRemoteCommand=none",
        "-oNumberOfPasswordPrompts=1",
    ];
    let mut command = config::ssh(&options, destination);
    command
        .arg("sh")
        .env("SSH_ASKPASS", std::env::current_exe()?)
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env(SOCKET_VARIABLE, path);
    // Before OpenSSH 8.4, that takes a display.
    command.env("DISPLAY", std::env::var_os("DISPLAY").unwrap_or("none".into()));
    let mut ssh = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot run ssh")?;
    let streams =
        Box::new(tokio::io::join(ssh.stdout.take().expect("it is piped"), ssh.stdin.take().expect("it is piped")));
    let mut stderr = ssh.stderr.take().expect("it is piped");
    let ended = tokio::spawn(async move {
        let mut errors = Vec::new();
        // A master that it has started keeps the stream open.
        let read = async {
            while stderr.read_buf(&mut errors).await.is_ok_and(|count| count > 0) {
                errors.drain(..errors.len().saturating_sub(1000));
            }
            std::future::pending::<()>().await
        };
        tokio::select! { biased; () = read => {}, _ = ssh.wait() => {} }
        drop((questions, folder));
        String::from_utf8_lossy(&errors).trim().replace("\r\n", " ")
    });
    Ok(Shell { streams, ended })
}

/// Where ssh has started dbg to ask a question, the status to exit with.
pub fn answer_for_ssh(arguments: &[OsString]) -> Option<impl Future<Output = Result<i32>>> {
    let (socket, [_, prompt]) = (std::env::var_os(SOCKET_VARIABLE)?, arguments) else { return None };
    let prompt = prompt.to_string_lossy().into_owned();
    let question = match std::env::var("SSH_ASKPASS_PROMPT").as_deref() {
        Ok("none") => Question::Notice(prompt),
        _ if prompt.contains("(yes/no") => {
            Question::Confirm(prompt.split("(yes/no").next().unwrap_or_default().trim().to_owned() + "?")
        }
        Ok("confirm") => Question::Confirm(prompt),
        _ => Question::Secret(prompt),
    };
    Some(async move {
        let mut link = frame::link::<Option<String>, _>(platform::connect(Path::new(&socket)).await?);
        link.send(question).await?;
        Ok(frame::receive(&mut link).await?.inspect(|answer| println!("{answer}")).is_none().into())
    })
}
