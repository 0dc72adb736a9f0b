//! Memory as one question finds it. A record or a container is read in many small pieces, which lie close together.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::engine::native::tracee::Memory;

const LINE: u64 = 1024;
const MOST_LINES: usize = 256;

#[derive(Default)]
pub struct Cache(RefCell<BTreeMap<u64, Vec<u8>>>);

impl Cache {
    /// As `Memory::read`.
    pub fn read(&self, memory: &Memory, address: u64, length: usize) -> Vec<u8> {
        let (mut lines, within) = (self.0.borrow_mut(), (address % LINE) as usize);
        if lines.len() == MOST_LINES {
            lines.clear();
        }
        let (start, wanted) = (address - within as u64, within..within + length);
        let line = (wanted.end <= LINE as usize)
            .then(|| lines.entry(start).or_insert_with(|| memory.read(start, LINE as usize)));
        line.and_then(|line| line.get(wanted)).map_or_else(|| memory.read(address, length), Into::into)
    }

    pub fn word(&self, memory: &Memory, address: u64) -> Option<u64> {
        self.read(memory, address, 8).try_into().ok().map(u64::from_le_bytes)
    }
}
