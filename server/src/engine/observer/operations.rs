//! From the ledger's record of a call to what it needs of other ranks.

use dbg_interposer::calls;
use dbg_interposer::ledger::{self, FIRST_ADDRESS, OUTSIDE, Thread, flag, role};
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
/// Of elements. MPIs send less than this ahead of its receive.
const LARGE: u32 = 1 << 16;

impl Reader<'_> {
    pub fn record(&self, thread: &Thread) -> Option<Record> {
        let address = Some(thread.current).filter(|&address| address >= FIRST_ADDRESS)?;
        Some(Record { call: thread.call, sequence: thread.sequence, wait: self.many(address, 1).pop()? })
    }

    /// Of an MPI call.
    pub fn cause(&self, Record { call, wait, .. }: &Record) -> Cause {
        let (name, count) = (calls::name(*call).unwrap_or_default(), wait.count as usize);
        let recorded: Vec<_> = match name {
            "Finalize" => return Cause::Finalize,
            "Sendrecv" | "Sendrecv_replace" => wait.operations.map(Some).into(),
            _ if !name.starts_with("Wait") => vec![Some(wait.operations[0])],
            _ => {
                let address = wait.object;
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
        if ["Waitany", "Waitsome"].contains(&name) {
            Cause::AnyOf(operations.collect())
        } else {
            Cause::AllOf(operations.collect())
        }
    }

    /// `None` if it needs nothing.
    pub fn operation(&self, own: &ledger::Operation) -> Option<Operation> {
        let communicator = self.communicators().iter().find(|other| other.label.id == own.communicator);
        let peer = Some(own.peer).filter(|peer| peer & OUTSIDE == 0);
        let is_any = own.role != role::SEND && u64::from(own.peer) == self.head.any_source;
        let need = match (own.role, peer, &communicator) {
            _ if own.role == role::DONE || own.flags & (flag::INACTIVE | flag::BUFFERED) != 0 => return None,
            _ if own.flags & flag::CANCELLED != 0 || own.communicator == 0 => Need::Unknown,
            (role::SEND | role::RECEIVE | role::PROBE, None, _) if !is_any => return None,
            (role::SEND, Some(to), _) => Need::Send {
                to,
                tag: own.tag as i32,
                is_held: own.flags & flag::SYNCHRONOUS != 0 || own.detail >= LARGE,
            },
            (role::RECEIVE | role::PROBE, ..) => {
                let from = peer.map(RankSet::one).or_else(|| Some(self.ranks(communicator?.peers)));
                let (tag, is_probe) = (unless_any(own.tag).map(|tag| tag as i32), own.role == role::PROBE);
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
