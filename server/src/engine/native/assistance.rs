//! Has a gdb of the node answer what the native engine declines.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use anyhow::{Context, Result, bail};
use dbg_protocol::action::Query;
use dbg_protocol::answer::Answer;
use dbg_protocol::variable::Variable;

use super::rank::Debuggee;
use super::tracee::Frame;
use crate::engine::gdb::{Errand, Visit};
use crate::engine::{Family, words};
use crate::symbols::Language;

impl Debuggee<'_> {
    pub fn has_gdb(&self) -> bool {
        !matches!(self.post.debugger.family, Family::Native { lack: Some(_) })
    }

    fn errand(&mut self, frame: &Frame, errand: Errand) -> Result<Answer> {
        if let Family::Native { lack: Some(cause) } = &self.post.debugger.family {
            bail!(
                "that is misspelt, or more than plain variables, members, elements and arithmetic. The rest needs gdb, and {cause}"
            );
        }
        self.tracee.halt();
        let (modules, mut layout) = (self.tracee.modules(), DefaultHasher::new());
        modules.iter().for_each(|module| (std::ptr::from_ref(module.object), module.bias).hash(&mut layout));
        // gdb may see further frames, for tail calls. So a frame is told by its address, and its turn among those that have it.
        // A watchpoint's frame has moved on since it was set.
        let is_this = |other: &Frame| other.cfa == frame.cfa && other.functions().eq(frame.functions());
        let now = self.tracee.frames(frame.tid).find(is_this);
        let turn = |now: &Frame| {
            self.tracee.frames(frame.tid).filter(|other| other.pc == now.pc).position(|other| is_this(&other))
        };
        let (executable, root) = self.tracee.executable()?;
        let visit = Visit {
            rank: self.post.rank,
            process: self.process,
            debugger: self.post.debugger.clone(),
            executable,
            root,
            layout: layout.finish(),
            vdso: modules.iter().find(|module| module.is_vdso()).map(|module| module.span().start),
            frame: now
                .filter(|now| !now.is_innermost || now.inlined_call.is_some())
                .and_then(|now| Some((now.pc, turn(&now)?))),
            errand,
        };
        self.receive_gdb(frame.tid, visit)
    }

    pub fn ask_gdb(&mut self, frame: &Frame, query: &Query) -> Result<Answer> {
        self.errand(frame, Errand::Ask(query.clone()))
    }

    fn text(&mut self, frame: &Frame, errand: Errand) -> Result<String> {
        match self.errand(frame, errand)? {
            Answer::Text(text) | Answer::Value { text, .. } => Ok(text),
            _ => bail!("it has no value"),
        }
    }

    pub fn text_by_gdb(&mut self, frame: &Frame, expression: &str) -> Result<String> {
        self.text(frame, Errand::Ask(Query::Evaluate { expression: expression.into(), format: None }))
    }

    pub fn holds_by_gdb(&mut self, frame: &Frame, condition: &str) -> Result<bool> {
        let not = if frame.language() == Language::Fortran { ".not." } else { "!" };
        Ok(["0", "false", ".FALSE."].contains(&self.text_by_gdb(frame, &format!("{not}({condition})"))?.as_str()))
    }

    pub fn format_by_gdb(&mut self, frame: &Frame, format: &str, arguments: &[String]) -> Result<String> {
        self.text(frame, Errand::Format(format.into(), arguments.into()))
    }

    pub fn address_by_gdb(&mut self, frame: &Frame, expression: &str) -> Result<u64> {
        match self.ask_gdb(frame, &Query::Memory { address: expression.into(), length: 1 })? {
            Answer::Memory { address, .. } => Ok(address),
            _ => bail!("that address cannot be read"),
        }
    }

    pub fn rows_by_gdb(&mut self, frame: &Frame, errand: Errand) -> Result<Vec<(String, String)>> {
        match self.errand(frame, errand)? {
            Answer::Variables(rows) => Ok(rows),
            _ => bail!("they have no values"),
        }
    }

    pub fn named_by_gdb(&mut self, frame: &Frame, names: Vec<(String, String)>) -> Result<Vec<Variable>> {
        match self.errand(frame, Errand::Named(names))? {
            Answer::Tree { variables, .. } => Ok(variables),
            _ => bail!("they have no values"),
        }
    }

    /// Whether an expression has a meaning at this address.
    pub fn check_by_gdb(&mut self, address: u64, expression: &str) -> Result<()> {
        let frame =
            self.tracee.threads.first().and_then(|thread| self.tracee.top(thread.tid)).context("the rank has ended")?;
        self.errand(&frame, Errand::Check(address, expression.into())).map(drop)
    }

    /// An expression for the same memory that holds in any frame, and that memory.
    pub fn pin_by_gdb(&mut self, frame: &Frame, expression: &str) -> Result<(String, Range<u64>)> {
        let size: u64 = self.text_by_gdb(frame, &format!("sizeof({expression})"))?.parse().context("it has no size")?;
        let address = self.address_by_gdb(frame, &format!("&({expression})")).ok().filter(|_| size <= 32);
        let address = address.ok_or_else(|| words::no_room_to_watch(expression))?;
        let name = self.text(frame, Errand::Ask(Query::TypeOf { expression: expression.into(), expand: false }))?;
        Ok((format!("*({} *) {address:#x}", name.trim_end_matches('&')), address..address + size))
    }
}
