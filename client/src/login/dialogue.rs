//! What a command and the holder say to each other. The holder has no terminal, so it
//! puts its questions to the command that started it.

use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use dbg_protocol::frame::{self, Link};
use dbg_protocol::relay::Check;
use futures_util::SinkExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::profile::{Destination, Profile};
use crate::terminal;

#[derive(Serialize, Deserialize)]
pub enum ToHolder {
    /// First, so that every release can log another's holder out.
    Logout,
    Open {
        opening: Opening,
        attended: bool,
    },
    /// `None` if there is nobody to ask.
    Answer(Option<String>),
}

/// A holder serves only commands that want the same.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    pub protocol: u32,
    pub destination: Destination,
}

impl Opening {
    pub fn of(profile: &Profile) -> Self {
        Self { protocol: dbg_protocol::VERSION, destination: profile.destination() }
    }
}

#[derive(Serialize, Deserialize)]
pub enum FromHolder {
    Ask(Question),
    Note(String),
    Sending {
        done: u64,
        total: u64,
    },
    /// A failed check is the holder's last word.
    Checked(Check),
    /// From here on, the socket leads to the relay.
    Ready,
}

#[derive(Serialize, Deserialize)]
pub enum Question {
    Secret(String),
    Visible(String),
    /// Such as a request to touch a hardware key. It has no answer.
    Notice(String),
    /// Answered by `yes` or `no`. The default is no.
    Confirm(String),
}

/// The holder's way to the user.
#[derive(Clone)]
pub struct User {
    pub link: Arc<Mutex<Link<ToHolder, FromHolder>>>,
    /// Whether a person answers, who may do better at a second try.
    pub attended: bool,
    /// What has passed so far, for later commands.
    pub passed: Arc<Mutex<Vec<Check>>>,
}

impl User {
    pub async fn tell(&self, message: FromHolder) {
        // If the command is gone, the next question fails.
        let _ = self.link.lock().await.send(message).await;
    }

    pub async fn note(&self, text: impl Into<String>) {
        self.tell(FromHolder::Note(text.into())).await;
    }

    pub async fn ask(&self, question: Question) -> Result<Option<String>> {
        let mut link = self.link.lock().await;
        link.send(FromHolder::Ask(question)).await?;
        match frame::receive(&mut link).await? {
            ToHolder::Answer(answer) => Ok(answer),
            _ => bail!("the question was not answered"),
        }
    }

    pub async fn confirm(&self, question: String) -> Result<Option<bool>> {
        Ok(self.ask(Question::Confirm(question)).await?.map(|answer| answer == "yes"))
    }

    pub async fn passed(&self, name: &str, found: String) {
        let check = Check { name: name.into(), outcome: Ok(found) };
        self.passed.lock().await.push(check.clone());
        self.tell(FromHolder::Checked(check)).await;
    }
}

/// The error of one hop, by that hop's name.
#[derive(Debug)]
pub struct Hop(pub &'static str);

impl std::fmt::Display for Hop {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

/// Asks at the terminal or, as ssh does without one, the program that `SSH_ASKPASS` names.
pub async fn ask(question: Question) -> Result<Option<String>> {
    let forced = std::env::var("SSH_ASKPASS_REQUIRE").is_ok_and(|when| when == "force" || when == "prefer");
    let askpass = std::env::var_os("SSH_ASKPASS").filter(|_| forced || !terminal::can_ask());
    Ok(match (question, askpass) {
        (Question::Notice(text), _) => {
            terminal::note(&text);
            None
        }
        (Question::Secret(prompt) | Question::Visible(prompt) | Question::Confirm(prompt), Some(program)) => {
            let output = tokio::process::Command::new(&program).arg(prompt).stdin(Stdio::null()).output().await;
            let output =
                output.with_context(|| format!("cannot run {}, which SSH_ASKPASS names", program.display()))?;
            output
                .status
                .success()
                .then(|| String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned())
        }
        _ if !terminal::can_ask() => None,
        (Question::Secret(prompt), None) => Some(terminal::secret(&prompt).await?),
        (Question::Visible(prompt), None) => Some(terminal::input(&prompt).await?),
        (Question::Confirm(prompt), None) => {
            Some(if terminal::confirm(&prompt, false).await? { "yes" } else { "no" }.into())
        }
    })
}

pub fn upload_bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("Installing dbg on the cluster {bar:30} {bytes}/{total_bytes}")
        .expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
}
