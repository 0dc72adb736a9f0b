//! What each way of resuming means.

use anyhow::{Context, Result, ensure};
use dbg_protocol::action::Motion;
use dbg_protocol::answer::Answer;
use dbg_protocol::session::RequestId;
use dbg_protocol::state::{Reason, State};

use super::cpu::Flow;
use super::rank::Debuggee;
use super::steps::Stride;
use super::stops::{Halt, Run};
use super::tracee::{Frame, Owner};
use crate::symbols::Kind;

impl Debuggee<'_> {
    pub fn resume(&mut self, id: RequestId, motion: &Motion) {
        let is_exiting = matches!(self.state.reason(), Some(Reason::Exiting { .. }));
        let motion = if is_exiting { &Motion::Continue } else { motion };
        let goals = match self.goals(motion) {
            Ok(goals) => goals,
            Err(error) => return self.post.answer(id, Err(error)),
        };
        if matches!(self.state.reason(), Some(Reason::Fault(_))) {
            self.drop_abort_hooks();
        }
        self.refresh_watchpoints();
        self.enter(State::Running);
        self.post.answer(id, Ok(Answer::Done));
        self.wake();
        let halt = if is_exiting && self.hooks.checks_leaks {
            self.let_exit()
        } else {
            self.travel(motion, &goals).unwrap_or_else(|halt| halt)
        };
        self.conclude(halt);
    }

    /// Refuses a motion that cannot be made, and returns the addresses that it names.
    fn goals(&mut self, motion: &Motion) -> Result<Vec<u64>> {
        if *motion == Motion::Finish {
            self.frames(self.selection.tid)
                .nth(self.selection.level + 1)
                .context("\"finish\" not meaningful in the outermost frame.")?;
        }
        let Motion::Until(Some(location)) = motion else { return Ok(Vec::new()) };
        let anchor = self.anchor(location)?;
        let goals: Vec<_> = self.spots(&anchor)?.iter().map(|spot| spot.address).collect();
        ensure!(
            !goals.is_empty(),
            "the program has no such place, nor has any library that is loaded; a breakpoint can wait for one"
        );
        Ok(goals)
    }

    /// The leak check must trace the rank itself, and may still change its exit status.
    fn let_exit(&mut self) -> Halt {
        self.tracee.release();
        // It is no child of ours, so there is no event to wait on.
        while !self.process.has_ended() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        Halt::Over(State::Exited(None))
    }

    fn travel(&mut self, motion: &Motion, goals: &[u64]) -> Run<Halt> {
        let (tid, home) = (self.selection.tid, self.selection.home);
        let (Ok(selected), Some(mut frame)) = (self.frame(), self.frames(tid).nth(home)) else { return self.run_on() };
        self.selection.by_instruction = matches!(motion, Motion::NextInstruction | Motion::StepInstruction);
        match motion {
            Motion::Continue => return self.run_on(),
            Motion::Finish => {
                let wrapper = self.tracee.caller(&selected).filter(Frame::is_interposer);
                return self.finish(&wrapper.unwrap_or(selected));
            }
            Motion::Until(Some(_)) => {
                let back = self.tracee.caller(&selected).map(|caller| caller.pc);
                let is_there =
                    |own: &Self| goals.contains(&own.tracee.pc(tid)) || Some(own.tracee.sp(tid)) >= selected.cfa;
                self.run_to(tid, &[goals, back.as_slice()].concat(), is_there)?;
                return Ok(Halt::At(tid, Reason::Step, None));
            }
            _ => {}
        }
        if let Some(callee) = home.checked_sub(1).and_then(|level| self.frames(tid).nth(level)) {
            self.leave(&callee)?;
            let now = self.tracee.top(tid).map(Frame::before_inlined_calls);
            match now.filter(|now| now.source() == frame.source() && !self.selection.by_instruction) {
                Some(now) => frame = now,
                None => return Ok(Halt::At(tid, Reason::Step, None)),
            }
        }
        match motion {
            Motion::Next if frame.source().is_some() => self.step_line(frame, Stride::Over),
            Motion::Step if frame.source().is_some() => self.step_line(frame, Stride::Into),
            Motion::Until(_) if frame.source().is_some() => self.step_line(frame, Stride::Forward),
            _ => {
                match self
                    .tracee
                    .instruction(frame.pc)
                    .filter(|_| !matches!(motion, Motion::Step | Motion::StepInstruction))
                {
                    Some(call) if call.flow == Flow::Call => {
                        self.run_in_frame(&frame, &[frame.pc + call.length]).map(drop)?
                    }
                    _ => self.step_instruction(tid)?,
                }
                Ok(Halt::At(tid, Reason::Step, None))
            }
        }
    }

    pub fn run_on(&mut self) -> Run<Halt> {
        let _ = self.tracee.set_traps(Owner::Escape, &[]);
        loop {
            self.run(0)?;
        }
    }

    fn finish(&mut self, frame: &Frame) -> Run<Halt> {
        let has_returned = self.leave(frame)?;
        let result = frame
            .function()
            .filter(|function| has_returned && !function.is_inlined())
            .map(|function| function.entry.type_of());
        let text = result.filter(|own| !matches!(own.kind, Kind::Void)).and_then(|own| self.returned(frame.tid, own));
        Ok(Halt::At(frame.tid, Reason::Returned(text), None))
    }

    /// Runs until the frame is gone. False if an exception or a `longjmp` has ended it.
    fn leave(&mut self, frame: &Frame) -> Run<bool> {
        let Some(call) = frame.function().filter(|function| function.is_inlined()) else {
            let Some(caller) = self.tracee.caller(frame) else { return self.run_on().map(|_| false) };
            return self.run_in_frame(&caller, &[caller.pc]);
        };
        if !frame.is_innermost {
            self.run_in_frame(frame, &[frame.pc])?;
        }
        while let Some(top) = self.tracee.top(frame.tid).filter(|top| top.cfa == frame.cfa)
            && let Some(range) = call.ranges.iter().find(|range| range.contains(&(top.pc - top.bias())))
        {
            self.cross(&top, range.start + top.bias()..range.end + top.bias(), false)?;
        }
        Ok(true)
    }
}
