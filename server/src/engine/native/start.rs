//! Takes a rank over, and brings it to its first state.

use anyhow::{Context, Result, anyhow, bail};
use dbg_protocol::state::{Reason, State};
use rustix::process::Pid;
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use super::rank::{Debuggee, Post};
use super::stops::{Halt, signal_reason};
use super::tracee::{Module, Signals, Tracee};
use crate::engine::{Event, Origin, code};
use crate::program::core::Dump;
use crate::program::refusal;
use crate::sys::process::Handle;

impl<'a> Debuggee<'a> {
    /// An unattended rank has run by the time that this returns.
    pub fn start(post: &'a Post, process: Handle, origin: Origin) -> Result<Self> {
        let pid = process.pid;
        // The rank's own processors are free whenever it waits for this thread, while others may spin in MPI.
        let _ = sched_getaffinity(Pid::from_raw(pid)).and_then(|cpus| sched_setaffinity(None, &cpus));
        let tracee = match &origin {
            Origin::Dumped(Dump::Host(core)) => Tracee::of_core(core.clone()),
            _ => Tracee::seize(pid).map_err(|error| {
                anyhow!("cannot attach to process {pid} ({error}). {}", refusal::why_untraceable(pid))
            })?,
        };
        let program = *tracee.modules().first().with_context(|| {
            format!("cannot read the program of process {pid}; it must be readable, and for 64 bits")
        })?;
        let tid = tracee.threads.first().map_or(pid, |thread| thread.tid);
        let (selection, breakpoints, hooks, last_fault, shown_mishaps, vigil) = Default::default();
        let needs_waking = matches!(origin, Origin::Launched | Origin::Unattended { .. }) || tracee.is_suspended();
        let state = State::Running;
        let mut own = Self {
            post,
            process,
            tracee,
            state,
            selection,
            breakpoints,
            hooks,
            last_fault,
            shown_mishaps,
            vigil,
            needs_waking,
        };
        let halt = match &origin {
            Origin::Attached => Halt::InUserCode(tid, Reason::Paused),
            Origin::Launched => own.run_to_main(tid, &program)?,
            Origin::Unattended { stops_at_main } => own.keep_vigil(tid, &program, *stops_at_main)?,
            Origin::Dumped(_) => own.end_of_core(tid),
        };
        if !matches!(origin, Origin::Dumped(_)) && own.state.is_alive() {
            own.hooks.start(matches!(origin, Origin::Launched));
            own.follow_libraries();
        }
        own.conclude(halt);
        Ok(own)
    }

    fn run_to_main(&mut self, tid: i32, program: &Module) -> Result<Halt> {
        let main = code::FORTRAN_MAINS.iter().chain(&["main"]).find_map(|name| program.address_of(name));
        let body = |main| program.object.function_at(main - program.bias).map_or(main, |own| own.body() + program.bias);
        let goal = main.map_or(program.object.entry_point() + program.bias, body);
        self.wake();
        let reached = if self.tracee.pc(tid) == goal { Ok(()) } else { self.run_to(tid, &[goal], |_| true) };
        match reached.inspect(|()| self.tracee.mark_modules_permanent()) {
            Ok(()) => Ok(Halt::At(tid, Reason::Start, None)),
            Err(Halt::Over(State::Exited(status))) => {
                bail!("it exited with status {} before it reached its main program", status.unwrap_or(0))
            }
            Err(Halt::Over(State::Killed(signal))) => {
                bail!("it was killed by {signal} before it reached its main program")
            }
            Err(halt) => Ok(halt),
        }
    }

    fn keep_vigil(&mut self, tid: i32, program: &Module, stops_at_main: bool) -> Result<Halt> {
        self.wake();
        if self.checks_leaks() {
            let text = "not watched, since a sanitizer's leak check fails under a tracer";
            self.post.tell(Event::Remark(self.post.rank, text.into()));
            self.let_go();
            return Ok(Halt::Told);
        }
        (self.vigil, self.tracee.signals, self.tracee.holds_exit) =
            (Some(Default::default()), Signals::unattended(), true);
        if stops_at_main {
            return self.run_to_main(tid, program);
        }
        self.selection.tid = tid;
        self.hooks.start(false);
        self.enter(State::Running);
        Ok(self.run_on().unwrap_or_else(|halt| halt))
    }

    /// `gcore` leaves one without a fault.
    fn end_of_core(&self, main: i32) -> Halt {
        match self.tracee.memory.core().filter(|core| (1..=64).contains(&core.signal) && core.signal != libc::SIGSTOP) {
            Some(core) => Halt::InUserCode(core.threads[0].tid, signal_reason(core.signal, true)),
            None => Halt::InUserCode(main, Reason::Recorded("dumped".into())),
        }
    }
}
