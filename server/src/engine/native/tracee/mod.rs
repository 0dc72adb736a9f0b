//! One traced process: its threads, memory, libraries and frames. It knows nothing of the user's breakpoints.

mod arguments;
mod calls;
mod events;
mod expressions;
mod floats;
mod frames;
mod glance;
mod image;
mod libraries;
mod memory;
mod running;
mod signals;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::process::ExitStatus;

pub use calls::Call;
use dbg_protocol::state::State;
pub use expressions::Locator;
pub use frames::Frame;
pub use libraries::Module;
pub use memory::{Memory, Owner};
pub use signals::Signals;

use super::cpu::{self, Registers, Watched};
use crate::sys::ptrace::{self, Event};

pub const GENERAL_SET: i32 = 1;
/// More than the vector registers of any processor take.
const VECTOR_WORDS: usize = 2048;

pub struct Tracee {
    pub pid: i32,
    /// In the order of their creation.
    pub threads: Vec<Thread>,
    pub memory: Memory,
    pub signals: Signals,
    libraries: RefCell<libraries::Libraries>,
    watched: Vec<Watched>,
    floats: floats::Floats,
    threads_so_far: u32,
    /// How many in a row have come soon after a resume.
    quick_events: u8,
    /// What has happened and is yet to be dealt with. No thread is resumed until it is.
    backlog: VecDeque<(i32, Happening)>,
    /// New threads and children whose first stop has come before their parent's news.
    early: HashMap<i32, Event>,
    aside: Vec<(i32, Happening)>,
    /// Those that have stopped before their return.
    pub calls: Vec<Call>,
    pub end: Option<State>,
    /// Whether the process stops once more at its end, which needs no trap.
    pub holds_exit: bool,
    /// The debug information of run-time libraries is passed over, since it is large and often compressed.
    pub is_brief: bool,
    /// Threads that are traced only for a glance, each with the signal that it was about to get.
    borrowed: Vec<(i32, i32)>,
}

pub struct Thread {
    pub tid: i32,
    pub number: u32,
    /// What it gets when it is resumed.
    pub signal: i32,
    /// A trap here has been dealt with, and is to be passed.
    pub seen: Option<u64>,
    is_running: bool,
    /// It is not resumed with the others.
    is_held: bool,
    /// By a scheduler, or the like.
    is_suspended: bool,
    registers: Cell<Option<Registers>>,
}

pub enum Happening {
    /// The thread stands before the instruction that has this trap.
    Trap(u64),
    Watched(Vec<Watched>),
    /// One that stops the rank.
    Signal(i32),
    /// The child has yet to run.
    Vfork(i32),
    Exec,
    /// The process is ending with this status, and all of it is still there. Only with `holds_exit`.
    Dying(ExitStatus),
}

impl Tracee {
    /// Returns with all threads stopped.
    pub fn seize(pid: i32) -> io::Result<Self> {
        let (mut tids, mut refusal) = (Vec::new(), None);
        // Those that a seized thread starts are traced already, and refuse.
        while let before = tids.len()
            && {
                for tid in crate::sys::process::threads(pid)? {
                    if !tids.contains(&tid) {
                        ptrace::seize(tid).map(|()| tids.push(tid)).unwrap_or_else(|error| refusal = Some(error));
                    }
                }
                tids.len() > before
            }
        {}
        let Some(&first) = tids.first() else { return Err(refusal.unwrap_or(io::ErrorKind::NotFound.into())) };
        let mut tracee = Self::new(pid, Memory::of(first)?);
        tids.into_iter().for_each(|tid| tracee.add_thread(tid, true));
        tracee.halt();
        Ok(tracee)
    }

    fn new(pid: i32, memory: Memory) -> Self {
        Self {
            pid,
            threads: Vec::new(),
            memory,
            signals: Signals::default(),
            libraries: RefCell::default(),
            watched: Vec::new(),
            floats: Default::default(),
            threads_so_far: 0,
            quick_events: 0,
            backlog: VecDeque::new(),
            early: HashMap::new(),
            aside: Vec::new(),
            calls: Vec::new(),
            end: None,
            holds_exit: false,
            is_brief: false,
            borrowed: Vec::new(),
        }
    }

    fn add_thread(&mut self, tid: i32, is_running: bool) {
        self.threads_so_far += 1;
        let number = self.threads_so_far;
        self.threads.push(Thread {
            tid,
            number,
            signal: 0,
            seen: None,
            is_running,
            is_held: false,
            is_suspended: false,
            registers: Cell::new(None),
        });
    }

    pub fn thread(&self, tid: i32) -> Option<&Thread> {
        self.threads.iter().find(|thread| thread.tid == tid)
    }

    pub fn change(&mut self, tid: i32, change: impl FnOnce(&mut Thread)) {
        self.threads.iter_mut().find(|thread| thread.tid == tid).map(change);
    }

    pub fn is_suspended(&self) -> bool {
        self.threads.iter().any(|thread| thread.is_suspended)
    }

    pub fn registers(&self, tid: i32) -> Option<Registers> {
        let cache = &self.thread(tid)?.registers;
        if cache.get().is_none() {
            let mut registers = [0; _];
            match self.dumped_thread(tid) {
                Some(thread) => registers = *thread.registers.first_chunk()?,
                None => _ = ptrace::read_registers(tid, GENERAL_SET, &mut registers).ok()?,
            }
            cache.set(Some(registers));
        }
        cache.get()
    }

    pub fn set_registers(&self, tid: i32, registers: Registers) {
        let is_written = ptrace::write_registers(tid, GENERAL_SET, &registers).is_ok();
        self.thread(tid).inspect(|thread| thread.registers.set(is_written.then_some(registers)));
    }

    pub fn pc(&self, tid: i32) -> u64 {
        self.registers(tid).map_or(0, |registers| registers[cpu::PC])
    }

    pub fn sp(&self, tid: i32) -> u64 {
        self.registers(tid).map_or(0, |registers| registers[cpu::SP])
    }

    pub fn vectors(&self, tid: i32) -> Vec<u64> {
        if let Some(thread) = self.dumped_thread(tid) {
            return thread.vectors.clone();
        }
        let mut words = vec![0; VECTOR_WORDS];
        let length = cpu::VECTOR_SETS.iter().find_map(|&set| ptrace::read_registers(tid, set, &mut words).ok());
        words.truncate(length.unwrap_or(0));
        words
    }

    pub fn set_vectors(&self, tid: i32, words: &[u64]) {
        cpu::VECTOR_SETS.iter().find_map(|&set| ptrace::write_registers(tid, set, words).ok());
    }

    pub fn instruction(&self, address: u64) -> Option<cpu::Instruction> {
        cpu::decode(&self.memory.read(address, cpu::LONGEST_INSTRUCTION), address)
    }

    /// For all threads, which are halted if anything changes.
    pub fn watch(&mut self, watched: Vec<Watched>) -> io::Result<()> {
        if watched == self.watched {
            return Ok(());
        }
        self.halt();
        self.watched = watched;
        self.threads.iter().try_for_each(|thread| cpu::watch(thread.tid, &self.watched))
    }

    /// Lets it go with no trap left.
    pub fn release(&mut self) {
        self.halt();
        self.holds_exit = false;
        // Nobody would complete them.
        std::mem::take(&mut self.calls).iter().rev().for_each(|call| self.undo(call));
        let _ = self.watch(Vec::new());
        self.memory.arm(0..u64::MAX, false);
        self.memory.forget(0..u64::MAX);
        for (tid, happening) in std::mem::take(&mut self.backlog) {
            match happening {
                Happening::Vfork(child) => drop(ptrace::detach(child, 0)),
                Happening::Signal(libc::SIGFPE) if self.is_float_trap(tid) => {}
                Happening::Signal(signal) => self.change(tid, |thread| thread.signal = signal),
                _ => {}
            }
        }
        for thread in std::mem::take(&mut self.threads).iter().rev() {
            self.floats.mask(thread.tid);
            let _ = ptrace::detach(thread.tid, self.signals.passed(thread.signal));
        }
    }
}

/// Also after a panic, the rank must not meet a trap that nobody sees to.
impl Drop for Tracee {
    fn drop(&mut self) {
        if self.end.is_none() && !self.threads.is_empty() {
            self.release();
        }
    }
}
