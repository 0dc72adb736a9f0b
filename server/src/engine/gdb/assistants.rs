//! Lends the node's gdb to one rank's thread at a time.
//!
//! There is one for each program, started on first need. A further one starts only while another is held up,
//! as by a call that waits for a second rank's.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use dbg_protocol::agent::NodeSetup;
use dbg_protocol::answer::Answer;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::assistant::{Assistant, Visit};
use super::node::Node;
use super::process::Died;
use crate::Locked;
use crate::program::file_id;

/// After this long in a call, or in any errand but its first, a gdb counts as held up.
const PATIENCE_IN_CALL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(100);

pub struct Assistants {
    node: Arc<Node>,
    runtime: Handle,
    has_users_settings: bool,
    desks: Mutex<Vec<Desk>>,
    returned: Condvar,
}

struct Desk {
    program: Option<(u64, u64)>,
    /// `None` while it is lent.
    line: Option<Line>,
    held_up_at: Option<Instant>,
}

/// A rank's thread's side of one gdb.
struct Line {
    terminal: File,
    /// Keeps the terminal open between gdb's connections.
    _far_end: OwnedFd,
    unread: Vec<u8>,
    acknowledges: bool,
    visits: UnboundedSender<Visit>,
    results: mpsc::Receiver<Result<Answer>>,
    /// Has a byte for each result, so that one `poll` waits for both.
    done: UnixStream,
    abandon: Arc<Notify>,
    is_connecting: Arc<AtomicBool>,
}

pub struct Loan<'a> {
    owner: &'a Assistants,
    desk: usize,
    line: Option<Line>,
}

pub enum Heard {
    Packet(String),
    Done(Result<Answer>),
    Nothing,
}

impl Assistants {
    pub fn new(setup: &NodeSetup) -> Self {
        let (node, has_users_settings) =
            (Node::new(setup, unbounded_channel().0).into(), !setup.options.debugger_args.is_empty());
        Self { node, runtime: Handle::current(), has_users_settings, desks: Mutex::default(), returned: Condvar::new() }
    }

    pub fn has_users_settings(&self) -> bool {
        self.has_users_settings
    }

    pub fn borrow(&self, visit: Visit) -> Result<Loan<'_>> {
        let (program, mut desks) = (file_id(&visit.executable), self.desks.locked());
        let (desk, line) = loop {
            let mut own = desks.iter_mut().enumerate().filter(|(_, desk)| desk.program == program);
            if let Some((index, desk)) = own.find(|(_, desk)| desk.line.is_some()) {
                desk.held_up_at = Some(Instant::now() + PATIENCE);
                break (index, desk.line.take());
            } else if desks
                .iter()
                .all(|desk| desk.program != program || desk.held_up_at.is_some_and(|time| time < Instant::now()))
            {
                let line = self.open_line()?;
                desks.push(Desk { program, line: None, held_up_at: None });
                break (desks.len() - 1, Some(line));
            }
            desks = self.returned.wait_timeout(desks, TICK).unwrap_or_else(std::sync::PoisonError::into_inner).0;
        };
        line.as_ref().inspect(|line| drop(line.visits.send(visit)));
        Ok(Loan { owner: self, desk, line })
    }

    fn open_line(&self) -> Result<Line> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let terminal = pty::openpt(flags).map_err(|error| anyhow!("gdb needs a pseudo-terminal: {error}"))?;
        let path = pty::ptsname(&terminal, Vec::new())?.into_string()?;
        // Others could write to it otherwise.
        rustix::fs::chmod(&path, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?;
        pty::unlockpt(&terminal)?;
        let far_end = rustix::fs::open(&path, flags.into(), rustix::fs::Mode::empty())?;
        let mut modes = tcgetattr(&far_end)?;
        modes.make_raw();
        tcsetattr(&far_end, OptionalActions::Now, &modes)?;

        let ((visits, mut coming), (finished, results), (done, mut knocker)) =
            (unbounded_channel(), mpsc::channel(), UnixStream::pair()?);
        let (abandon, is_connecting) = (Arc::<Notify>::default(), Arc::<AtomicBool>::default());
        let mut assistant = Assistant {
            node: self.node.clone(),
            terminal: path,
            abandon: abandon.clone(),
            is_connecting: is_connecting.clone(),
            gdb: None,
            layout: None,
        };
        self.runtime.spawn(async move {
            while let Some(visit) = coming.recv().await {
                let result = assistant.serve(visit).await;
                if result.as_ref().is_err_and(|error| error.is::<Died>()) {
                    (assistant.gdb, assistant.layout) = (None, None);
                }
                let _ = finished.send(result);
                let _ = knocker.write(&[0]);
            }
        });
        Ok(Line {
            terminal: terminal.into(),
            _far_end: far_end,
            unread: Vec::new(),
            acknowledges: true,
            visits,
            results,
            done,
            abandon,
            is_connecting,
        })
    }
}

impl Loan<'_> {
    fn line(&mut self) -> &mut Line {
        self.line.as_mut().expect("it is here until the loan ends")
    }

    pub fn listen(&mut self) -> Heard {
        let line = self.line();
        loop {
            if let Some(packet) = line.take_packet() {
                return Heard::Packet(packet);
            }
            let mut waits = [PollFd::new(&line.terminal, PollFlags::IN), PollFd::new(&line.done, PollFlags::IN)];
            let _ = poll(&mut waits, Timespec::try_from(TICK).ok().as_ref());
            let ([has_bytes, is_done], mut bytes) = (waits.map(|wait| !wait.revents().is_empty()), [0; 4096]);
            if is_done {
                let _ = line.done.read(&mut [0]);
                return Heard::Done(line.results.try_recv().unwrap_or_else(|_| Err(anyhow!("the job is being ended"))));
            } else if !has_bytes {
                return Heard::Nothing;
            }
            let length = line.terminal.read(&mut bytes).unwrap_or(0);
            line.unread.extend(&bytes[..length]);
        }
    }

    pub fn reply(&mut self, content: &[u8]) {
        let escape =
            |&byte: &u8| if b"$#}*".contains(&byte) { [Some(b'}'), Some(byte ^ 0x20)] } else { [Some(byte), None] };
        let escaped: Vec<_> = content.iter().flat_map(escape).flatten().collect();
        let sum = escaped.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte));
        let _ = self.line().terminal.write_all(&[b"$", &escaped[..], format!("#{sum:02x}").as_bytes()].concat());
    }

    pub fn is_connecting(&mut self) -> bool {
        self.line().is_connecting.load(Ordering::Relaxed)
    }

    pub fn interrupt(&mut self) {
        self.line().abandon.notify_waiters();
    }

    pub fn begin_call(&self) {
        self.owner.desks.locked()[self.desk].held_up_at = Some(Instant::now() + PATIENCE_IN_CALL);
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut desks = self.owner.desks.locked();
        desks[self.desk].line = self.line.take();
        // A thread that waits for another program's would not pass the news on.
        if desks.iter().all(|desk| desk.program == desks[0].program) {
            self.owner.returned.notify_one()
        } else {
            self.owner.returned.notify_all()
        }
    }
}

impl Line {
    fn take_packet(&mut self) -> Option<String> {
        let start = memchr::memchr(b'$', &self.unread)?;
        let end = memchr::memchr(b'#', &self.unread[start..])
            .map(|length| start + length)
            .filter(|end| end + 2 < self.unread.len())?;
        let packet = String::from_utf8_lossy(&self.unread[start + 1..end]).into_owned();
        self.unread.drain(..end + 3);
        // Each connection starts with this.
        self.acknowledges |= packet.starts_with("qSupported");
        if self.acknowledges {
            let _ = self.terminal.write(b"+");
        }
        self.acknowledges &= packet != "QStartNoAckMode";
        Some(packet)
    }
}
