//! Steps. A line is not stepped instruction by instruction: traps at its exits let it run at full speed, with all other threads.

use std::ops::Range;

use dbg_protocol::state::Reason;

use super::cpu::{self, Flow};
use super::rank::Debuggee;
use super::stops::{Halt, Run};
use super::tracee::{Frame, Owner};

const CATCH: &str = "__cxa_begin_catch";
const JUMPS: [&str; 2] = ["longjmp", "__longjmp_chk"];
/// `longjmp` takes far fewer.
const MAX_JUMP_INSTRUCTIONS: usize = 2000;
const MAX_THUNK_INSTRUCTIONS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Stride {
    Into,
    Over,
    /// Over, and never back: out of a loop.
    Forward,
}

impl Debuggee<'_> {
    /// Runs until the thread is at one of these addresses and `is_there` agrees.
    pub fn run_to(&mut self, tid: i32, goals: &[u64], is_there: impl Fn(&Self) -> bool) -> Run<()> {
        self.set_out(tid, goals);
        loop {
            self.run(tid)?;
            if goals.contains(&self.tracee.pc(tid)) && is_there(self) {
                return Ok(());
            }
        }
    }

    fn set_out(&mut self, tid: i32, goals: &[u64]) {
        let (_, pc) = (self.tracee.set_traps(Owner::Step, goals), self.tracee.pc(tid));
        self.tracee.change(tid, |thread| thread.seen = Some(pc));
    }

    /// Runs to one of these addresses in this frame, and not in a deeper call of its function.
    /// False if an exception or a `longjmp` has led elsewhere in it, or out of it.
    pub fn run_in_frame(&mut self, frame: &Frame, goals: &[u64]) -> Run<bool> {
        let (tid, reaches) = (frame.tid, |other: &Frame| other.cfa.is_none() || other.cfa >= frame.cfa);
        if !self.tracee.memory.has_any(Owner::Escape) {
            let modules = self.tracee.lasting_modules();
            let escapes = JUMPS
                .iter()
                .chain([&CATCH])
                .filter_map(|name| modules.iter().find_map(|module| module.address_of(name)));
            let _ = self.tracee.set_traps(Owner::Escape, &Vec::from_iter(escapes));
        }
        self.set_out(tid, goals);
        loop {
            self.run(tid)?;
            let Some(top) = self.tracee.top(tid) else { continue };
            if goals.contains(&top.pc) && reaches(&top) {
                return Ok(true);
            } else if !self.tracee.memory.owns(Owner::Escape, top.pc) {
                continue;
            }
            let is_catch = top.module.and_then(|module| module.address_of(CATCH)) == Some(top.pc);
            match self.tracee.caller(&top) {
                Some(catcher) if is_catch && reaches(&catcher) => {
                    return self.run_to(tid, &[catcher.pc], |own| Some(own.tracee.sp(tid)) >= top.cfa).map(|()| false);
                }
                _ if is_catch => {}
                _ => {
                    self.follow_jump(&top)?;
                    if self.tracee.top(tid).is_some_and(|landing| reaches(&landing)) {
                        return Ok(false);
                    }
                    self.set_out(tid, goals);
                }
            }
        }
    }

    /// The C library hides where a `longjmp` leads, so this goes along.
    fn follow_jump(&mut self, start: &Frame) -> Run<()> {
        let library = start.module.map(|module| module.span()).unwrap_or_default();
        for _ in 0..MAX_JUMP_INSTRUCTIONS {
            let flow = self.tracee.instruction(self.tracee.pc(start.tid)).map(|instruction| instruction.flow);
            self.step_instruction(start.tid)?;
            if Some(self.tracee.sp(start.tid)) >= start.cfa
                && (flow == Some(Flow::Unknown) || !library.contains(&self.tracee.pc(start.tid)))
            {
                break;
            }
        }
        Ok(())
    }

    pub fn step_instruction(&mut self, tid: i32) -> Run<()> {
        let pc = self.tracee.pc(tid);
        let has_signal = self.tracee.thread(tid).is_some_and(|thread| self.tracee.signals.passed(thread.signal) != 0);
        if let Some(call) = self.tracee.instruction(pc).filter(|instruction| instruction.flow == Flow::SystemCall) {
            return self.run_to(tid, &[pc + call.length], |_| true);
        } else if has_signal || self.tracee.has_backlog() {
            // Those come first. A handler runs unseen, and returns to the trap here.
            let (_, sp) = (self.tracee.set_traps(Owner::Step, &[pc]), self.tracee.sp(tid));
            self.tracee.change(tid, |thread| thread.seen = None);
            while self.run(tid).map(|()| self.tracee.pc(tid) != pc || self.tracee.sp(tid) != sp)? {}
        }
        let _ = self.tracee.set_traps(Owner::Step, &[]);
        self.tracee.advance(tid);
        while let Some((tid, happening)) = self.tracee.take_backlog() {
            self.on(tid, happening)?;
        }
        match (self.tracee.end.clone(), self.tracee.pc(tid)) {
            (Some(end), _) => Err(Halt::Over(end)),
            (_, pc) if self.tracee.memory.has_trap(pc) => self.on_trap(tid, pc),
            _ => Ok(()),
        }
    }

    /// Runs the innermost frame's code in this range, until it leaves it or, if `enters`, makes a call.
    pub fn cross(&mut self, top: &Frame, range: Range<u64>, enters: bool) -> Run<()> {
        let code = self.tracee.memory.read(range.start, (range.end - range.start) as usize + cpu::LONGEST_INSTRUCTION);
        // Those instructions whose goal shows only when they run.
        let (mut exits, mut gates, mut address) = (Vec::new(), Vec::new(), range.start);
        while address < range.end {
            let Some(instruction) =
                cpu::decode(code.get((address - range.start) as usize..).unwrap_or_default(), address)
            else {
                return self.step_instruction(top.tid);
            };
            match instruction.flow {
                Flow::Branch(goal)
                    if !range.contains(&goal)
                        && top
                            .scopes
                            .first()
                            .is_some_and(|function| function.contains(goal.wrapping_sub(top.bias()))) =>
                {
                    exits.push(goal)
                }
                Flow::Branch(goal) if !range.contains(&goal) => gates.push(address),
                Flow::Unknown => gates.push(address),
                Flow::Call if enters => gates.push(address),
                _ => {}
            }
            address += instruction.length;
        }
        // Beyond a function's end, there may be no code.
        exits.extend(
            Some(address).filter(|&end| top.scopes.first().is_none_or(|function| function.contains(end - top.bias()))),
        );
        if !gates.contains(&top.pc) {
            self.run_in_frame(top, &[&exits[..], &gates].concat())?;
        }
        if gates.contains(&self.tracee.pc(top.tid)) { self.step_instruction(top.tid) } else { Ok(()) }
    }

    /// By gdb's rules: to the start of a statement of another line.
    pub fn step_line(&mut self, start: Frame, stride: Stride) -> Run<Halt> {
        let (tid, arrived) = (start.tid, Halt::At(start.tid, Reason::Step, None));
        let Some(mut top) = self.tracee.top(tid) else { return Ok(arrived) };
        let unentered = |top: &Frame, shown: &Frame| top.functions().count() - shown.functions().count();
        if stride == Stride::Into
            && let Some(hidden) = unentered(&top, &start).checked_sub(1)
        {
            return Ok(Halt::At(tid, Reason::Step, Some(hidden)));
        }
        let (mut origin, mut range) = (start, top.line().map_or(top.pc..top.pc + 1, |line| line.range));
        if stride == Stride::Forward
            && let Some(whole) = top
                .scopes
                .first()
                .and_then(|function| function.ranges.iter().find(|range| range.contains(&(top.pc - top.bias()))))
        {
            range.start = whole.start + top.bias();
            while let Some(rest) = self
                .scope_at(range.end)
                .line()
                .filter(|rest| !rest.is_statement && Some((rest.path, rest.line)) == origin.source())
            {
                range.end = rest.range.end;
            }
        }
        loop {
            self.cross(&top, range.clone(), stride == Stride::Into)?;
            // gcc may have made the thunk a whole copy of its function.
            if !top
                .scopes
                .first()
                .is_some_and(|function| function.contains(self.tracee.pc(tid).wrapping_sub(top.bias())))
            {
                self.pass_thunk(tid)?;
            }
            let Some(now) = self.tracee.top(tid) else { return Ok(arrived) };
            let is_call = now.cfa < top.cfa && self.tracee.caller(&now).is_some_and(|caller| caller.cfa == top.cfa);
            // A jump to another function stands for a call and a return.
            let is_jump = now.cfa == top.cfa && now.functions().next() != top.functions().next();
            if (is_call || is_jump) && self.visit(&now, stride == Stride::Into)? {
                return Ok(arrived);
            }
            let Some(now) = (if is_call || is_jump { self.tracee.top(tid) } else { Some(now) }) else {
                return Ok(arrived);
            };
            let is_same_frame = now.cfa == origin.cfa;
            top = now;
            if is_same_frame && range.contains(&top.pc) {
                continue;
            }
            let (shown, Some(line)) = (top.clone().before_inlined_calls(), top.line()) else { return Ok(arrived) };
            let is_within = is_same_frame && shown.functions().zip(origin.functions()).all(|(one, other)| one == other);
            let deeper = shown.functions().count().checked_sub(origin.functions().count()).filter(|_| is_within);
            range = line.range.clone();
            match (deeper, unentered(&top, &shown), stride) {
                (Some(0), hidden @ 1.., Stride::Into) => {
                    return Ok(Halt::At(
                        tid,
                        Reason::Step,
                        Some(hidden - usize::from(shown.source() == origin.source())),
                    ));
                }
                (Some(0), 1.., _) if shown.source() != origin.source() => return Ok(arrived),
                (Some(1..), _, Stride::Into) => return Ok(arrived),
                (Some(0), 1.., _) | (Some(1..), ..) => {}
                _ if top.pc == range.start
                    && Some((line.path, line.line)) != origin.source()
                    && (line.is_statement || deeper.is_some()) =>
                {
                    if line.is_statement {
                        return Ok(arrived);
                    }
                }
                _ => origin = Frame { inlined_call: None, ..shown },
            }
        }
    }

    /// Compilers put a few instructions before some calls: in a thunk that adjusts `this`, or on the stack for a nested function.
    fn pass_thunk(&mut self, tid: i32) -> Run<()> {
        let is_thunk = |own: &Self, pc| {
            own.tracee.module_at(pc).is_none()
                || own
                    .tracee
                    .symbol_at(pc)
                    .is_some_and(|(_, symbol)| ["_ZTh", "_ZTv"].iter().any(|start| symbol.name.starts_with(start)))
        };
        for _ in 0..MAX_THUNK_INSTRUCTIONS {
            let pc = self.tracee.pc(tid);
            if !is_thunk(self, pc)
                || self.tracee.instruction(pc).is_none_or(|instruction| instruction.flow == Flow::Call)
            {
                break;
            }
            self.step_instruction(tid)?;
        }
        Ok(())
    }

    /// From a function's first instruction: to its body if it has lines and `enters`, which is then returned, or else back.
    fn visit(&mut self, callee: &Frame, enters: bool) -> Run<bool> {
        let body = |frame: &Frame| {
            frame
                .scopes
                .first()
                .filter(|_| frame.line().is_some() && frame.module.is_some_and(|module| !module.object.is_runtime))
                .map(|function| frame.bias() + if function.is_optimised() { function.start() } else { function.body() })
        };
        let through_stub = || {
            let name = self.tracee.stub_target(callee.pc)?;
            body(&self.scope_at(self.tracee.modules().iter().find_map(|module| module.address_of(name))?))
        };
        let goal = enters.then(|| body(callee).map(|body| body.max(callee.pc)).or_else(through_stub)).flatten();
        let (tid, Some(caller)) = (callee.tid, self.tracee.caller(callee)) else { return Ok(true) };
        match goal {
            Some(goal) if goal == callee.pc => {}
            Some(goal) => self.run_to(tid, &[goal, caller.pc], |own| {
                own.tracee.pc(tid) == goal || Some(own.tracee.sp(tid)) >= callee.cfa
            })?,
            None => drop(self.run_in_frame(&caller, &[caller.pc])?),
        }
        Ok(goal == Some(self.tracee.pc(tid)))
    }
}
