//! When communicators were made and freed. A step counts them all, and describes the first few.

use super::{LEDGER, system};
use crate::ledger::{Communicator, DERIVED, Event, Label, STEP_MILLISECONDS, STEPS};

unsafe fn is_wanted() -> bool {
    (&raw const LEDGER.head.skips_steps).read_volatile() == 0
}

/// The user's call may be several frames up, behind a language's binding.
#[inline(always)]
pub unsafe fn note_callers(label: &mut Label) {
    if is_wanted() {
        system::backtrace(label.callers.as_mut_ptr(), label.callers.len() as i32);
    }
}

pub unsafe fn record(communicator: &Communicator, is_freed: bool) {
    if communicator.is_leader == 0 || communicator.label.id & DERIVED == 0 || !is_wanted() {
        return;
    }
    let mut time = [0; 2];
    system::clock_gettime(system::CLOCK_MONOTONIC, &mut time);
    let number = (time[0] * 1000 + time[1] / 1_000_000) / STEP_MILLISECONDS;
    let at = |count: u64| &mut LEDGER.steps[count.wrapping_sub(1) as usize % STEPS];
    if at(LEDGER.head.steps).number != number {
        let next = at(LEDGER.head.steps + 1);
        (next.number, next.created, next.freed) = (number, 0, 0);
        (&raw mut LEDGER.head.steps).write_volatile(LEDGER.head.steps + 1);
    }
    let step = at(LEDGER.head.steps);
    if let Some(event) = step.first.get_mut((step.created + step.freed) as usize) {
        let size = (communicator.peers.size + communicator.local.size) as u32;
        let runs = runs(communicator.peers.all().chain(communicator.local.all()));
        (&raw mut *event).write_volatile(Event { label: communicator.label, is_freed: is_freed.into(), size, runs });
    }
    let count = if is_freed { &raw mut step.freed } else { &raw mut step.created };
    count.write_volatile(*count + 1);
}

/// As many as there is room for.
fn runs<const N: usize>(ranks: impl Iterator<Item = u32>) -> [[u32; 3]; N] {
    let (mut runs, mut ranks) = ([[0; 3]; N], ranks.peekable());
    for [first, count, stride] in &mut runs {
        let Some(rank) = ranks.next() else { break };
        (*first, *count, *stride) = (rank, 1, ranks.peek().map_or(0, |next| next.wrapping_sub(rank)));
        while ranks.next_if_eq(&first.wrapping_add(count.wrapping_mul(*stride))).is_some() {
            *count += 1;
        }
    }
    runs
}
