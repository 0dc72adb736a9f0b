//! Runs a rank until something calls for a stop, and tells where that is.

use dbg_protocol::state::{Place, Reason, State, Stop};

use super::rank::Debuggee;
use super::tracee::{Frame, Happening, Owner};
use crate::engine::code;
use crate::sys::process::signal_name;
use crate::sys::text::signal_meaning;

/// Why a rank goes no further. Threads are given by their ids.
pub enum Halt {
    /// With the number of inlined calls that it has not entered yet, if that is not all that start here.
    At(i32, Reason, Option<usize>),
    /// To be shown in the innermost frame of the user's own code.
    InUserCode(i32, Reason),
    /// Likewise, but without so many frames of a signal's handler.
    Below(i32, Reason, usize),
    Over(State),
    /// The new state has been told already.
    Told,
}

pub type Run<T> = Result<T, Halt>;

pub fn signal_reason(signal: i32, fatal: bool) -> Reason {
    Reason::Signal { name: signal_name(signal), meaning: signal_meaning(signal), fatal }
}

#[derive(Clone, Copy, Default)]
pub struct Selection {
    pub tid: i32,
    pub level: usize,
    /// The frame that the stop has selected. Steps start from there, not from the library below it.
    pub home: usize,
    /// The thread that has stopped the rank, and how many inlined calls it has not entered yet.
    pub hidden: (i32, usize),
    pub by_instruction: bool,
}

impl Debuggee<'_> {
    /// Returns when the thread stands at a trap of a step, which it has not passed yet.
    pub fn run(&mut self, stepping: i32) -> Run<()> {
        loop {
            self.keep_up_with_libraries();
            match self.tracee.run(&self.post.summons.bell) {
                None => self.tracee.end.clone().map_or_else(|| self.take_mail(), |end| Err(Halt::Over(end)))?,
                Some((tid, happening)) => {
                    if self.on(tid, happening)? && tid == stepping {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Tells whether it is a trap of a step.
    pub fn on(&mut self, tid: i32, happening: Happening) -> Run<bool> {
        match happening {
            Happening::Trap(address) => {
                self.on_trap(tid, address)?;
                return Ok([Owner::Step, Owner::Escape].iter().any(|&owner| self.tracee.memory.owns(owner, address)));
            }
            Happening::Watched(triggered) => self.on_watched(tid, &triggered)?,
            Happening::Signal(libc::SIGFPE) if self.tracee.is_float_trap(tid) => self.on_float_trap(tid)?,
            Happening::Signal(signal) => self.on_signal(tid, signal)?,
            Happening::Exec => self.on_exec(),
            Happening::Dying(status) => self.on_dying(tid, status)?,
            Happening::Vfork(_) => {}
        }
        Ok(false)
    }

    pub fn pass_trap(&mut self, tid: i32, address: u64) {
        self.tracee.change(tid, |thread| thread.seen = Some(address));
        if self.tracee.memory.owns(Owner::Loader, address) && !self.tracee.is_loader_busy() {
            self.follow_libraries();
        }
    }

    pub fn on_trap(&mut self, tid: i32, address: u64) -> Run<()> {
        self.pass_trap(tid, address);
        self.end_call(tid)?;
        if self.tracee.memory.owns(Owner::Watch, address) {
            self.on_frame_end(tid, address)?;
        }
        if self.tracee.memory.owns(Owner::User, address) {
            self.on_breakpoint(tid, address)?;
        }
        if self.tracee.memory.owns(Owner::Hook, address) { self.on_hook(tid, address) } else { Ok(()) }
    }

    fn on_signal(&mut self, tid: i32, signal: i32) -> Run<()> {
        // A call returns to the stack, which faults before any trap there.
        self.end_call(tid)?;
        self.tracee.change(tid, |thread| thread.signal = if signal == libc::SIGSTOP { 0 } else { signal });
        let fatal = code::is_fatal(&signal_name(signal));
        if self.vigil.is_some() && (fatal || signal == libc::SIGURG) {
            return self.on_threat(tid, signal);
        }
        // The crash handlers of MPI and Fortran raise the signal again. The user has seen it and moved on.
        if self.last_fault == Some(signal) && !self.process.catches(signal) {
            return Ok(());
        }
        self.last_fault = fatal.then_some(signal);
        Err(Halt::InUserCode(tid, signal_reason(signal, fatal)))
    }

    pub fn conclude(&mut self, halt: Halt) {
        let (tid, mut reason, hidden, is_anywhere) = match halt {
            Halt::Told => return,
            Halt::Over(end) => return self.enter(end),
            Halt::At(tid, reason, hidden) => (tid, reason, hidden, false),
            Halt::InUserCode(tid, reason) => (tid, reason, None, true),
            Halt::Below(tid, reason, hidden) => (tid, reason, Some(hidden), true),
        };
        self.tracee.halt();
        let _ = self.tracee.set_traps(Owner::Step, &[]);
        // The thread may have ended meanwhile, or the whole process.
        let mut frames = self
            .tracee
            .thread(tid)
            .into_iter()
            .chain(&self.tracee.threads)
            .filter_map(|thread| self.tracee.top(thread.tid));
        let Some(top) = frames.next().filter(|_| self.tracee.end.is_none()) else {
            self.tracee.wait_for_end();
            return self.enter(self.tracee.end.clone().unwrap_or(State::Exited(None)));
        };
        let (tid, by_instruction) = (top.tid, self.selection.by_instruction && !is_anywhere);
        // A breakpoint that is set here from now on is behind the thread.
        if !self.tracee.memory.has_trap(top.pc) {
            self.tracee.change(tid, |thread| thread.seen = Some(top.pc));
        }
        let hidden =
            hidden.unwrap_or_else(|| top.functions().count() - top.clone().before_inlined_calls().functions().count());
        self.selection = Selection { tid, hidden: (tid, hidden), ..Selection::default() };
        // Nobody sees a clean exit, so it is not worth a stack.
        if matches!(reason, Reason::Exiting { .. }) && !reason.is_fault() {
            return self.enter(State::Stopped(Stop { reason, place: Place::default(), inside: None }.into()));
        }
        let frames = if is_anywhere { self.frames_to_user_code(tid) } else { self.frames(tid).take(1).collect() };
        let (frame, below) = frames.split_last().unwrap_or((&top, &[]));
        (self.selection.level, self.selection.home) = (below.len(), below.len());
        let functions: Vec<_> = below.iter().filter_map(|frame| self.tracee.describe(frame).function).collect();
        if matches!(&reason, Reason::Signal { name, .. } if name == "SIGABRT")
            && let Some(cause) = functions.iter().find_map(|name| code::abort_cause(name))
        {
            reason = Reason::Fault(cause.into());
        }
        let place = self.place(frame, by_instruction);
        self.enter(State::Stopped(Stop { reason, place, inside: functions.last().cloned() }.into()));
    }

    /// As the user sees them.
    pub fn frames(&self, tid: i32) -> impl Iterator<Item = Frame> {
        let (stopper, hidden) = self.selection.hidden;
        self.tracee.frames(tid).skip(if tid == stopper { hidden } else { 0 })
    }

    /// Up to the first that is the user's; only the innermost if none is.
    pub fn frames_to_user_code(&self, tid: i32) -> Vec<Frame> {
        let mut frames = Vec::new();
        for frame in self.frames(tid).take(code::LIBRARY_DEPTH) {
            let is_users = frame.is_users();
            frames.push(frame);
            if is_users {
                return frames;
            }
        }
        frames.truncate(1);
        frames
    }

    pub fn frame(&self) -> anyhow::Result<Frame> {
        self.frames(self.selection.tid)
            .nth(self.selection.level)
            .ok_or_else(|| anyhow::anyhow!("there is no such frame"))
    }

    pub fn place(&self, frame: &Frame, by_instruction: bool) -> Place {
        let thread = self.tracee.thread(frame.tid).map_or(1, |thread| thread.number);
        let built = frame.module.and_then(|module| module.object.built);
        let mut place = Place { thread, frame: self.tracee.describe(frame), built, ..Place::default() };
        if by_instruction || place.frame.source.is_none() {
            place.frame.address = Some(frame.pc);
            place.text = self.instructions(frame.pc, 1).pop().map(|instruction| instruction.text);
        }
        place
    }
}
