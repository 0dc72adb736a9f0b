//! Drives `dbg --json` one command at a time.

use std::process::Command;

use serde_json::Value;

use super::process::{Process, Stream};

pub struct Script {
    pub process: Process,
    pub events: Vec<Value>,
}

impl Script {
    pub fn start(command: Command) -> Self {
        Self { process: Process::start(command), events: Vec::new() }
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str) -> Value {
        self.process.send(command);
        let reply = self.reply();
        assert_eq!(reply["command"], command);
        reply
    }

    /// To a command that has been sent already.
    #[track_caller]
    pub fn reply(&mut self) -> Value {
        loop {
            let line = self.next();
            if line["event"].is_null() {
                return line;
            }
        }
    }

    /// The groups of a command that must succeed, each as `[RANKS] TEXT` on a line.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        let reply = self.ask(command);
        assert_eq!(reply["ok"], true, "{reply}");
        groups(&reply)
    }

    /// The first event that fits, which may have come already.
    #[track_caller]
    pub fn event(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        while !self.events.iter().any(&fits) {
            self.next();
        }
        self.events.remove(self.events.iter().position(fits).unwrap())
    }

    #[track_caller]
    pub fn ready(&mut self) -> String {
        groups(&self.event(|event| event["event"] == "ready"))
    }

    /// Waits for a notice that has this text.
    #[track_caller]
    pub fn notice(&mut self, text: &str) {
        self.event(|event| event["event"] == "notice" && event["text"].as_str().unwrap().contains(text));
    }

    /// What these ranks have printed so far.
    pub fn output(&self, ranks: &str) -> String {
        let own = self.events.iter().filter(|event| event["event"] == "output" && event["ranks"] == ranks);
        own.map(|event| event["text"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        loop {
            let Some((stream, line)) = self.process.next_line() else { panic!("dbg ended:\n{}", self.process.seen) };
            if stream == Stream::Out {
                let line: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
                self.events.extend(line.get("event").map(|_| line.clone()));
                return line;
            }
        }
    }
}

pub fn groups(reply: &Value) -> String {
    let group = |group: &Value| {
        format!("[{}] {}\n", group["ranks"].as_str().unwrap(), group["text"].as_str().unwrap().replace('\n', " | "))
    };
    reply["groups"].as_array().unwrap().iter().map(group).collect()
}
