//! Everything that the console prints: as text, as JSON lines, or to an editor.

use std::io::{Write, stdout};

use dbg_protocol::Rank;
use dbg_protocol::session::Output;
use dbg_protocol::waits::Verdict;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

use super::editor::Typing;
use crate::show::{self, Group, Shown};
use crate::terminal::harmless;

/// What an editor's debug console is given.
pub enum Told {
    Output(Output),
    Note(String),
    /// For a message that pops up.
    Alert(String),
    /// Of each line that it has typed.
    Result {
        text: String,
        ok: bool,
    },
    Starting {
        ready: u32,
        size: Option<u32>,
    },
    /// `under_way` if the job was not started for this client.
    Ready {
        under_way: bool,
    },
    Simulator {
        rank: Rank,
        port: u16,
    },
    /// After all of the job's output.
    Ended(i32),
}

pub struct Screen {
    pub json: bool,
    pane: Option<Box<dyn FnMut(Told)>>,
    typing: Typing,
    /// What goes above the prompt or the progress bar at the next flush.
    pending: String,
    bar: Option<ProgressBar>,
    /// Whoever read standard output has gone, as `head` does.
    pub broken: bool,
}

impl Screen {
    pub fn new(json: bool, typing: Typing, pane: Option<Box<dyn FnMut(Told)>>) -> Self {
        Self { json, pane, typing, pending: String::new(), bar: None, broken: false }
    }

    pub fn is_pane(&self) -> bool {
        self.pane.is_some()
    }

    /// Tells whether there is a pane.
    fn tell(&mut self, told: impl FnOnce() -> Told) -> bool {
        self.pane.as_mut().map(|pane| pane(told())).is_some()
    }

    pub fn tell_end(&mut self, status: Option<i32>) {
        status.map(|status| self.tell(|| Told::Ended(status)));
    }

    pub fn ready(&mut self, shown: &Shown, under_way: bool) {
        if !self.tell(|| Told::Ready { under_way }) {
            self.event("ready", shown);
        }
    }

    /// An editor shows the places itself.
    pub fn stopped(&mut self, mut shown: Shown) {
        if self.is_pane() {
            shown.groups.retain(|group| group.failed);
        }
        self.event("stopped", &shown);
    }

    pub fn result(&mut self, command: &str, shown: &Shown) {
        if self.json {
            return self.object(json!({"command": command, "ok": shown.is_ok()}), shown);
        }
        let text = || {
            [show::whole(shown)].into_iter().chain(shown.error.clone()).collect::<Vec<_>>().join("\n").trim().to_owned()
        };
        if self.tell(|| Told::Result { text: text(), ok: shown.is_ok() }) {
            return;
        }
        self.text(shown);
        if let Some(cause) = &shown.error {
            self.flush();
            eprintln!("{}", harmless(cause));
        }
    }

    pub fn event(&mut self, name: &str, shown: &Shown) {
        if self.json {
            return self.object(json!({"event": name}), shown);
        }
        self.text(shown);
        shown.error.iter().for_each(|cause| self.say(&harmless(cause)));
    }

    pub fn verdict(&mut self, verdict: &Verdict) {
        self.event("verdict", &show::findings::verdict(verdict));
        if verdict.is_deadlock {
            self.tell(|| Told::Alert(verdict.headline.clone()));
        }
    }

    pub fn notice(&mut self, text: String) {
        self.event("notice", &Shown::note(text));
    }

    pub fn simulator(&mut self, rank: Rank, port: u16, text: String) {
        if self.json {
            return self.line(&json!({"event": "simulator", "ranks": rank.to_string(), "port": port, "text": text}));
        }
        self.tell(|| Told::Simulator { rank, port });
        self.say(&format!("[{rank}] {text}"));
    }

    /// The cause of a session's end goes to standard error in any case.
    pub fn failure(&mut self, cause: String) {
        self.bar = None;
        if self.json {
            self.event("error", &Shown::failure(cause));
        }
    }

    /// For people only.
    pub fn say(&mut self, text: &str) {
        if !self.json && !self.tell(|| Told::Note(text.into())) {
            self.pending += &format!("{text}\n");
        }
    }

    /// A bar follows the label, so that no output can pass for an answer.
    pub fn output(&mut self, output: Output) {
        if let Some(pane) = &mut self.pane {
            return pane(Told::Output(output));
        }
        let Output { origin, text } = output;
        let (rank, stream) = origin.parts();
        let ranks = rank.map(|rank| rank.to_string()).unwrap_or_default();
        if self.json {
            let lines = if stream == "log" { vec![text.as_str()] } else { text.split_inclusive('\n').collect() };
            let event = if ranks.is_empty() { "launcher" } else { "output" };
            return lines
                .into_iter()
                .for_each(|text| self.line(&json!({"event": event, "ranks": ranks, "text": text, "stream": stream})));
        }
        for line in harmless(&text).lines() {
            self.pending.extend(["[", if ranks.is_empty() { stream } else { &ranks }, "] | ", line, "\n"]);
        }
    }

    pub fn starting(&mut self, ready: u32, size: Option<u32>) {
        if self.tell(|| Told::Starting { ready, size }) {
            return;
        } else if self.json {
            return self.line(&json!({"event": "starting", "ready": ready, "size": size}));
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})").expect("the template is valid");
            let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(std::time::Duration::from_millis(100));
            bar
        });
        bar.set_message(format!("Starting: {}", show::progress(ready, size)));
    }

    pub fn started(&mut self) {
        self.bar = None;
    }

    pub fn is_full(&self) -> bool {
        self.pending.len() > 64 << 10
    }

    pub fn flush(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        let text = self.typing.around(std::mem::take(&mut self.pending));
        let write = || stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush());
        self.broken |= match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
        .is_err();
    }

    fn text(&mut self, shown: &Shown) {
        let text = show::whole(shown);
        if !text.is_empty() {
            self.say(&harmless(&text));
        }
    }

    fn object(&mut self, mut object: Value, shown: &Shown) {
        let groups = |groups: &[Group]| -> Value {
            let group = |group: &Group| {
                let mut object = json!({"ranks": group.ranks.to_string(), "text": group.text});
                if group.failed {
                    object["failed"] = true.into();
                }
                group.data.iter().for_each(|(key, data)| object[key] = data.clone());
                object
            };
            groups.iter().map(group).collect()
        };
        object["groups"] = groups(&shown.groups);
        if !shown.watches.is_empty() {
            object["displays"] = shown
                .watches
                .iter()
                .map(|(label, values)| json!({"display": label, "groups": groups(values)}))
                .collect();
        }
        shown.data.iter().for_each(|(key, data)| object[key] = data.clone());
        let first_failure = shown.groups.iter().find(|group| group.failed).map(|group| &group.text);
        for (name, text) in [("text", shown.note.as_ref()), ("error", shown.error.as_ref().or(first_failure))] {
            if let Some(text) = text {
                object[name] = text.as_str().into();
            }
        }
        self.line(&object);
    }

    fn line(&mut self, object: &Value) {
        self.pending += &format!("{object}\n");
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.flush();
    }
}
