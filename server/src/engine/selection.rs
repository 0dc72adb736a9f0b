//! Choosing among frames, and listing threads.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use dbg_protocol::action::FrameChoice;
use dbg_protocol::ranks::ThreadSet;

/// The level that a choice asks for, which the stack may lack.
pub fn level_of(choice: FrameChoice, now: u32, home: u32) -> Result<u32> {
    Ok(match choice {
        FrameChoice::Level(level) => level,
        FrameChoice::FromHome(step) => home.saturating_add_signed(step),
        FrameChoice::Relative(step) if step < 0 && now == 0 => bail!("this is the innermost frame"),
        FrameChoice::Relative(step) => now.saturating_add_signed(step),
    })
}

/// Whether `found`, the outermost level up to the wanted one, will do.
pub fn check_level(choice: FrameChoice, now: u32, wanted: u32, found: u32) -> Result<()> {
    match choice {
        FrameChoice::Relative(_) if wanted > found && now == found => bail!("this is the outermost frame"),
        FrameChoice::Level(_) if wanted > found => bail!("there is no frame {wanted}; the outermost is {found}"),
        _ => Ok(()),
    }
}

/// Equal threads as one, in the order of their numbers.
pub fn merged<T: Ord>(threads: Vec<(u32, T)>) -> Vec<(ThreadSet, T)> {
    let mut groups = BTreeMap::<T, ThreadSet>::new();
    threads.into_iter().for_each(|(thread, value)| groups.entry(value).or_default().insert(thread));
    let mut groups: Vec<_> = groups.into_iter().map(|(value, threads)| (threads, value)).collect();
    groups.sort_by_key(|(threads, _)| threads.first());
    groups
}
