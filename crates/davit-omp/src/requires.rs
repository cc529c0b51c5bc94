//! The `requires` directives of the program, on which all of its device code must agree.

use std::sync::atomic::{AtomicU64, Ordering};

use davit_llvm::entries::Requires;

use crate::Site;
use crate::diagnostics::Failure;
use crate::setting::is_offloading_disabled;

const REVERSE_OFFLOAD: u64 = Requires::REVERSE_OFFLOAD.bits() as u64;
const UNIFIED_ADDRESS: u64 = Requires::UNIFIED_ADDRESS.bits() as u64;
const UNIFIED_SHARED_MEMORY: u64 = Requires::UNIFIED_SHARED_MEMORY.bits() as u64;

/// The clauses that OpenMP wants in every compilation unit with device code, or in none.
const CLAUSES: [(u64, &str); 3] = [
    (UNIFIED_SHARED_MEMORY, "unified_shared_memory"),
    (UNIFIED_ADDRESS, "unified_address"),
    (REVERSE_OFFLOAD, "reverse_offload"),
];

/// The clauses that some unit has and, in the upper half, those that some unit is known to lack.
static CLAUSES_SEEN: AtomicU64 = AtomicU64::new(0);

/// Whether the program `requires unified_shared_memory`.
#[inline(always)]
pub fn is_unified() -> bool {
    CLAUSES_SEEN.load(Ordering::Relaxed) & UNIFIED_SHARED_MEMORY != 0
}

/// Notes the `requires` directive of one compilation unit.
pub fn require(mut clauses: Requires) {
    if clauses.contains(Requires::UNIFIED_SHARED_MEMORY) {
        clauses |= Requires::UNIFIED_ADDRESS;
    }
    note(clauses.bits().into(), clauses.complement().bits().into());
}

/// Notes a module whose compiler reported no `requires`. clang reports only unified shared memory,
/// so nothing is known of the other clauses.
pub fn require_separate_memory() {
    note(0, UNIFIED_SHARED_MEMORY);
}

fn note(present: u64, absent: u64) {
    let new = present | absent << 32;
    let seen = CLAUSES_SEEN.fetch_or(new, Ordering::Relaxed) | new;
    let conflict = CLAUSES.iter().find(|(bit, _)| seen & seen >> 32 & bit != 0);
    if let Some((_, clause)) = conflict.filter(|_| !is_offloading_disabled()) {
        Failure::new(
            format!("some files of the program have `requires {clause}` and others do not"),
            "put the directive in every file that has device code, in libraries too",
        )
        .end_program(Site::NONE);
    }
}
