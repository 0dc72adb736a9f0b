//! The communicators that a rank has, and those that it has made and freed.

use std::cell::LazyCell;
use std::time::Duration;

use dbg_interposer::ledger::{self, DERIVED, Label, STEP_MILLISECONDS, STEPS, WORLD};
use dbg_protocol::agent::FromAgent;
use dbg_protocol::comms::{Change, Communicator, Origin, Step};

use super::ledger::{Reader, call_name, name_by_id, name_of};
use super::{Observer, Subject};
use crate::Locked;
use crate::engine::native::tracee::{Frame, Tracee};

/// How far a ledger has been passed on. Its last step may still grow.
#[derive(Default)]
pub struct Position {
    turn: u64,
    created: u32,
    freed: u32,
}

/// By the interposer's clock.
pub fn now() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().unwrap_or_default()
}

pub fn alive(ledger: &Reader, tracee: &Tracee) -> Vec<Communicator> {
    let all = if ledger.head.finalize > 1 { &[] } else { ledger.communicators() };
    all.iter()
        .filter(|own| own.label.id == WORLD || own.label.id & DERIVED != 0)
        .map(|own| describe(&own.label, all, Some(tracee)))
        .collect()
}

fn describe(label: &Label, alive: &[ledger::Communicator], tracee: Option<&Tracee>) -> Communicator {
    let place = |tracee: &Tracee| {
        let callers = label.callers.iter().filter(|&&pc| pc != 0).map(|&pc| tracee.frame_at(0, pc, pc - 1, [None; _]));
        let frames: Vec<_> = callers.flat_map(|frame| std::iter::successors(Some(frame), Frame::outer)).collect();
        let is_outside = |frame: &&Frame| frame.module.is_some_and(|module| !module.object.is_runtime);
        frames
            .iter()
            .find(|frame| frame.is_users())
            .or(frames.iter().find(is_outside))
            .map(|frame| tracee.describe(frame))
    };
    let parent = || {
        alive
            .iter()
            .find(|own| own.label.id == label.parent)
            .map_or(name_by_id(label.parent), |own| name_of(&own.label))
    };
    let origin = (label.id != WORLD).then(|| Origin {
        parent: parent(),
        call: call_name(label.call as u16),
        place: tracee.and_then(place),
    });
    Communicator { id: label.id, name: name_of(label), origin }
}

fn change(event: &ledger::Event, communicator: Communicator) -> Change {
    let run = |[first, count, stride]: [u32; 3]| {
        (0..count.min(event.size)).map(move |turn| first.wrapping_add(turn.wrapping_mul(stride)))
    };
    Change {
        communicator,
        is_freed: event.is_freed != 0,
        members: event.runs.into_iter().flat_map(run).collect(),
        size: event.size,
    }
}

impl Observer {
    /// Tells the session what is new in a ledger's history.
    pub(super) fn collect(&self, subject: &Subject, ledger: &Reader) {
        let tracee = LazyCell::new(|| Tracee::peek(subject.live_thread()).ok());
        let (mut position, mut steps) = (subject.history.locked(), Vec::new());
        for turn in position.turn.max(ledger.head.steps.saturating_sub(STEPS as u64 - 1))..ledger.head.steps {
            let Some(step) = ledger.step(turn) else { break };
            let (created, freed) = if turn == position.turn { (position.created, position.freed) } else { (0, 0) };
            let events = step
                .first
                .iter()
                .take(step.created as usize + step.freed as usize)
                .skip(created as usize + freed as usize);
            let changes = events
                .map(|event| change(event, describe(&event.label, ledger.communicators(), tracee.as_ref())))
                .collect();
            let new = Step {
                created: step.created.saturating_sub(created).into(),
                freed: step.freed.saturating_sub(freed).into(),
                changes,
            };
            let number = step.number.saturating_sub(self.epoch.as_millis() as u64 / STEP_MILLISECONDS);
            steps.extend((new.created + new.freed > 0).then_some((number, new)));
            *position = Position { turn, created: step.created, freed: step.freed };
        }
        if !steps.is_empty() {
            self.tell(FromAgent::Steps(steps));
        }
    }
}
