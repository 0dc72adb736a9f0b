//! Watchpoints. Each watches all the memory that its expression reads, and evaluates it again when any is touched.

use std::ops::Range;

use anyhow::{Result, anyhow};
use dbg_protocol::action::{Access, BreakpointId};
use dbg_protocol::state::Reason;

use super::cpu::{self, Watched};
use super::rank::Debuggee;
use super::stops::{Halt, Run};
use super::tracee::{Frame, Owner};
use super::values::{self, Doubt, Sight, Value};
use crate::engine::words::no_room_to_watch;
use crate::symbols::Type;

pub struct Watch {
    expression: String,
    access: Access,
    subject: Subject,
    /// Its variables stay where they are as long as it lasts.
    frame: Frame,
    /// The return address of that frame, if the expression ends with it.
    end: Option<u64>,
    memory: Vec<Range<u64>>,
    text: String,
}

enum Subject {
    Plain(values::Expression),
    Pinned(Value),
    /// Pinned too, by an expression for gdb.
    Foreign(String),
}

impl Watch {
    pub fn scope(&self) -> u64 {
        self.frame.address
    }
}

/// As few as cover it.
fn pieces(mut range: Range<u64>, reads: bool) -> impl Iterator<Item = Watched> {
    std::iter::from_fn(move || {
        let length = [8, 4, 2, 1]
            .into_iter()
            .find(|&length| range.start.is_multiple_of(length) && range.start + length <= range.end)?;
        range.start += length;
        Some(Watched { address: range.start - length, length, reads })
    })
}

impl Debuggee<'_> {
    pub fn new_watch(&mut self, expression: &str, access: Access, pinned: bool) -> Result<Watch> {
        let frame = self.frame()?;
        let sight = Sight::new(&self.tracee, &frame).for_watching();
        let parsed = values::parse(expression, frame.language());
        let words = expression.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let is_local = !pinned
            && words.into_iter().any(|word| sight.is_of_frame(word) || sight.local(&word.to_lowercase()).is_some());
        let plain = parsed
            .and_then(|parsed| sight.evaluate(&parsed).and_then(|value| sight.text(&value).map(|_| (parsed, value))));
        // A container's text is read from more memory than can be watched.
        let is_container = |(_, value): &(_, Value)| value.own_type().is_some_and(Type::holds_template);
        let plain = plain.and_then(|found| if is_container(&found) { Err(Doubt::Declined) } else { Ok(found) });
        let (subject, memory) = match plain {
            Ok((_, value)) if value.extent().is_some_and(|extent| extent.end - extent.start > 32) => {
                return Err(no_room_to_watch(expression));
            }
            Ok((_, value)) if pinned => (Subject::Pinned(value), Vec::new()),
            Ok((parsed, _)) => (Subject::Plain(parsed), Vec::new()),
            Err(Doubt::Failed(cause)) => return Err(anyhow!(cause)),
            Err(Doubt::Declined) => {
                self.pin_by_gdb(&frame, expression).map(|(pinned, range)| (Subject::Foreign(pinned), vec![range]))?
            }
        };
        let end = self.tracee.caller(&frame).map(|caller| caller.pc).filter(|_| is_local);
        let mut watch =
            Watch { expression: expression.into(), access, subject, frame, end, memory, text: String::new() };
        self.look(&mut watch);
        if watch.memory.is_empty() { Err(no_room_to_watch(expression)) } else { Ok(watch) }
    }

    /// Returns the text that it had.
    fn look(&mut self, watch: &mut Watch) -> String {
        let sight = Sight::new(&self.tracee, &watch.frame).for_watching();
        let value = match &watch.subject {
            Subject::Plain(parsed) => sight.evaluate(parsed),
            Subject::Pinned(value) => Ok(value.clone()),
            Subject::Foreign(pinned) => {
                let frame = self.tracee.threads.first().map(|thread| thread.tid).and_then(|tid| {
                    self.tracee.halt();
                    self.tracee.top(tid)
                });
                let text = frame.and_then(|frame| self.text_by_gdb(&frame, pinned).ok());
                return std::mem::replace(&mut watch.text, text.unwrap_or("<unreadable>".into()));
            }
        };
        let text = value.and_then(|value| sight.text(&value)).unwrap_or("<unreadable>".into());
        watch.memory = sight.reads.take();
        watch.memory.sort_by_key(|range| range.start);
        watch
            .memory
            .dedup_by(|next, first| (next.start <= first.end).then(|| first.end = first.end.max(next.end)).is_some());
        std::mem::replace(&mut watch.text, text)
    }

    fn watches(&self) -> impl Iterator<Item = (BreakpointId, &Watch)> {
        self.breakpoints
            .0
            .iter()
            .filter(|(_, entry)| entry.given.enabled)
            .filter_map(|(&id, entry)| Some((id, entry.watch.as_ref()?)))
    }

    /// Returns its text before and after.
    fn look_again(&mut self, id: BreakpointId) -> Option<(String, String)> {
        let mut watch = self.breakpoints.0.get_mut(&id)?.watch.take()?;
        let texts = (self.look(&mut watch), watch.text.clone());
        self.breakpoints.0.get_mut(&id)?.watch = Some(watch);
        Some(texts)
    }

    /// The user may have set a value, which is no news.
    pub fn refresh_watchpoints(&mut self) {
        let ids: Vec<_> = self.watches().map(|(id, _)| id).collect();
        if !ids.is_empty() && !self.tracee.has_backlog() {
            ids.into_iter().for_each(|id| drop(self.look_again(id)));
            let _ = self.place_watchpoints();
        }
    }

    pub fn place_watchpoints(&mut self) -> Result<()> {
        let mut wanted = Vec::new();
        for (_, watch) in self.watches() {
            for piece in watch
                .memory
                .iter()
                .flat_map(|range| pieces(range.clone(), watch.access != Access::Write))
                .take(cpu::WATCHPOINTS + 1)
            {
                wanted.extend(Some(piece).filter(|piece| !wanted.contains(piece)));
            }
            if wanted.len() > cpu::WATCHPOINTS {
                return Err(no_room_to_watch(&watch.expression));
            }
        }
        let ends: Vec<_> = self.breakpoints.0.values().filter_map(|entry| entry.watch.as_ref()?.end).collect();
        let _ = self.tracee.set_traps(Owner::Watch, &ends);
        self.tracee.watch(wanted).map_err(|error| anyhow!("the processor refuses to watch that: {error}"))
    }

    pub fn on_watched(&mut self, tid: i32, triggered: &[Watched]) -> Run<()> {
        let is_touched = |watch: &Watch| {
            watch.memory.iter().any(|range| triggered.iter().any(|piece| range.contains(&piece.address)))
        };
        let touched: Vec<_> = self
            .watches()
            .filter(|(_, watch)| is_touched(watch))
            .map(|(id, watch)| {
                (id, watch.access, Frame { tid: watch.end.map_or(tid, |_| watch.frame.tid), ..watch.frame.clone() })
            })
            .collect();
        let mut result = Ok(());
        for (id, access, frame) in touched {
            let Some((old, new)) = self.look_again(id) else { continue };
            // The processor cannot tell a read from a write, so a change is taken for that.
            if (access == Access::Write && old == new) || (access == Access::Read && old != new) {
                continue;
            }
            result = result.and(match self.hit(id, tid, &frame) {
                Ok(false) => Ok(()),
                Ok(true) => {
                    Err(Halt::InUserCode(tid, Reason::Watchpoint { id, old: (old != new).then_some(old), new }))
                }
                Err(cause) => Err(Halt::InUserCode(tid, Reason::Failed(cause))),
            });
        }
        result.and(self.place_watchpoints().map_err(|error| Halt::InUserCode(tid, Reason::Failed(error.to_string()))))
    }

    pub fn on_frame_end(&mut self, tid: i32, address: u64) -> Run<()> {
        let has_ended = |watch: &Watch| {
            watch.end == Some(address) && watch.frame.tid == tid && watch.frame.cfa <= Some(self.tracee.sp(tid))
        };
        let ended: Vec<_> = self
            .breakpoints
            .0
            .iter()
            .filter(|(_, entry)| entry.watch.as_ref().is_some_and(has_ended))
            .map(|(&id, _)| id)
            .collect();
        ended.iter().for_each(|&id| self.delete_breakpoint(id));
        ended.first().map_or(Ok(()), |&id| Err(Halt::At(tid, Reason::WatchpointOutOfScope(id), None)))
    }
}
