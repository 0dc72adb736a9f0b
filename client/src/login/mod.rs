//! Logging in to a cluster. A background process, the holder, makes and keeps the one SSH
//! login of a profile; this is how other commands start it, answer its questions and use it.

mod auth;
mod builds;
mod config;
mod connect;
mod dialogue;
mod holder;
mod install;
mod known_hosts;
mod passwords;
mod system;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use dbg_protocol::frame::{self, Link};
use dbg_protocol::relay::Check;
use dialogue::{FromHolder, Opening, ToHolder};
use futures_util::{SinkExt, StreamExt};
pub use holder::hold;
pub use install::await_marker;
pub use passwords::forget_password;
pub use system::answer_for_ssh;

use crate::profile::Profile;
use crate::remote::Relay;
use crate::{platform, terminal};

pub const HOLDER_ROLE: &str = "__hold";
pub const RELAY_ROLE: &str = "__relay";
/// Prints the protocol's version. Every release must keep this.
pub const PROTOCOL_ROLE: &str = "__protocol";

/// A fresh pipe to the profile's relay. `checked` hears of each hop, also of those that an earlier command made.
pub async fn open(name: &str, profile: &Profile, mut checked: impl FnMut(&Check)) -> Result<Relay> {
    #[cfg(target_os = "linux")]
    if profile.is_here {
        let (ours, theirs) = tokio::io::duplex(frame::PIECE);
        tokio::spawn(dbg_server::relay::serve(frame::link(theirs)));
        return Ok(frame::link(ours));
    }
    let opening = Opening::of(profile);
    // A holder may end just as it is reached, or because the profile now leads elsewhere.
    for _ in 0..3 {
        let mut holder = reach_holder(&socket_path(name)?, true).await?;
        if holder.send(ToHolder::Open { opening: opening.clone(), attended: terminal::can_ask() }).await.is_err() {
            continue;
        }
        let mut bar = None;
        while let Some(Ok(message)) = holder.next().await {
            if !matches!(message, FromHolder::Sending { .. }) {
                bar = None;
            }
            match message {
                FromHolder::Ask(question) => holder.send(ToHolder::Answer(dialogue::ask(question).await?)).await?,
                FromHolder::Note(text) => terminal::note(&text),
                FromHolder::Sending { done, total } => {
                    bar.get_or_insert_with(|| dialogue::upload_bar(total)).set_position(done)
                }
                FromHolder::Checked(check) => {
                    checked(&check);
                    if let Err(cause) = check.outcome {
                        bail!("{cause}");
                    }
                }
                FromHolder::Ready => return Ok(frame::relink(holder)),
            }
        }
    }
    bail!("the process that holds the login keeps ending")
}

pub enum Quietly {
    Open(Box<Relay>),
    Unreachable,
    Refused(String),
}

/// The console has the terminal, so it asks only through an editor. Without `may_log_in`, it only uses a login that is held.
pub async fn open_quietly(name: &str, profile: &Profile, may_log_in: bool) -> Quietly {
    if profile.is_here {
        return open(name, profile, |_| {}).await.map_or(Quietly::Unreachable, |relay| Quietly::Open(relay.into()));
    }
    let attempt = async {
        let (path, opening) = (socket_path(name)?, Opening::of(profile));
        let mut holder = reach_holder(&path, may_log_in).await?;
        let attended = terminal::is_editor() && terminal::can_ask();
        holder.send(ToHolder::Open { opening, attended }).await?;
        loop {
            match frame::receive(&mut holder).await? {
                FromHolder::Ask(question) => {
                    holder.send(ToHolder::Answer(if attended { dialogue::ask(question).await? } else { None })).await?
                }
                FromHolder::Checked(Check { name, outcome: Err(cause) }) if name != "network" => {
                    return Ok(Quietly::Refused(cause));
                }
                FromHolder::Ready => return anyhow::Ok(Quietly::Open(frame::relink(holder).into())),
                _ => {}
            }
        }
    };
    attempt.await.unwrap_or(Quietly::Unreachable)
}

/// Returns what happened, in words.
pub async fn logout(name: &str) -> Result<String> {
    let path = socket_path(name)?;
    let Ok(mut holder) = reach_holder(&path, false).await else {
        let _ = std::fs::remove_file(&path);
        return Ok(format!("No login to {name} is held."));
    };
    holder.send(ToHolder::Logout).await?;
    holder.next().await;
    Ok(format!("Logged out of {name}."))
}

async fn reach_holder(path: &Path, may_start: bool) -> Result<Link<FromHolder, ToHolder>> {
    if !may_start {
        return Ok(frame::link(platform::connect(path).await?));
    }
    let mut holder = Command::new(std::env::current_exe()?);
    holder.arg(HOLDER_ROLE).stderr(Stdio::null());
    platform::connect_or_start(path, holder)
        .await
        .map(frame::link)
        .context("cannot start the process that holds the login")
}

fn socket_path(name: &str) -> Result<PathBuf> {
    let key = format!("{}\n{name}", crate::profile::Profiles::path()?.display());
    Ok(platform::socket_folder()?.join(format!("login-{}", install::short_digest(key.as_bytes()))))
}
