//! Processes that a test starts, and their output line by line.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};

use rustix::process::{Pid, Signal, kill_process};

use super::{TIMEOUT, eventually};

pub struct Process {
    child: Child,
    lines: Receiver<(Stream, String)>,
    /// Both streams so far.
    pub seen: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = channel();
        forward(child.stdout.take().unwrap(), Stream::Out, sender.clone());
        forward(child.stderr.take().unwrap(), Stream::Err, sender);
        Self { child, lines, seen: String::new() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill_process(Pid::from_child(&self.child), signal);
    }

    /// `None` once both streams have ended.
    #[track_caller]
    pub fn next_line(&mut self) -> Option<(Stream, String)> {
        match self.lines.recv_timeout(TIMEOUT) {
            Err(RecvTimeoutError::Timeout) => panic!("nothing more came after:\n{}", self.seen),
            line => line.ok().inspect(|(_, line)| self.seen += line),
        }
    }

    /// Returns at once if the text has been printed already.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        while !self.seen.contains(text) {
            assert!(self.next_line().is_some(), "it ended without `{text}`:\n{}", self.seen);
        }
        self
    }

    /// Ends its input, and returns its status.
    #[track_caller]
    pub fn finish(&mut self) -> i32 {
        drop(self.child.stdin.take());
        self.wait()
    }

    /// For a job. MPICH's launcher fails if its input ends just as the ranks do.
    #[track_caller]
    pub fn wait(&mut self) -> i32 {
        while self.next_line().is_some() {}
        eventually(|| self.child.try_wait().unwrap().is_none().then(|| format!("it does not end:\n{}", self.seen)));
        self.child.wait().unwrap().code().unwrap_or(-1)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::TERM);
            while self.lines.recv_timeout(TIMEOUT / 9).is_ok() {}
            let _ = (self.child.kill(), self.child.wait());
        }
    }
}

fn forward(stream: impl Read + Send + 'static, name: Stream, lines: Sender<(Stream, String)>) {
    std::thread::spawn(move || {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        while stream.read_until(b'\n', &mut line).unwrap_or(0) > 0 {
            let _ = lines.send((name, String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned()));
        }
    });
}

#[track_caller]
pub fn succeeds(command: Command) -> String {
    let mut process = Process::start(command);
    assert_eq!(process.finish(), 0, "{}", process.seen);
    std::mem::take(&mut process.seen)
}

#[track_caller]
pub fn fails(command: Command) -> String {
    let mut process = Process::start(command);
    assert_ne!(process.finish(), 0, "{}", process.seen);
    std::mem::take(&mut process.seen)
}
