//! The processors that davit may use, and which of them each thread of the pool runs on.
//!
//! The pool has one *slot* for each processor. Unless `OMP_PLACES` or `OMP_PROC_BIND` binds threads,
//! a slot is only a number, and the kernel is free to move its thread: several MPI ranks may share
//! one mask.

mod cpu_set;
pub mod places;

use std::sync::OnceLock;

pub use cpu_set::{CpuSet, current_cpu};

pub use crate::setting::ProcBind as Policy;
use crate::setting::places::{Place, Places};
use crate::setting::{GOMP_CPU_AFFINITY, KMP_AFFINITY, OMP_PLACES, OMP_PROC_BIND};
use crate::stderr;

/// The process's processors, and how threads are bound to them.
pub struct Affinity {
    allowed: CpuSet,
    /// By slot: a processor, and the first place that holds it.
    slots: Vec<(usize, usize)>,
    places: Vec<Place>,
    policies: Vec<Policy>,
}

static MASK_AT_LOAD: OnceLock<CpuSet> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_MASK_AT_LOAD: extern "C" fn() = {
    extern "C" fn note_mask() {
        MASK_AT_LOAD.get_or_init(|| CpuSet::of_thread(0));
    }
    note_mask
};

/// The process's affinity, which is read when it is first needed: some MPI libraries bind a rank
/// only in `MPI_Init`.
#[inline]
pub fn get() -> &'static Affinity {
    static AFFINITY: OnceLock<Affinity> = OnceLock::new();
    AFFINITY.get_or_init(Affinity::read)
}

impl Affinity {
    #[cold]
    fn read() -> Self {
        // With one of these, libomp pins the main thread to a part of the process's mask.
        let is_pinned = OMP_PROC_BIND.is_set()
            || OMP_PLACES.is_set()
            || KMP_AFFINITY.is_set()
            || GOMP_CPU_AFFINITY.is_set();
        let at_load = MASK_AT_LOAD.get().filter(|_| is_pinned).copied();
        let allowed = at_load.unwrap_or_else(|| CpuSet::of_thread(std::process::id() as _));
        Self::new(allowed, OMP_PLACES.get(), OMP_PROC_BIND.get())
    }

    fn new(allowed: CpuSet, places: Option<Places>, policies: Option<Vec<Policy>>) -> Self {
        let implied = if places.is_some() { Policy::Spread } else { Policy::False };
        let mut policies = policies.unwrap_or_else(|| vec![implied]);
        let mut places = match policies[0] {
            Policy::False => Vec::new(),
            _ => places.unwrap_or_else(|| OMP_PLACES.default()).within(&allowed),
        };
        let mut slots = Vec::<(usize, usize)>::new();
        for (number, place) in places.iter().enumerate() {
            for &cpu in place {
                if slots.iter().all(|&(known, _)| known != cpu) {
                    slots.push((cpu, number));
                }
            }
        }
        if slots.is_empty() {
            if policies[0] != Policy::False {
                stderr::warn(
                    "OMP_PLACES has no processor that this process may use, so it is ignored",
                );
            }
            (places, policies) = (Vec::new(), vec![Policy::False]);
            slots = allowed.iter().map(|cpu| (cpu, 0)).collect();
            // The kernel gives no mask if it has more processors than a set holds.
            slots.resize(slots.len().max(1), (0, 0));
        }
        Self { allowed, slots, places, policies }
    }

    /// How many processors the process may use.
    pub fn processor_count(&self) -> usize {
        self.allowed.iter().count().max(1)
    }

    /// How many of them are in a place, or all if threads are not bound.
    #[inline]
    pub fn slot_count(&self) -> u32 {
        self.slots.len() as u32
    }

    /// The processors that the process may use, whatever libomp has since pinned its threads to.
    pub fn allowed(&self) -> &CpuSet {
        &self.allowed
    }

    /// Whether threads are bound to places.
    #[inline]
    pub fn is_bound(&self) -> bool {
        !self.places.is_empty()
    }

    /// The place list; empty if threads are not bound.
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// The policy for parallel regions that start at a level of nesting.
    pub fn policy(&self, level: usize) -> Policy {
        self.policies[level.min(self.policies.len() - 1)]
    }

    /// The place of a slot. The number is taken modulo the count of slots.
    pub fn place_of(&self, slot: u32) -> usize {
        self.slots[slot as usize % self.slots.len()].1
    }

    /// The slot whose work the calling thread does itself when it shares out a job: the first of its
    /// place, so that the answer does not change as it moves within that.
    #[inline]
    pub fn slot_of_caller(&self) -> u32 {
        if !self.is_bound() {
            return 0;
        }
        let here = current_cpu();
        let place = self.slots.iter().find(|&&(cpu, _)| cpu == here).map_or(0, |&(_, place)| place);
        self.slots.iter().position(|&(_, its)| its == place).unwrap_or(0) as u32
    }

    /// Gives the calling thread the mask of a slot's thread.
    pub(crate) fn take_slot(&self, slot: u32) {
        match self.places.get(self.place_of(slot)) {
            Some(place) => place.iter().copied().collect::<CpuSet>().confine_this_thread(),
            None => self.allowed.confine_this_thread(),
        }
    }

    /// Moves the calling thread, if it is on `crowded`, to the processor that is `distance` slots
    /// further, and leaves the kernel free to move it again. Some schedulers wake a thread on its
    /// waker's processor and leave the two there for seconds, beside an idle one.
    pub(crate) fn move_off_cpu(&self, crowded: usize, distance: u32) {
        if self.is_bound() || current_cpu() != crowded {
            return;
        }
        let from = self.slots.iter().position(|&(cpu, _)| cpu == crowded).unwrap_or(0);
        let (cpu, _) = self.slots[(from + distance as usize) % self.slots.len()];
        CpuSet::from_iter([cpu]).confine_this_thread();
        self.allowed.confine_this_thread();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::setting::PROC_BINDS;
    use crate::setting::places::PLACES;

    fn slots(places: &str, policies: &str) -> (Vec<(usize, usize)>, Policy) {
        let affinity =
            Affinity::new((0..4).collect(), PLACES.parse(places), PROC_BINDS.parse(policies));
        (affinity.slots.clone(), affinity.policy(1))
    }

    #[test]
    fn each_processor_of_a_place_is_one_slot() {
        let unbound = (vec![(0, 0), (1, 0), (2, 0), (3, 0)], Policy::False);
        assert_eq!(slots("", ""), unbound);
        assert_eq!(slots("{2}", "false"), unbound);
        assert_eq!(slots("{9}", "close"), unbound);
        assert_eq!(slots("{2,3},{3,0}", ""), (vec![(2, 0), (3, 0), (0, 1)], Policy::Spread));
        assert_eq!(slots("threads(2)", "Spread, master"), (vec![(0, 0), (1, 1)], Policy::Primary));
    }
}
