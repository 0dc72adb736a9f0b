//! `catch nan`: which floating-point exceptions stop a rank.

use anyhow::{Result, ensure};
use dbg_protocol::action::{BreakpointId, Mishap, Trigger};
use dbg_protocol::state::Reason;

use super::cpu;
use super::rank::Debuggee;
use super::stops::{Halt, Run};
use super::tracee::Frame;
use crate::engine::{code, words};

fn flag(mishap: Mishap) -> u32 {
    cpu::MISHAP_FLAGS[mishap as usize]
}

impl Debuggee<'_> {
    fn caught_mishaps(&self) -> Vec<(BreakpointId, Mishap)> {
        let enabled = self.breakpoints.0.iter().filter(|(_, entry)| entry.given.enabled);
        let each = enabled.flat_map(|(&id, entry)| {
            let all = if let Trigger::Arithmetic(all) = &entry.given.trigger { &all[..] } else { &[] };
            all.iter().map(move |&mishap| (id, mishap))
        });
        each.collect()
    }

    pub fn place_float_traps(&mut self) -> Result<()> {
        let wanted = self.caught_mishaps().into_iter().fold(0, |flags, (_, mishap)| flags | flag(mishap));
        ensure!(self.tracee.trap_floats(wanted), words::NO_FLOAT_TRAPS);
        Ok(())
    }

    /// A stop is before the instruction, so that its operands can be seen.
    pub fn on_float_trap(&mut self, tid: i32) -> Run<()> {
        let (Some(registers), vectors) = (self.tracee.registers(tid), self.tracee.vectors(tid)) else { return Ok(()) };
        let (pc, culprit) = (registers[cpu::PC], self.culprit(tid));
        let makes_nan = cpu::may_make_nan(&self.tracee.memory.read(pc, cpu::LONGEST_INSTRUCTION));
        let raised = self.tracee.pass_float_trap(tid);
        let is_known = self.shown_mishaps.remove(&tid) == Some(pc);
        let Some(frame) = culprit.filter(|_| !is_known && self.tracee.pc(tid) != pc) else { return Ok(()) };
        for (id, mishap) in self.caught_mishaps() {
            let reason = match raised & flag(mishap) != 0 && (makes_nan || mishap != Mishap::Nan) {
                false => continue,
                true => match self.hit(id, tid, &frame) {
                    Ok(false) => continue,
                    Ok(true) => Reason::Arithmetic(id, mishap),
                    Err(cause) => Reason::Failed(cause),
                },
            };
            self.tracee.set_registers(tid, registers);
            self.tracee.set_vectors(tid, &vectors);
            self.tracee.change(tid, |thread| thread.seen = None);
            self.shown_mishaps.insert(tid, pc);
            return Err(Halt::InUserCode(tid, reason));
        }
        Ok(())
    }

    /// The frame of the user's that does the arithmetic, itself or by a function such as `log`.
    /// System libraries raise exceptions on purpose, to probe the processor.
    fn culprit(&self, tid: i32) -> Option<Frame> {
        let is_mathematics =
            |frame: &Frame| frame.module.is_some_and(|own| code::is_among(own.name, code::MATH_LIBRARIES));
        let frame = self.tracee.frames(tid).find(|frame| !is_mathematics(frame))?;
        frame.module.is_none_or(|own| !own.object.is_runtime && !code::is_system_library(own.name)).then_some(frame)
    }
}
