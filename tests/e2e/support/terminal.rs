//! Drives a program at a real terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::{TIMEOUT, eventually};

pub struct Terminal {
    child: Child,
    keyboard: File,
    shown: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Terminal {
    pub fn start(command: Command) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&master).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        let mut session = Command::new("setsid");
        session.arg("--ctty").arg(command.get_program()).args(command.get_args());
        session.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        session.current_dir(command.get_current_dir().unwrap_or("/".as_ref()));
        session.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);

        let (keyboard, (sender, shown)) = (File::from(master), channel());
        let mut screen = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut bytes) {
                let _ = sender.send(bytes[..length].to_vec());
            }
        });
        Self { child: session.spawn().unwrap(), keyboard, shown, unread: Vec::new() }
    }

    /// Returns what came before the text.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|window| window == text.as_bytes()) {
                let before: Vec<_> = self.unread.drain(..at + text.len()).take(at).collect();
                return String::from_utf8_lossy(&before).into_owned();
            }
            assert!(self.read(), "it ended without `{text}`: {:?}", String::from_utf8_lossy(&self.unread));
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn answer(&mut self, prompt: &str, line: &str) {
        self.expect(prompt);
        self.press(&format!("{line}\r"));
    }

    /// Waits until the prompt has switched the echo off, which discards what was typed before.
    #[track_caller]
    pub fn answer_secretly(&mut self, prompt: &str, line: &str) {
        self.expect(prompt);
        eventually(|| self.echoes().then(|| format!("the answer to {prompt} would be shown")));
        self.press(&format!("{line}\r"));
    }

    /// Returns whether it succeeded, and its last output.
    #[track_caller]
    pub fn finish(mut self) -> (bool, String) {
        while self.read() {}
        assert!(self.echoes(), "the terminal is left without echo");
        (self.child.wait().unwrap().success(), String::from_utf8_lossy(&self.unread).into_owned())
    }

    fn echoes(&self) -> bool {
        tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO)
    }

    #[track_caller]
    fn read(&mut self) -> bool {
        match self.shown.recv_timeout(TIMEOUT) {
            Err(RecvTimeoutError::Timeout) => {
                panic!("nothing more came after {:?}", String::from_utf8_lossy(&self.unread))
            }
            bytes => bytes.map(|bytes| self.unread.extend(bytes)).is_ok(),
        }
    }
}

/// Hangs up.
impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::HUP);
            while self.shown.recv_timeout(TIMEOUT / 6).is_ok() {}
            let _ = (self.child.kill(), self.child.wait());
        }
    }
}
