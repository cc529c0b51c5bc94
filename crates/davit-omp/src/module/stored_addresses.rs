//! Finding the device addresses that a region can read from memory.
//!
//! A program may keep the device address of a shared variable as plain data. A region that changes its
//! own copy, and can reach the address of another, might read an old value through that. Nothing marks
//! such an address, so it is searched for as a conservative garbage collector would: every word that the
//! region's parameters and variables lead to counts as a pointer.

use std::collections::{BTreeMap, HashMap};

use davit::{Direction, Transfer};

use crate::Mapping;
use crate::device::Device;

const WORD: usize = size_of::<usize>();
/// How many words are fetched from a device at once.
const CHUNK_WORDS: usize = 1 << 17;

/// The ranges of device memory that have not been searched yet.
struct Unsearched {
    /// The end of each, by its start.
    ends: BTreeMap<usize, usize>,
    /// The starts of the sections that each base pointer stands for. It may lie outside them.
    by_base: HashMap<usize, Vec<usize>>,
}

impl Unsearched {
    fn new(mappings: Vec<Mapping>, others: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut by_base = HashMap::<_, Vec<_>>::new();
        for it in &mappings {
            let base = it.device.wrapping_sub(it.begin.wrapping_sub(it.base));
            by_base.entry(base).or_default().push(it.device);
        }
        let mapped = mappings.iter().map(|it| (it.device, it.device + (it.end - it.begin)));
        Self { ends: mapped.chain(others).collect(), by_base }
    }

    /// Moves the ranges that a word may point to into `pending`.
    fn follow(&mut self, word: usize, pending: &mut Vec<(usize, usize)>) {
        let holder = self.ends.range(..=word).next_back().filter(|(_, end)| word <= **end);
        let holder = holder.map(|(start, _)| *start);
        let starts = self.by_base.remove(&word).into_iter().flatten().chain(holder);
        pending.extend(starts.filter_map(|start| self.ends.remove_entry(&start)));
    }
}

/// Shows `visit` each word that can be reached from `parameters` and from the ranges of `variables`.
/// It must lock nothing. The region that they belong to is still mapped.
pub(super) fn for_each_reachable_word(
    device: &Device,
    parameters: &[u64],
    variables: Vec<(usize, usize)>,
    mut visit: impl FnMut(usize),
) {
    let explicit = device.explicit_memory();
    let mut table = device.table.lock_all();
    let allocations = explicit.blocks.iter().map(|(&start, (_, bytes))| (start, start + bytes));
    let mut unsearched = Unsearched::new(table.mappings(), allocations);
    // A word may only look like a pointer, to memory that another thread is about to free. The locks
    // prevent that where the host reads the memory itself. A driver answers with an error instead.
    let locks = device.copies_are_quick.then_some((explicit, table));

    let mut pending = variables;
    parameters.iter().for_each(|&word| unsearched.follow(word as usize, &mut pending));
    // Most words are numbers far from any address, and are spared the look-up.
    let known = || unsearched.ends.iter().flat_map(|(start, end)| [start, end]);
    let all = known().chain(unsearched.by_base.keys());
    let (lowest, highest) =
        all.fold((usize::MAX, 0), |(low, high), &it| (low.min(it), high.max(it)));
    let mut words = Vec::new();
    while let Some((start, end)) = pending.pop() {
        for from in (start.next_multiple_of(WORD)..end).step_by(CHUNK_WORDS * WORD) {
            words.clear();
            words.resize(((end - from) / WORD).min(CHUNK_WORDS), 0_usize);
            let (to, bytes) = (words.as_mut_ptr() as usize, words.len() * WORD);
            let transfer = Transfer { direction: Direction::ToHost, to, from, bytes };
            // SAFETY: the destination has that size, and the source is within live device memory, or
            // else is refused by the driver.
            unsafe {
                match locks {
                    Some(_) => std::ptr::copy(from as *const u8, to as *mut u8, bytes),
                    None => _ = device.device.copy_raw(&transfer),
                }
            }
            for &word in &words {
                visit(word);
                if (lowest..=highest).contains(&word) {
                    unsearched.follow(word, &mut pending);
                }
            }
        }
    }
}
