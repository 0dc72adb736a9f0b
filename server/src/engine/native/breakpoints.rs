//! The user's breakpoints and log points.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use dbg_protocol::action::{Breakpoint, BreakpointChange, BreakpointId, Trigger};
use dbg_protocol::answer::{Answer, Binding};
use dbg_protocol::state::Reason;

use super::locations::{Anchor, Spot};
use super::rank::Debuggee;
use super::stops::{Halt, Run};
use super::tracee::{Frame, Owner};
use super::values::{self, Doubt, Sight};
use super::watchpoints::Watch;
use crate::engine::code;

#[derive(Default)]
pub struct Breakpoints(pub BTreeMap<BreakpointId, Entry>);

pub struct Entry {
    /// Its `hits` is the count at which it stops.
    pub given: Breakpoint,
    anchor: Option<Anchor>,
    spots: Vec<Spot>,
    /// Where its condition names what does not exist. As in gdb, it does not stop there.
    excluded: Vec<u64>,
    /// A library that is yet to come may have it too.
    is_open: bool,
    hits: u32,
    pub watch: Option<Watch>,
}

impl Entry {
    fn binding(&self, id: BreakpointId) -> Binding {
        Binding { id, locations: self.spots.iter().map(|spot| spot.shown.clone()).collect(), hits: self.hits }
    }

    fn live_spots(&self) -> impl Iterator<Item = &Spot> {
        self.spots.iter().filter(|spot| self.given.enabled && !self.excluded.contains(&spot.address))
    }
}

impl Breakpoints {
    pub fn list(&self) -> Answer {
        Answer::Bindings(self.0.iter().map(|(&id, entry)| entry.binding(id)).collect())
    }

    pub fn drop_watchpoints(&mut self) {
        self.0.retain(|_, entry| entry.watch.is_none());
    }
}

impl Debuggee<'_> {
    pub fn add_breakpoint(&mut self, id: BreakpointId, given: Breakpoint) -> Result<Answer> {
        self.tracee.halt();
        self.follow_libraries();
        let (anchor, watch) = match &given.trigger {
            Trigger::Code(location) | Trigger::Log { location, .. } => (Some(self.anchor(location)?), None),
            Trigger::Throw => (Some(Anchor::Function(None, code::THROW.into())), None),
            Trigger::Arithmetic(_) => (None, None),
            Trigger::Data { .. } if self.state.is_running() => {
                bail!("a watchpoint needs a stopped rank; `pause` first")
            }
            Trigger::Data { expression, access, pinned } => (None, Some(self.new_watch(expression, *access, *pinned)?)),
        };
        let spots = anchor.as_ref().map(|anchor| self.spots(anchor)).transpose()?.unwrap_or_default();
        let in_header =
            spots.iter().filter_map(|spot| spot.shown.source.as_ref()).any(|source| code::is_header(&source.path));
        let mut entry = Entry {
            is_open: anchor.is_some() && spots.is_empty() || in_header,
            given,
            anchor,
            spots,
            excluded: Vec::new(),
            hits: 0,
            watch,
        };
        if let Trigger::Log { format, arguments, .. } = &entry.given.trigger {
            if let Err(Doubt::Failed(cause)) = Sight::check_format(format, arguments.len()) {
                bail!(cause);
            }
            arguments.iter().try_for_each(|argument| self.check(&entry, argument).map(drop))?;
        }
        entry.excluded = entry
            .given
            .condition
            .as_ref()
            .map(|condition| self.check(&entry, condition))
            .transpose()?
            .unwrap_or_default();
        let binding = entry.binding(id);
        self.breakpoints.0.insert(id, entry);
        self.place_all().inspect_err(|_| self.delete_breakpoint(id))?;
        Ok(Answer::Bindings(vec![binding]))
    }

    /// Returns the addresses at which it has no meaning, or fails if that is all of them.
    fn check(&mut self, entry: &Entry, expression: &str) -> Result<Vec<u64>> {
        let addresses: Vec<_> =
            entry.spots.iter().map(|spot| spot.address).chain(entry.watch.as_ref().map(Watch::scope)).collect();
        let (mut excluded, mut refusal) = (Vec::new(), None);
        for &address in &addresses {
            let frame = self.scope_at(address);
            let sight = Sight::new(&self.tracee, &frame);
            let is_plain = values::parse(expression, frame.language()).is_ok_and(|parsed| sight.understands(&parsed));
            if !is_plain && let Err(error) = self.check_by_gdb(address, expression) {
                excluded.push(address);
                refusal = Some(error);
            }
        }
        refusal.filter(|_| excluded.len() == addresses.len()).map_or(Ok(excluded), Err)
    }

    pub fn change_breakpoint(&mut self, id: BreakpointId, change: BreakpointChange) -> Result<Answer> {
        self.tracee.halt();
        self.follow_libraries();
        let Some(mut entry) = self.breakpoints.0.remove(&id) else { return Ok(Answer::Done) };
        let (is_kept, was_enabled, mut result) = (change != BreakpointChange::Delete, entry.given.enabled, Ok(()));
        match change {
            BreakpointChange::Enable(enabled) => entry.given.enabled = enabled,
            BreakpointChange::Hits(hits) => entry.given.hits = hits,
            BreakpointChange::Ignore(count) => entry.given.hits = entry.hits.saturating_add(count).saturating_add(1),
            BreakpointChange::Condition(condition) => {
                let excluded = condition.as_ref().map(|condition| self.check(&entry, condition)).transpose();
                result = excluded.map(|excluded| {
                    (entry.excluded, entry.given.condition) = (excluded.unwrap_or_default(), condition)
                });
            }
            BreakpointChange::Delete => {}
        }
        self.breakpoints.0.extend(is_kept.then_some((id, entry)));
        if let Err(error) = self.place_all() {
            self.breakpoints.0.entry(id).and_modify(|entry| entry.given.enabled = was_enabled);
            result = self.place_all().and(Err(error));
        }
        result.map(|()| Answer::Done)
    }

    pub fn delete_breakpoint(&mut self, id: BreakpointId) {
        self.breakpoints.0.remove(&id);
        let _ = self.place_all();
    }

    /// After libraries have come or gone.
    pub fn bind_all(&mut self) {
        let mut all = std::mem::take(&mut self.breakpoints.0);
        for entry in all.values_mut() {
            entry.spots = entry.anchor.as_ref().and_then(|anchor| self.spots(anchor).ok()).unwrap_or_default();
            entry.is_open |= entry.anchor.is_some() && entry.spots.is_empty();
        }
        self.breakpoints.0 = all;
        let _ = self.place_all();
    }

    fn place_all(&mut self) -> Result<()> {
        let addresses: Vec<_> =
            self.breakpoints.0.values().flat_map(Entry::live_spots).map(|spot| spot.address).collect();
        let placed = self.tracee.set_traps(Owner::User, &addresses);
        self.decide_on_loader(self.breakpoints.0.values().any(|entry| entry.is_open));
        placed
            .map_err(|address| anyhow!(crate::engine::words::unreadable(address)))
            .and(self.place_watchpoints())
            .and(self.place_float_traps())
    }

    pub fn on_breakpoint(&mut self, tid: i32, address: u64) -> Run<()> {
        let hidden = |entry: &Entry| entry.live_spots().find(|spot| spot.address == address).map(|spot| spot.hidden);
        let here: Vec<_> = self.breakpoints.0.iter().filter_map(|(&id, entry)| Some((id, hidden(entry)?))).collect();
        let (mut result, Some(top)) = (Ok(()), self.tracee.top(tid)) else { return Ok(()) };
        for (id, hidden) in here {
            let frame = (0..hidden).fold(top.clone(), |frame, _| frame.outer().unwrap_or(frame));
            let is_throw = self.breakpoints.0[&id].given.trigger == Trigger::Throw;
            result = result.and(match self.hit(id, tid, &frame) {
                Ok(false) => Ok(()),
                Ok(true) if is_throw => Err(Halt::InUserCode(tid, Reason::Breakpoint(id))),
                Ok(true) => Err(Halt::At(tid, Reason::Breakpoint(id), Some(hidden))),
                Err(cause) => Err(Halt::At(tid, Reason::Failed(cause), Some(hidden))),
            });
        }
        result
    }

    /// Counts a hit if its condition holds, and tells whether it stops the rank.
    pub fn hit(&mut self, id: BreakpointId, tid: i32, frame: &Frame) -> Result<bool, String> {
        let (given, number) =
            (self.breakpoints.0[&id].given.clone(), self.tracee.thread(tid).map_or(0, |thread| thread.number));
        let failed = |what: &str, error: anyhow::Error| format!("{what} {id} failed: {error:#}");
        if given.threads.is_some_and(|threads| !threads.contains(number))
            || !given
                .condition
                .map_or(Ok(true), |condition| self.holds(frame, &condition))
                .map_err(|error| failed("the condition of breakpoint", error))?
        {
            return Ok(false);
        }
        let Some(entry) = self.breakpoints.0.get_mut(&id) else { return Ok(false) };
        entry.hits = entry.hits.saturating_add(1);
        if entry.hits < given.hits {
            return Ok(false);
        } else if given.temporary {
            self.delete_breakpoint(id);
        }
        let Trigger::Log { format, arguments, .. } = given.trigger else { return Ok(true) };
        let text = self.format(frame, &format, &arguments).map_err(|error| failed("log point", error))?;
        self.post.log(text);
        Ok(false)
    }
}
