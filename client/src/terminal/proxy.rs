//! An editor that stands in for the terminal: it shows notes, asks questions, and has a Ctrl-C of its own.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::sync::{oneshot, watch};

use crate::platform::{self, Interrupt};

static PROXY: OnceLock<Proxy> = OnceLock::new();
static INTERRUPTS: LazyLock<watch::Sender<()>> = LazyLock::new(Default::default);

#[derive(Serialize)]
pub struct Question {
    id: u64,
    kind: Kind,
    prompt: String,
    /// More about a choice, or the text that a field starts with.
    detail: String,
    /// A choice is answered by a position among these.
    items: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Text,
    Secret,
    Buttons,
    List,
}

pub struct Proxy {
    note: fn(&str),
    ask: fn(Question),
    can_ask: AtomicBool,
    last_question: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<String>>>,
}

impl Proxy {
    pub fn install(note: fn(&str), ask: fn(Question)) -> &'static Self {
        let (can_ask, last_question, open) = Default::default();
        PROXY.get_or_init(|| Self { note, ask, can_ask, last_question, open })
    }

    pub fn get() -> Option<&'static Self> {
        PROXY.get()
    }

    pub fn note(&self, text: &str) {
        (self.note)(text);
    }

    pub fn can_ask(&self) -> bool {
        self.can_ask.load(Ordering::Relaxed)
    }

    /// Taking it away ends the questions that are open.
    pub fn set_can_ask(&self, can_ask: bool) {
        self.can_ask.store(can_ask, Ordering::Relaxed);
        self.open().clear();
    }

    fn open(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<String>>> {
        self.open.lock().expect("nothing panics under this lock")
    }

    /// `None` if the user has closed the question.
    pub fn answer(&self, id: u64, answer: Option<String>) {
        let _ = self.open().remove(&id).zip(answer).map(|(asker, answer)| asker.send(answer));
    }

    pub async fn input(&self, kind: Kind, prompt: &str, initial: &str) -> Result<String> {
        self.put(kind, prompt.trim_end().trim_end_matches(':'), initial, Vec::new()).await
    }

    pub async fn choose(&self, kind: Kind, prompt: &str, detail: &str, items: Vec<String>) -> Result<usize> {
        let count = items.len();
        self.put(kind, prompt, detail, items)
            .await?
            .parse()
            .ok()
            .filter(|&index| index < count)
            .context("no choice was made")
    }

    async fn put(&self, kind: Kind, prompt: &str, detail: &str, items: Vec<String>) -> Result<String> {
        let (id, (asker, answer)) = (self.last_question.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.open().insert(id, asker);
        (self.ask)(Question { id, kind, prompt: prompt.into(), detail: detail.into(), items });
        answer.await.ok().context("the question was cancelled")
    }
}

pub fn is_editor() -> bool {
    PROXY.get().is_some()
}

pub fn interrupt() {
    INTERRUPTS.send_replace(());
}

/// Ctrl-C, or an editor's stop button.
pub struct Interrupts(Interrupt, watch::Receiver<()>);

impl Interrupts {
    pub fn new() -> Result<Self> {
        Ok(Self(platform::interrupts()?, INTERRUPTS.subscribe()))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.changed() => {}
        }
    }
}
