//! Reads the interposer's ledger out of a rank, which may be writing to it.

use std::cell::OnceCell;
use std::mem::offset_of;

use dbg_interposer::calls;
use dbg_interposer::ledger::*;
use dbg_protocol::waits::{Books, Survey, Turns};
use dbg_protocol::{Rank, RankSet};
use zerocopy::FromBytes;

use super::library;
use crate::engine::native::tracee::{Memory, Tracee};
use crate::program::file_name;

pub struct Reader<'a> {
    memory: &'a Memory,
    address: u64,
    pub head: Head,
    communicators: OnceCell<Vec<Communicator>>,
}

/// Where its address is. Only that of this build, whose layout is known.
pub fn locate(tracee: &Tracee) -> Option<u64> {
    let module = tracee.modules().into_iter().find(|module| file_name(module.name).starts_with(&*library::NAME))?;
    Some(module.bias + library::ledger_offset()?)
}

/// As the user writes it.
pub fn call_name(number: u16) -> String {
    match number {
        calls::LOCK => "OpenMP lock".into(),
        calls::CRITICAL => "OpenMP critical section".into(),
        _ => format!("MPI_{}", calls::name(number).unwrap_or("?")),
    }
}

pub fn name_of(label: &Label) -> String {
    let given = label.name.split(|&letter| letter == 0).next().unwrap_or_default();
    match label.id {
        _ if !given.is_empty() => String::from_utf8_lossy(given).into(),
        id => name_by_id(id),
    }
}

pub fn name_by_id(id: u64) -> String {
    match id {
        0 => "a communicator that dbg does not know".into(),
        WORLD => "MPI_COMM_WORLD".into(),
        _ if id & DERIVED == 0 => "MPI_COMM_SELF".into(),
        _ => format!("comm-{:06x}", id & 0xff_ffff),
    }
}

pub fn unless_any(number: u32) -> Option<u32> {
    Some(number).filter(|&number| number != ANY)
}

impl<'a> Reader<'a> {
    pub fn open(memory: &'a Memory, address: u64) -> Option<Self> {
        let address = memory.word(address + 8).filter(|_| memory.word(address) == Some(MARK))?;
        Some(Self {
            memory,
            address,
            head: Head::read_from_bytes(&memory.read(address, size_of::<Head>())).ok()?,
            communicators: OnceCell::new(),
        })
    }

    /// As many as can be read.
    pub fn many<T: FromBytes>(&self, address: u64, count: usize) -> Vec<T> {
        /// A rank may have overwritten any count.
        const MAX_BYTES: usize = 256 << 20;
        let bytes = self.memory.read(address, count.saturating_mul(size_of::<T>()).min(MAX_BYTES));
        bytes.chunks_exact(size_of::<T>()).filter_map(|own| T::read_from_bytes(own).ok()).collect()
    }

    fn table<T: FromBytes>(&self, offset: usize, first: usize, count: usize) -> Vec<T> {
        self.many(self.address + (offset + first * size_of::<T>()) as u64, count)
    }

    pub fn threads(&self) -> Vec<Thread> {
        self.table(offset_of!(Ledger, threads), 0, THREADS.min(self.head.threads as usize))
    }

    pub fn communicators(&self) -> &[Communicator] {
        self.communicators.get_or_init(|| {
            let all: Vec<Communicator> =
                self.table(offset_of!(Ledger, communicators), 0, COMMUNICATORS.min(self.head.communicators as usize));
            all.into_iter().filter(|own| own.handle != 0).collect()
        })
    }

    pub fn ranks(&self, group: Group) -> RankSet {
        let size = group.size.min(self.head.size.into());
        if group.ranks == self.head.in_order {
            RankSet::all(size as u32)
        } else {
            self.many::<u32>(group.ranks, size as usize).into_iter().collect()
        }
    }

    pub fn request(&self, handle: u64) -> Option<Operation> {
        let set: [Request; 4] = self.table(offset_of!(Ledger, requests), spread(handle, REQUEST_SETS), 1).pop()?;
        set.iter().find(|request| request.handle == handle).map(|request| request.operation)
    }

    /// By its turn among all that there have been.
    pub fn step(&self, turn: u64) -> Option<Step> {
        self.table(offset_of!(Ledger, steps), turn as usize % STEPS, 1).pop()
    }

    pub fn switch_address(&self) -> u64 {
        self.address + offset_of!(Head, skips_steps) as u64
    }

    /// Without a survey, all of them. `None` until MPI has started.
    pub fn books(&self, survey: Option<&Survey>) -> Option<Books> {
        let head = Some(&self.head).filter(|head| head.has_started != 0)?;
        let mut books = Books {
            size: head.size,
            // A program that has threads though it has asked for none keeps no promise.
            is_serial: (1..=2).contains(&head.thread_level),
            is_finalizing: head.finalize > 0,
            has_finalized: head.finalize > 1,
            is_incomplete: head.is_incomplete != 0,
            ..Books::default()
        };
        let questions = match survey {
            Some(Survey { questions: None, .. }) => return Some(books),
            _ => survey.and_then(|survey| survey.questions.as_ref()),
        };
        let is_asked = |from: Rank, to: Rank, bin: u8| {
            questions.is_none_or(|own| {
                own.channels.get(&to).is_some_and(|(senders, bins)| bins >> bin & 1 == 1 && senders.contains(from))
            })
        };
        if questions.is_none_or(|own| !own.channels.is_empty()) {
            let tallies = self.many::<Tally>(head.tallies, head.size as usize);
            books.is_incomplete |= tallies.len() != head.size as usize;
            for (peer, tally) in (0..).zip(&tallies) {
                let counts = |all: [u16; BINS]| {
                    (0..).zip(all).filter(|&(_, count)| count > 0).map(move |(bin, count)| (peer, bin, count))
                };
                books.sent.extend(counts(tally.sent).filter(|&(_, bin, _)| is_asked(head.rank, peer, bin)));
                books.received.extend(counts(tally.received).filter(|&(_, bin, _)| is_asked(peer, head.rank, bin)));
            }
        }
        if head.hides_receives == 0 && questions.is_none_or(|own| own.channels.contains_key(&head.rank)) {
            let requests: Vec<Request> = self.table(offset_of!(Ledger, requests), 0, 4 * REQUEST_SETS);
            let receives =
                requests.iter().filter(|request| request.handle != 0 && request.operation.role == role::RECEIVE);
            books.receives = Some(receives.filter_map(|request| self.operation(&request.operation)).collect());
        }
        for own in self.communicators().iter().filter(|own| own.has_twin == 0) {
            if questions.is_none_or(|questions| questions.communicators.contains(&own.label.id)) {
                let call = |turn: u32| own.recent[turn as usize % RECENT];
                let recent = (0..own.begun)
                    .rev()
                    .take(RECENT)
                    .map(call)
                    .map(|[call, root]| (call_name(call as u16), unless_any(root)));
                books.turns.insert(own.label.id, Turns { begun: own.begun, recent: recent.collect() });
            }
        }
        Some(books)
    }
}
