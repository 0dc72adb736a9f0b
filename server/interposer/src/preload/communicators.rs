//! The table of communicators. Each gets an id that all its members work out alike, without a message.

use core::ffi::CStr;
use core::mem::zeroed;

use super::abi::{ABI, UNDEFINED, handle_at, mpi};
use super::collectives::{NO_ROOT, begin};
use super::threads::Call;
use super::{LEDGER, history, requests, system};
use crate::ledger::{COMMUNICATORS, Communicator, DERIVED, Group, Label, Operation, WORLD, spread};

const SETS: usize = 1024;
/// Open MPI translates ranks in time with the product of both groups' sizes.
const MAX_TRANSLATION: u64 = 1 << 26;

/// By handle. A free place is null or, in the first row, points to the table's first entry.
static mut INDEX: [[*mut Communicator; SETS]; 8] = unsafe { zeroed() };

impl Group {
    #[inline(always)]
    pub(super) unsafe fn rank(&self, own: u32) -> Option<u32> {
        (own < self.size as u32).then(|| *(self.ranks as *const u32).add(own as usize))
    }

    pub(super) unsafe fn all(self) -> impl Iterator<Item = u32> {
        (0..self.size as u32).filter_map(move |own| self.rank(own))
    }

    unsafe fn listing(size: u64, ranks: impl Iterator<Item = u32>) -> Option<Self> {
        let list = Some(system::calloc(size as usize + 1, size_of::<u32>())).filter(|&list| list != 0)?;
        ranks.enumerate().for_each(|(index, rank)| *(list as *mut u32).add(index) = rank);
        Some(Self { ranks: list as u64, size })
    }

    unsafe fn copy(self) -> Option<Self> {
        if self.size == 0 || self.ranks == LEDGER.head.in_order {
            Some(self)
        } else {
            Self::listing(self.size, self.all())
        }
    }

    /// Frees `group`. `None` if a member is of another world.
    unsafe fn of(mut group: u64) -> Option<Self> {
        let (mut size, mut world) = (0u32, 0u64);
        mpi!("Group_size", group, &raw mut size);
        mpi!("Comm_group", ABI.world, &raw mut world);
        let is_quick = !ABI.is_open_mpi || u64::from(size) * u64::from(LEDGER.head.size) <= MAX_TRANSLATION;
        // The first half takes the ranks in the world, of those that the second half lists.
        let list =
            Self::listing(2 * u64::from(size), (0..size).chain(0..size)).map(|list| Self { size: size.into(), ..list });
        let is_known = |list: &Self| {
            let own = (list.ranks as *const u32).add(size as usize);
            is_quick
                && mpi!("Group_translate_ranks", group, size, own, world, list.ranks) == 0
                && list.all().all(|rank| rank as i32 != UNDEFINED)
        };
        let known = list.filter(is_known).and_then(|list| {
            if list.all().eq(0..size) { Some(Self { ranks: LEDGER.head.in_order, ..list }) } else { list.copy() }
        });
        list.inspect(|list| list.free());
        mpi!("Group_free", &raw mut group);
        mpi!("Group_free", &raw mut world);
        known
    }

    unsafe fn free(self) {
        if self.ranks != LEDGER.head.in_order {
            system::free(self.ranks as usize);
        }
    }

    unsafe fn digest(self) -> u64 {
        self.all().fold(0, |digest, rank| mixed(digest, rank.into()))
    }
}

fn mixed(digest: u64, number: u64) -> u64 {
    let product = (digest.rotate_left(23) ^ number.wrapping_add(1)).wrapping_mul(0xff51_afd7_ed55_8ccd);
    product ^ product >> 32
}

/// The table's first entry, if it is not known.
#[inline(always)]
pub unsafe fn find(handle: usize) -> &'static mut Communicator {
    #[cold]
    #[inline(always)]
    unsafe fn among_others(handle: u32, set: usize) -> *mut Communicator {
        // `find` would not be inlined, and a call here costs the usual path its registers.
        for way in &INDEX {
            if way[set].as_ref().is_some_and(|own| own.handle == handle) {
                return way[set];
            }
        }
        LEDGER.communicators.as_mut_ptr()
    }
    let set = spread(handle as u64, SETS);
    let first = INDEX[0][set];
    &mut *if (*first).handle == handle as u32 { first } else { among_others(handle as u32, set) }
}

unsafe fn places(handle: u32) -> impl Iterator<Item = &'static mut *mut Communicator> {
    INDEX.iter_mut().map(move |way| &mut way[spread(handle.into(), SETS)])
}

/// Of any operation but a send. `None` once it has been freed.
#[inline(always)]
pub unsafe fn of(operation: &Operation) -> Option<&'static Communicator> {
    Some(LEDGER.communicators.get_unchecked(operation.detail as usize))
        .filter(|own| own.label.id == operation.communicator)
}

unsafe fn used() -> &'static mut [Communicator] {
    LEDGER.communicators.get_unchecked_mut(..LEDGER.head.communicators as usize)
}

unsafe fn insert(mut new: Communicator) {
    new.is_leader = (new.peers.all().chain(new.local.all()).min() == Some(LEDGER.head.rank)).into();
    system::alone(|| {
        let slot = (1..used().len()).find(|&slot| used()[slot].handle == 0).unwrap_or(used().len().max(1));
        let entry = places(new.handle)
            .find(|own| own.as_ref().is_none_or(|own| own.slot == 0))
            .filter(|_| slot < COMMUNICATORS);
        let Some(entry) = entry else {
            // Its other members may know it.
            LEDGER.head.is_incomplete = 1;
            return release(&new);
        };
        (LEDGER.communicators[slot], *entry) =
            (Communicator { slot: slot as u32, ..new }, &raw mut LEDGER.communicators[slot]);
        LEDGER.head.communicators = LEDGER.head.communicators.max(slot as u32 + 1);
        history::record(&new, false);
    });
}

unsafe fn release(communicator: &Communicator) {
    communicator.peers.free();
    communicator.local.free();
}

/// Before MPI frees it, since another thread may get its handle from then on.
#[inline(never)]
unsafe extern "C" fn remove(handle: u64) {
    system::alone(|| {
        if let old @ Communicator { slot: 1.., .. } = find(handle as usize) {
            history::record(old, true);
            places(old.handle)
                .filter(|own| core::ptr::eq(**own, old))
                .for_each(|own| *own = LEDGER.communicators.as_mut_ptr());
            (old.handle, old.label.id) = (0, 0);
            release(old);
        }
    });
}

pub unsafe fn add_first() -> Option<()> {
    let (rank, size) = (LEDGER.head.rank, LEDGER.head.size);
    let (all, alone) = (Group::listing(size.into(), 0..size)?, Group::listing(1, [rank].into_iter())?);
    LEDGER.head.in_order = all.ranks;
    INDEX[0].fill(LEDGER.communicators.as_mut_ptr());
    for (handle, id, peers) in [(ABI.world, WORLD, all), (ABI.alone, WORLD + 1 + u64::from(rank), alone)] {
        insert(Communicator { handle: handle as u32, peers, label: Label { id, ..zeroed() }, ..zeroed() });
    }
    Some(())
}

#[derive(Clone, Copy, PartialEq)]
enum Birth {
    /// With the members of its parent.
    Copied,
    /// By a collective call of its parent.
    Split,
    /// By a call that only its own members make, with this tag.
    Agreed(u32),
}

unsafe fn groups_of(handle: u64) -> Option<(Group, Group)> {
    let (mut is_inter, mut local, mut remote) = (0i32, 0u64, 0u64);
    mpi!("Comm_test_inter", handle, &raw mut is_inter);
    mpi!("Comm_group", handle, &raw mut local);
    let local = Group::of(local)?;
    if is_inter == 0 {
        return Some((local, zeroed()));
    }
    mpi!("Comm_remote_group", handle, &raw mut remote);
    let remote = Group::of(remote);
    if remote.is_none() {
        local.free();
    }
    Some((remote?, local))
}

#[inline(never)]
unsafe fn add(result: i32, origin: &Operation, birth: Birth, address: usize) -> i32 {
    let handle = if result == 0 { handle_at(address) } else { 0 };
    if handle == 0 || handle == ABI.nobody as u64 {
        return result;
    }
    // It may have been freed in a way that is not seen.
    remove(handle);
    let parent = of(origin).filter(|parent| parent.slot != 0);
    let groups = match birth {
        Birth::Copied => parent.and_then(|parent| parent.peers.copy().zip(parent.local.copy())),
        Birth::Split if parent.is_none() => None,
        _ => groups_of(handle),
    };
    let Some((peers, local)) = groups else { return result };
    let id = match birth {
        Birth::Copied => mixed(origin.communicator, origin.tag.into()),
        Birth::Split => {
            mixed(mixed(origin.communicator, origin.tag.into()), peers.digest().wrapping_add(local.digest()))
        }
        Birth::Agreed(tag) => mixed(peers.digest().wrapping_add(local.digest()), tag.into()),
    };
    let mut label = Label { id: id | DERIVED, parent: origin.communicator, call: origin.call.into(), ..zeroed() };
    // Nothing tells one that is agreed on from an earlier one with the same members and tag, nor what is made of each.
    let twins = used().iter_mut().filter(|own| own.handle != 0 && own.label.id == label.id);
    let has_twin = twins.map(|twin| twin.has_twin = 1).count().min(1) as u16;
    history::note_callers(&mut label);
    insert(Communicator { handle: handle as u32, peers, local, label, has_twin, ..zeroed() });
    result
}

unsafe fn apart(call: &Call, parent: usize) -> Operation {
    let parent = find(parent);
    Operation { communicator: parent.label.id, call: call.number, detail: parent.slot, ..zeroed() }
}

macro_rules! makers {
    ($($name:literal $arguments:tt => $comm:ident, $new:ident, $birth:ident;)*) => {$(
        wrap!($name $arguments |call, next| {
            let origin = begin(&call, $comm, NO_ROOT);
            add(waiting!(call, [origin], next!()), &origin, Birth::$birth, $new)
        });
    )*};
}

makers! {
    "Comm_dup" (comm new) => comm, new, Copied;
    "Comm_dup_with_info" (comm info new) => comm, new, Copied;
    "Comm_split" (comm colour key new) => comm, new, Split;
    "Comm_split_type" (comm kind key info new) => comm, new, Split;
    "Comm_create" (comm group new) => comm, new, Split;
    "Cart_create" (comm count sizes periods reorders new) => comm, new, Split;
    "Cart_sub" (comm kept new) => comm, new, Split;
    "Graph_create" (comm count index edges reorders new) => comm, new, Split;
    "Dist_graph_create" (comm count sources degrees targets weights info reorders new) => comm, new, Split;
    "Dist_graph_create_adjacent" (comm count sources weights degree targets further info reorders new) => comm, new, Split;
    "Intercomm_merge" (comm is_high new) => comm, new, Split;
}

// Both families give the handle at once.
wrap! { "Comm_idup" (comm new request) |call, next| {
    let origin = begin(&call, comm, NO_ROOT);
    requests::add(add(briefly!(call, next!()), &origin, Birth::Copied, new), request, &origin)
}}
wrap! { "Comm_create_group" (comm group tag new) |call, next| add(briefly!(call, next!()), &apart(&call, comm), Birth::Agreed(tag as u32), new) }
wrap! { "Intercomm_create" (comm leader bridge remote tag new) |call, next| {
    // Only the leaders need give the tag.
    add(briefly!(call, next!()), &apart(&call, comm), Birth::Agreed(u32::MAX), new)
}}

unsafe fn before_free(address: usize) {
    if address != 0 {
        remove(handle_at(address));
    }
}

wrap! { "Comm_free" (comm) |call, next| {
    before_free(comm);
    briefly!(call, next!())
}}
wrap! { "Comm_disconnect" (comm) |call, next| {
    before_free(comm);
    briefly!(call, next!())
}}
wrap! { "Comm_set_name" (comm name) |call, next| {
    let result = briefly!(call, next!());
    if let (0, communicator @ Communicator { slot: 1.., .. }) = (result, find(comm)) {
        let mut letters = CStr::from_ptr(name as *const _).to_bytes().iter();
        communicator.label.name.fill_with(|| letters.next().copied().unwrap_or(0));
    }
    result
}}
