//! Whose next MPI call an operation depends on, by the books of both sides. In doubt, it depends on nobody.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use dbg_protocol::comms::CommId;
use dbg_protocol::waits::{Books, Cause, Need, Operation, Wait};
use dbg_protocol::{Rank, RankSet};

use super::{Look, SETTLED, bins, is_of_mpi, operations};

#[derive(Clone)]
pub enum Outlook {
    Unknown,
    /// It is complete, or its data may be under way.
    Matched,
    /// It cannot have completed, and cannot until one of these acts.
    Needs(RankSet),
    /// The same of a send, except that MPI may have buffered one which is not held.
    Offers {
        to: Rank,
        is_held: bool,
    },
    Gathers(Rc<Attendance>),
}

/// Of one collective call.
pub struct Attendance {
    /// They have not begun it.
    pub absent: RankSet,
    /// They have begun another in its turn.
    pub differing: RankSet,
    /// The absent ones that it cannot end without.
    pub needed: RankSet,
    /// Whether all others have had the time to do their part.
    pub is_settled: bool,
}

type Turn = (CommId, u32, String, Option<Rank>, bool);

pub struct Accounts<'a> {
    look: &'a Look,
    /// By receiver, sender and bin: messages that are sent and not received. It may count too many.
    under_way: BTreeMap<(Rank, Rank, u8), u16>,
    /// Their books cannot be relied on.
    unsure: RankSet,
    /// They are in an MPI call that may yet end by itself.
    unsettled: RankSet,
    attendances: RefCell<BTreeMap<Turn, Outlook>>,
}

impl<'a> Accounts<'a> {
    pub fn of(look: &'a Look) -> Self {
        let mut under_way = BTreeMap::<_, u16>::new();
        for (&rank, books) in look.iter().filter_map(|(rank, sample)| Some((rank, sample.books.as_ref()?))) {
            let sent = books.sent.iter().map(|&(peer, bin, count)| ((peer, rank, bin), count));
            let received = books.received.iter().map(|&(peer, bin, count)| ((rank, peer, bin), count.wrapping_neg()));
            for (channel, count) in sent.chain(received) {
                under_way.entry(channel).and_modify(|sum| *sum = sum.wrapping_add(count)).or_insert(count);
            }
        }
        under_way.retain(|_, count| *count != 0);
        let unsure = look.iter().filter(|(_, sample)| sample.books.as_ref().is_none_or(|books| books.is_incomplete));
        let is_young = |wait: &Wait| is_of_mpi(wait) && wait.lasted < SETTLED;
        let unsettled = look
            .iter()
            .filter(|(_, sample)| sample.threads.iter().any(|thread| thread.wait.as_ref().is_some_and(is_young)));
        let (unsure, unsettled) = (unsure.map(|(rank, _)| *rank).collect(), unsettled.map(|(rank, _)| *rank).collect());
        Self { look, under_way, unsure, unsettled, attendances: RefCell::default() }
    }

    fn books(&self, rank: Rank) -> Option<&'a Books> {
        self.look.get(&rank)?.books.as_ref().filter(|books| !books.is_incomplete)
    }

    fn under_way(&self, from: &RankSet, to: Rank, bins: u64) -> u64 {
        let all = self.under_way.range((to, 0, 0)..=(to, Rank::MAX, u8::MAX));
        all.filter(|((_, sender, bin), _)| bins >> bin & 1 == 1 && from.contains(*sender))
            .map(|(_, &count)| u64::from(count))
            .sum()
    }

    /// Of each operation of a wait.
    pub fn outlooks(&self, rank: Rank, wait: &Wait) -> Vec<Outlook> {
        operations(wait)
            .iter()
            .map(|operation| self.outlook(rank, wait, operation).unwrap_or(Outlook::Unknown))
            .collect()
    }

    fn outlook(&self, rank: Rank, wait: &Wait, operation: &Operation) -> Option<Outlook> {
        let books = self.books(rank)?;
        match &operation.need {
            Need::Unknown => None,
            Need::Receive { from, is_any, tag, .. } => {
                // Equal receives are matched in their order, so the last needs a message for each.
                let is_alike = |other: &&Operation| match &other.need {
                    Need::Receive { from: own, is_any: false, tag: own_tag @ Some(_), .. } => {
                        (other.communicator, own, own_tag) == (operation.communicator, from, tag) && !is_any
                    }
                    _ => false,
                };
                let has_one_caller =
                    books.is_serial || self.look[&rank].threads.iter().filter(|thread| !thread.is_library).count() == 1;
                let wanted = match &wait.cause {
                    Cause::AllOf(all) if operation.call != wait.call => all.iter().filter(is_alike).count().max(1),
                    Cause::AllOf(_) if has_one_caller => 1 + books.receives.iter().flatten().filter(is_alike).count(),
                    _ => 1,
                };
                let is_matched = self.under_way(from, rank, bins(operation, *tag)) >= wanted as u64;
                (from & &self.unsure)
                    .is_empty()
                    .then(|| if is_matched { Outlook::Matched } else { Outlook::Needs(from.clone()) })
            }
            &Need::Send { to, tag, is_held } => {
                let Some(receiver) = self.look.get(&to) else { return Some(Outlook::Offers { to, is_held }) };
                let blocking = receiver.threads.iter().filter_map(|thread| thread.wait.as_ref()).flat_map(operations);
                let takes = |other: &Operation| match &other.need {
                    Need::Receive { from, tag: wanted, .. } => {
                        other.communicator == operation.communicator
                            && from.contains(rank)
                            && wanted.is_none_or(|wanted| wanted == tag)
                    }
                    _ => other.need == Need::Unknown && other.communicator == operation.communicator,
                };
                let is_taken = self.books(to)?.receives.as_ref()?.iter().chain(blocking).any(takes);
                if is_taken || self.under_way(&RankSet::one(rank), to, bins(operation, Some(tag))) == 0 {
                    return Some(Outlook::Matched);
                }
                (wait.lasted >= SETTLED && !self.unsettled.contains(to)).then_some(Outlook::Offers { to, is_held })
            }
            Need::Collective { turn, root, members, needed } => {
                let key = (operation.communicator, *turn, operation.call.clone(), *root, needed == members);
                let mut known = self.attendances.borrow_mut();
                Some(
                    known
                        .entry(key)
                        .or_insert_with(|| self.attendance(operation, *turn, *root, members, needed))
                        .clone(),
                )
            }
        }
    }

    fn attendance(
        &self,
        operation: &Operation,
        turn: u32,
        root: Option<Rank>,
        members: &RankSet,
        needed: &RankSet,
    ) -> Outlook {
        if !(members & &self.unsure).is_empty() {
            return Outlook::Unknown;
        }
        let (mut absent, mut differing) = (RankSet::default(), RankSet::default());
        for member in members.iter() {
            // One that no longer has the communicator may have done its part.
            match self.books(member).map(|books| books.turns.get(&operation.communicator)) {
                None => absent.insert(member),
                Some(None) => {}
                Some(Some(turns)) => match usize::try_from(turns.begun.wrapping_sub(turn).wrapping_sub(1) as i32)
                    .map(|back| turns.recent.get(back))
                {
                    Err(_) => absent.insert(member),
                    Ok(Some((call, own))) if (call, *own) != (&operation.call, root) => differing.insert(member),
                    Ok(_) => {}
                },
            }
        }
        if absent.is_empty() && differing.is_empty() {
            return Outlook::Matched;
        }
        let is_settled = (members & &self.unsettled).is_empty();
        Outlook::Gathers(Attendance { needed: needed & &absent, absent, differing, is_settled }.into())
    }
}

impl Outlook {
    /// The ranks that it waits for, as far as that is known.
    pub fn awaited(&self) -> RankSet {
        match self {
            Self::Unknown | Self::Matched => RankSet::default(),
            Self::Needs(ranks) => ranks.clone(),
            Self::Offers { to, .. } => RankSet::one(*to),
            Self::Gathers(attendance) => {
                let mut ranks = attendance.absent.clone();
                ranks |= &attendance.differing;
                ranks
            }
        }
    }
}
