//! Calls through host addresses: of `indirect` functions, and of the slots of virtual tables.
//!
//! Kernels search a device's table with no lock while libraries come and go. It is rewritten in
//! place, and a search that overlaps a rewrite is repeated.

use std::any::Any;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicUsize, fence};

use davit_process::lock::Mutex;

use crate::device::MAX_DEVICES;

/// A host address and a device address.
type Pair = [usize; 2];

struct Table {
    /// Odd during a rewrite.
    version: AtomicUsize,
    length: AtomicUsize,
    /// The pairs, in order, are in the smallest room that holds them. The sizes are powers of two.
    rooms: [OnceLock<Box<[[AtomicUsize; 2]]>>; 32],
}

static TABLES: [OnceLock<Box<Table>>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static WRITER: Mutex<()> = Mutex::leaf(());

pub(crate) fn hold_across_fork() -> impl Any {
    WRITER.lock()
}

impl Table {
    fn room(&self, length: usize) -> &OnceLock<Box<[[AtomicUsize; 2]]>> {
        &self.rooms[length.next_power_of_two().ilog2() as usize]
    }

    /// Gives what `look` made of the pairs of one version.
    fn read<T>(&self, look: impl Fn(&[[AtomicUsize; 2]]) -> T) -> T {
        loop {
            let (version, length) = (self.version.load(Acquire), self.length.load(Relaxed));
            let result = look(self.room(length).get().map_or(&[], |room| &room[..length]));
            fence(Acquire);
            if version % 2 == 0 && self.version.load(Relaxed) == version {
                return result;
            }
            std::thread::yield_now();
        }
    }

    fn pairs(&self) -> Vec<Pair> {
        self.read(|pairs| pairs.iter().map(|it| it.each_ref().map(|it| it.load(Relaxed))).collect())
    }
}

fn rewrite(device: usize, change: impl FnOnce(&mut Vec<Pair>)) {
    let _alone = WRITER.lock();
    let table = TABLES[device].get_or_init(|| {
        let (version, length, rooms) = Default::default();
        Box::new(Table { version, length, rooms })
    });
    let mut pairs = table.pairs();
    change(&mut pairs);
    pairs.sort_unstable();
    let empty_room = || (0..pairs.len().next_power_of_two()).map(|_| Default::default()).collect();
    let room = table.room(pairs.len()).get_or_init(empty_room);
    table.version.fetch_add(1, Relaxed);
    fence(Release);
    for (word, &address) in room.as_flattened().iter().zip(pairs.as_flattened()) {
        word.store(address, Relaxed);
    }
    table.length.store(pairs.len(), Relaxed);
    table.version.fetch_add(1, Release);
}

/// Makes a device's kernels translate the first address of each pair to the second, until dropped.
pub struct IndirectCalls {
    device: usize,
    pairs: Vec<Pair>,
}

impl IndirectCalls {
    /// Adds the pairs to the device's table.
    pub fn add(device: usize, mut pairs: Vec<[usize; 2]>) -> Self {
        pairs.sort_unstable();
        if !pairs.is_empty() {
            rewrite(device, |table| table.extend(&pairs));
        }
        Self { device, pairs }
    }

    /// Takes the pairs out of the table now, so that their host addresses can be used again.
    pub(crate) fn withdraw(&self) {
        if !self.pairs.is_empty() {
            rewrite(self.device, |table| {
                table.retain(|pair| self.pairs.binary_search(pair).is_err())
            });
        }
    }

    /// The device's whole table, unless it is still as it was at `version`, which starts at 0.
    pub fn all_since(device: usize, version: &mut usize) -> Option<Vec<[usize; 2]>> {
        let table = TABLES[device].get()?;
        (std::mem::replace(version, table.version.load(Acquire)) != *version).then(|| table.pairs())
    }
}

impl Drop for IndirectCalls {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// An address that is in no table is the device's own already.
#[inline]
pub(super) fn look_up(host: usize, device: usize) -> usize {
    let search = |pairs: &[[AtomicUsize; 2]]| {
        let found = pairs.binary_search_by_key(&host, |pair| pair[0].load(Relaxed));
        found.map_or(host, |found| pairs[found][1].load(Relaxed))
    };
    TABLES[device].get().map_or(host, |table| table.read(search))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_is_found_while_others_come_and_go() {
        const DEVICE: usize = MAX_DEVICES - 1;
        let lasting = IndirectCalls::add(DEVICE, vec![[1000, 7]]);
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for count in (0..40).cycle().take(20_000) {
                    drop(IndirectCalls::add(DEVICE, (0..count).map(|host| [host, 8]).collect()));
                }
            });
            while !writer.is_finished() {
                assert_eq!([look_up(1000, DEVICE), look_up(999, DEVICE)], [7, 999]);
            }
        });
        drop(lasting);
        assert_eq!(look_up(1000, DEVICE), 1000);
    }
}
