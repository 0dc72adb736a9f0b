//! From the ledger's record of a call to what it needs of other ranks.

use dbg_interposer::calls::{self, number};
use dbg_interposer::ledger::{self, CALL_SHIFT, Thread, flag, role};
use dbg_protocol::RankSet;
use dbg_protocol::waits::{Cause, Need, Operation};

use super::ledger::{Reader, call_name, name_by_id, name_of, unless_any};

/// Of a call that may block.
pub struct Record {
    pub call: u16,
    pub sequence: u64,
    pub wait: ledger::Wait,
}

/// A longer list of requests is cut, and then proves less.
const MAX_REQUESTS: usize = 4096;

impl Reader<'_> {
    pub fn record(&self, thread: &Thread) -> Option<Record> {
        let address = Some(thread.current & ((1 << CALL_SHIFT) - 1)).filter(|&address| address != 0)?;
        Some(Record {
            call: (thread.current >> CALL_SHIFT) as u16,
            sequence: thread.sequence,
            wait: self.many(address, 1).pop()?,
        })
    }

    /// Of an MPI call.
    pub fn cause(&self, Record { call, wait, .. }: &Record) -> Cause {
        let count = wait.count as usize;
        let recorded: Vec<_> = match wait.object {
            _ if *call == const { number("Finalize") } => return Cause::Finalize,
            0 => wait.operations.iter().take(count).copied().map(Some).collect(),
            address => {
                let handles = self
                    .many::<u64>(address, count.min(MAX_REQUESTS))
                    .into_iter()
                    .filter(|&handle| handle != self.head.null_request);
                handles.map(|handle| self.request(handle)).chain((count > MAX_REQUESTS).then_some(None)).collect()
            }
        };
        let unknown = Operation {
            call: "a request".into(),
            communicator: 0,
            communicator_name: String::new(),
            need: Need::Unknown,
        };
        let operations =
            recorded.iter().filter_map(|own| own.as_ref().map_or(Some(unknown.clone()), |own| self.operation(own)));
        if [const { number("Waitany") }, const { number("Waitsome") }].contains(call) {
            Cause::AnyOf(operations.collect())
        } else {
            Cause::AllOf(operations.collect())
        }
    }

    /// `None` if it needs nothing.
    pub fn operation(&self, own: &ledger::Operation) -> Option<Operation> {
        let (communicator, peer) = (self.communicator_of(own), unless_any(own.peer));
        let need = match (own.role, peer, &communicator) {
            _ if own.role == role::DONE || own.flags & (flag::INACTIVE | flag::BUFFERED) != 0 => return None,
            _ if own.flags & flag::CANCELLED != 0 => Need::Unknown,
            (role::SEND, Some(to), _) => {
                Need::Send { to, tag: own.tag as i32, is_held: own.flags & flag::NEEDS_RECEIVE != 0 }
            }
            (role::RECEIVE | role::PROBE, ..) => {
                let from = peer.map(RankSet::one).or_else(|| Some(self.ranks(communicator?.peers)));
                let (is_any, tag, is_probe) =
                    (peer.is_none(), unless_any(own.tag).map(|tag| tag as i32), own.role == role::PROBE);
                from.map_or(Need::Unknown, |from| Need::Receive { from, is_any, tag, is_probe })
            }
            (role::COLLECTIVE, root, Some(communicator)) if communicator.has_twin == 0 => {
                let peers = self.ranks(communicator.peers);
                let needed =
                    if communicator.local.size == 0 { self.needed(own.call, root, &peers) } else { RankSet::default() };
                let mut members = self.ranks(communicator.local);
                members |= &peers;
                Need::Collective { turn: own.tag, root, members, needed }
            }
            _ => Need::Unknown,
        };
        let communicator_name =
            communicator.map_or_else(|| name_by_id(own.communicator), |communicator| name_of(&communicator.label));
        Some(Operation { call: call_name(own.call), communicator: own.communicator, communicator_name, need })
    }

    /// Those whose data or presence a collective call needs, in any MPI.
    fn needed(&self, call: u16, root: Option<u32>, members: &RankSet) -> RankSet {
        let name = calls::name(call).unwrap_or_default().to_lowercase();
        match (name.strip_prefix('i').unwrap_or(&name), root) {
            ("barrier" | "allreduce" | "allgather" | "alltoall" | "comm_split", _) => members.clone(),
            ("reduce" | "gather", Some(root)) if root == self.head.rank => members.clone(),
            ("bcast" | "scatter", Some(root)) => RankSet::one(root),
            _ => RankSet::default(),
        }
    }
}
