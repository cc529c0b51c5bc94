//! The table of allocations and variables against which copies and fills are checked.
//!
//! An address that is not in it is let through, since a kernel's `malloc` or OpenMP may have given
//! it out. The latest frees are remembered. Small ones are quarantined (kept from reuse) meanwhile,
//! so that a stale pointer does not pass for a new allocation. Other freed memory may be allocated by
//! someone else without our knowing, so it is refused only while it is known to be unused.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use davit::{Allocation, MemoryKind, Program, Registration, Symbol};

use super::devices::Place;
use super::failure::{Code, Outcome};

const REMEMBERED_FREES: usize = 1024;
const MAX_QUARANTINED_BYTES: usize = 16 << 10;

pub(super) struct Ranges {
    /// By start. They do not overlap.
    known: BTreeMap<usize, Range>,
    /// The starts of freed ranges, oldest first.
    freed: VecDeque<usize>,
    pub(super) pinned: Vec<Pinned>,
}

struct Range {
    bytes: usize,
    place: Place,
    state: State,
}

enum State {
    Allocated(Arc<Allocation>),
    Variable {
        is_read_only: bool,
    },
    /// Freed by the program, but not yet by us, so that its address is not reused.
    Quarantined(Arc<Allocation>),
    /// Freed. The allocation or program may still be kept for queued work.
    Released(Weak<dyn Send + Sync>),
}

impl Range {
    /// Whether the entry still describes this address, which a released range's may not.
    fn is_current(&self, address: usize) -> bool {
        let State::Released(owner) = &self.state else { return true };
        owner.strong_count() > 0 || self.place.device().is_ok_and(|it| it.is_unused(address))
    }
}

/// The part that a range has in a copy or a fill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Source,
    Destination,
}

/// Host memory that `olMemRegister` has been given for one device.
pub(super) struct Pinned {
    pub(super) place: Place,
    pub(super) span: std::ops::Range<usize>,
    pub(super) users: usize,
    pub(super) registration: Registration,
}

impl Ranges {
    pub(super) const EMPTY: Self =
        Self { known: BTreeMap::new(), freed: VecDeque::new(), pinned: Vec::new() };

    /// The last range that starts at or before an address.
    fn at_or_before(&self, address: usize) -> Option<(usize, &Range)> {
        self.known.range(..=address).next_back().map(|(&start, range)| (start, range))
    }

    fn add(&mut self, address: usize, range: Range) {
        // Only freed memory that is not quarantined can have been given out again.
        while let Some((start, earlier)) = self.at_or_before(address + range.bytes - 1)
            && start + earlier.bytes > address
        {
            self.known.remove(&start);
        }
        self.known.insert(address, range);
    }

    pub(super) fn add_allocation(&mut self, place: Place, memory: Allocation) {
        let (address, bytes) = (memory.address(), memory.bytes());
        self.add(address, Range { bytes, place, state: State::Allocated(Arc::new(memory)) });
    }

    pub(super) fn add_variable(&mut self, place: Place, symbol: &Symbol) {
        let Symbol { address, bytes, is_read_only, .. } = *symbol;
        if bytes > 0 && address.checked_add(bytes).is_some() {
            self.add(address, Range { bytes, place, state: State::Variable { is_read_only } });
        }
    }

    pub(super) fn remove_variable(&mut self, symbol: &Symbol, program: &Arc<Program>) {
        if let Some(range) = self.known.get_mut(&symbol.address)
            && matches!(range.state, State::Variable { .. })
        {
            range.state = State::Released(Arc::<Program>::downgrade(program));
            self.freed.push_back(symbol.address);
        }
    }

    /// Marks an allocation as freed. Returns it, and the one that this pushes out of quarantine, if
    /// any, for the caller to drop outside the lock.
    pub(super) fn free(
        &mut self,
        address: usize,
    ) -> Outcome<(Arc<Allocation>, Option<Arc<Allocation>>)> {
        let refuse = |why| Code::InvalidArgument.fail(format!("{address:#x} {why}"));
        let Some(range) = self.known.get_mut(&address) else {
            return refuse("is not an address that olMemAlloc gave");
        };
        let memory = match &range.state {
            State::Allocated(memory) => Arc::clone(memory),
            State::Quarantined(_) | State::Released(_) => return refuse("has been freed already"),
            State::Variable { .. } => return refuse("is a global variable"),
        };
        range.state = match range.bytes {
            ..=MAX_QUARANTINED_BYTES => State::Quarantined(Arc::clone(&memory)),
            _ => State::Released(Arc::<Allocation>::downgrade(&memory)),
        };
        self.freed.push_back(address);
        Ok((memory, self.forget_oldest_free()))
    }

    fn forget_oldest_free(&mut self) -> Option<Arc<Allocation>> {
        let is_full = self.freed.len() > REMEMBERED_FREES;
        let oldest = self.freed.pop_front_if(|_| is_full)?;
        let is_freed = |_: &usize, range: &mut Range| {
            matches!(range.state, State::Quarantined(_) | State::Released(_))
        };
        let (_, range) = self.known.extract_if(oldest..=oldest, is_freed).next()?;
        let State::Quarantined(memory) = range.state else { return None };
        Some(memory)
    }

    pub(super) fn allocation_holding(&self, address: usize) -> Option<(Place, &Allocation)> {
        let (start, range) = self.at_or_before(address)?;
        let State::Allocated(memory) = &range.state else { return None };
        (address - start < range.bytes).then_some((range.place, memory))
    }

    /// The device whose memory an address is in, even if that has been freed.
    pub(super) fn home(&self, address: usize) -> Option<Place> {
        let known = self
            .at_or_before(address)
            .filter(|(start, range)| address - start < range.bytes && range.is_current(address));
        let pinned = || self.pinned.iter().find(|pinned| pinned.span.contains(&address));
        known.map(|(_, range)| range.place).or_else(|| Some(pinned()?.place))
    }

    /// Refuses a range that is known not to be usable as memory of `place`.
    pub(super) fn check(&self, side: Side, place: Place, address: usize, bytes: usize) -> Outcome {
        let what = if side == Side::Source { "the source" } else { "the destination" };
        let Some(end) = address.checked_add(bytes).filter(|_| bytes <= isize::MAX as usize) else {
            return Code::InvalidSize
                .fail(format!("{what} of {bytes} bytes passes the end of the address space"));
        };
        let is_current = |start: usize, range: &Range| range.is_current(start.max(address));
        let touches = |start: usize, range: &Range| {
            let is_fenced = matches!(&range.state, State::Allocated(memory) if memory.is_fenced());
            start + range.bytes + usize::from(is_fenced) > address
        };
        let candidates =
            self.known.range(..end).rev().take_while(|&(&start, range)| touches(start, range));
        let mut candidates = candidates.filter(|&(&start, range)| is_current(start, range));
        let Some((&last_start, last)) = candidates.next().filter(|_| bytes > 0) else {
            return Ok(());
        };
        let first = self
            .at_or_before(address)
            .filter(|&(start, range)| touches(start, range) && is_current(start, range));
        let (start, range) = first.unwrap_or((last_start, last));
        let is_shared = match &range.state {
            State::Quarantined(_) | State::Released(_) => {
                return Code::InvalidArgument.fail(format!("{what} is memory that has been freed"));
            }
            State::Allocated(memory) => memory.kind() != MemoryKind::Device,
            State::Variable { is_read_only: true } if side == Side::Destination => {
                let message = format!("{what} is a read-only variable; define it without `const`");
                return Code::InvalidArgument.fail(message);
            }
            State::Variable { .. } => false,
        };
        if address < start || end > start + range.bytes {
            let (offset, size) = (address.wrapping_sub(start) as isize, range.bytes);
            return Code::InvalidSize.fail(format!(
                "{what} is {bytes} bytes at offset {offset} of memory that has {size}"
            ));
        }
        if is_shared { Ok(()) } else { place.require_home(what, range.place) }
    }
}
