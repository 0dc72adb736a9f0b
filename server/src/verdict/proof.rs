//! Which threads can never go on.
//!
//! At first all that wait are taken to be stuck. Each that anyone else could release is then freed, until none is left to free.

use std::collections::BTreeSet;

use dbg_protocol::ranks::MAX_RANKS;
use dbg_protocol::waits::{Cause, Holder, Sample, ThreadSample, Wait};
use dbg_protocol::{Rank, RankSet};

use super::needs::{Accounts, Outlook};
use super::{Look, SETTLED, is_of_mpi};

/// Ranks and their threads' numbers.
pub type Stuck = BTreeSet<(Rank, u32)>;

struct Proof<'a> {
    look: &'a Look,
    stuck: Stuck,
    /// Those that may yet make an MPI call. So may any of which nothing is known.
    able: RankSet,
    /// Those that have yet to call `MPI_Finalize`.
    unfinished: RankSet,
}

pub fn stuck(look: &Look) -> Stuck {
    let (accounts, mut waits) = (Accounts::of(look), Vec::new());
    for (&rank, sample) in look {
        waits.extend(sample.threads.iter().filter_map(|thread| {
            let wait = thread.wait.as_ref()?;
            Some((rank, thread.number, wait, accounts.outlooks(rank, wait)))
        }));
    }
    let (stuck, unfinished) = (waits.iter().map(|(rank, number, ..)| (*rank, *number)).collect(), unfinished(look));
    let mut proof = Proof { look, stuck, able: RankSet::all(MAX_RANKS), unfinished };
    proof.able -= &look.iter().filter(|(rank, sample)| !proof.is_able(**rank, sample)).map(|(rank, _)| *rank).collect();
    loop {
        let before = waits.len();
        waits.retain(|(rank, number, wait, outlooks)| {
            let stays = proof.stays(*rank, *number, wait, outlooks);
            if !stays && proof.stuck.remove(&(*rank, *number)) && proof.is_able(*rank, &look[rank]) {
                proof.able.insert(*rank);
            }
            stays
        });
        if waits.len() == before {
            break;
        }
        // A chain in either direction is then freed in one pass.
        waits.reverse();
    }
    // An idle pool of threads is no deadlock by itself.
    let is_users = |(rank, number): &(Rank, u32)| thread(look, *rank, *number).is_some_and(|thread| !thread.is_library);
    if proof.stuck.iter().any(is_users) { proof.stuck } else { Stuck::new() }
}

pub fn thread(look: &Look, rank: Rank, number: u32) -> Option<&ThreadSample> {
    look.get(&rank)?.threads.iter().find(|thread| thread.number == number)
}

/// Those that `MPI_Finalize` waits for.
pub fn unfinished(look: &Look) -> RankSet {
    let size = look.values().filter_map(|sample| sample.books.as_ref()).map(|books| books.size).max().unwrap_or(0);
    let finalizing = look.iter().filter(|(_, sample)| sample.books.as_ref().is_some_and(|books| books.is_finalizing));
    &RankSet::all(size) - &finalizing.map(|(rank, _)| *rank).collect()
}

impl Proof<'_> {
    fn is_stuck(&self, rank: Rank, thread: &ThreadSample) -> bool {
        self.stuck.contains(&(rank, thread.number))
    }

    /// A library's own thread does not call MPI, or wake the user's, unless it has work from them.
    fn may_act(&self, rank: Rank, thread: &ThreadSample) -> bool {
        !(self.is_stuck(rank, thread) || thread.is_library && !thread.may_call_back)
    }

    fn is_able(&self, rank: Rank, sample: &Sample) -> bool {
        let Some(books) = &sample.books else { return true };
        let in_mpi = sample.threads.iter().find(|thread| thread.wait.as_ref().is_some_and(is_of_mpi));
        match in_mpi {
            _ if books.has_finalized => false,
            Some(thread) if thread.wait.as_ref().is_some_and(|wait| wait.cause == Cause::Finalize) => false,
            Some(thread) if books.is_serial && self.is_stuck(rank, thread) => false,
            _ => sample.threads.iter().any(|thread| self.may_act(rank, thread)),
        }
    }

    fn none_is_able(&self, ranks: &RankSet) -> bool {
        if ranks.len() == 1 {
            !ranks.iter().any(|rank| self.able.contains(rank))
        } else {
            (ranks & &self.able).is_empty()
        }
    }

    fn stays(&self, rank: Rank, number: u32, wait: &Wait, outlooks: &[Outlook]) -> bool {
        match &wait.cause {
            Cause::AllOf(_) => self.all_of_stays(wait, outlooks),
            Cause::AnyOf(_) => !outlooks.is_empty() && outlooks.iter().all(|outlook| self.is_hopeless(outlook)),
            Cause::Finalize => {
                wait.lasted >= SETTLED && !self.unfinished.is_empty() && self.none_is_able(&self.unfinished)
            }
            Cause::Lock { holder: Holder::Unknown, .. } => false,
            Cause::Lock { holder: Holder::Thread(other), .. } | Cause::Join(other) if *other != number => {
                self.stuck.contains(&(rank, *other))
            }
            // Some programs use a lock as a signal, which another thread releases.
            _ => !self.look[&rank].threads.iter().any(|other| other.number != number && self.may_act(rank, other)),
        }
    }

    /// Whether nobody could complete it, if it is not complete.
    fn is_hopeless(&self, outlook: &Outlook) -> bool {
        match outlook {
            Outlook::Unknown | Outlook::Matched => false,
            Outlook::Gathers(own) if !own.is_settled => false,
            _ => self.none_is_able(&outlook.awaited()),
        }
    }

    /// One hopeless operation is enough, if it is sure not to be complete. Otherwise the wait must have no other reason.
    fn all_of_stays(&self, wait: &Wait, outlooks: &[Outlook]) -> bool {
        let is_decisive = |outlook: &Outlook| match outlook {
            Outlook::Needs(ranks) => self.none_is_able(ranks),
            Outlook::Gathers(own) => wait.lasted >= SETTLED && !(&own.needed - &self.able).is_empty(),
            _ => false,
        };
        let open: Vec<_> = outlooks.iter().filter(|outlook| !matches!(outlook, Outlook::Matched)).collect();
        let is_sole_reason = open.len() == outlooks.len()
            || open.iter().any(|outlook| matches!(outlook, Outlook::Offers { is_held: true, .. }));
        outlooks.iter().any(is_decisive)
            || !open.is_empty() && is_sole_reason && open.iter().all(|outlook| self.is_hopeless(outlook))
    }
}
