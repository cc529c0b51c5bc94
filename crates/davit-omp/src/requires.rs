//! The `requires` directives of the program, on which all of its device code must agree.

use std::sync::atomic::{AtomicU32, Ordering};

use davit_llvm::entries::Requires;

use crate::Site;
use crate::diagnostics::Failure;
use crate::setting::is_offloading_disabled;

/// The clauses that OpenMP wants in every compilation unit with device code, or in none.
const CLAUSES: [(Requires, &str); 3] = [
    (Requires::UNIFIED_SHARED_MEMORY, "unified_shared_memory"),
    (Requires::UNIFIED_ADDRESS, "unified_address"),
    (Requires::REVERSE_OFFLOAD, "reverse_offload"),
];

/// The clauses that some unit has.
static PRESENT: AtomicU32 = AtomicU32::new(0);
/// The clauses that some unit is known to lack.
static ABSENT: AtomicU32 = AtomicU32::new(0);

/// Whether the program `requires unified_shared_memory`.
#[inline(always)]
pub fn is_unified() -> bool {
    PRESENT.load(Ordering::Relaxed) & Requires::UNIFIED_SHARED_MEMORY.bits() != 0
}

/// Notes the `requires` directive of one compilation unit.
pub fn require(mut clauses: Requires) {
    if clauses.contains(Requires::UNIFIED_SHARED_MEMORY) {
        clauses |= Requires::UNIFIED_ADDRESS;
    }
    note(clauses, clauses.complement());
}

/// Notes a module whose compiler reported no `requires`. clang reports only unified shared memory,
/// so nothing is known of the other clauses.
pub fn require_separate_memory() {
    note(Requires::empty(), Requires::UNIFIED_SHARED_MEMORY);
}

fn note(present: Requires, absent: Requires) {
    PRESENT.fetch_or(present.bits(), Ordering::SeqCst);
    ABSENT.fetch_or(absent.bits(), Ordering::SeqCst);
    let disputed = PRESENT.load(Ordering::SeqCst) & ABSENT.load(Ordering::SeqCst);
    let conflict = CLAUSES.iter().find(|(clause, _)| disputed & clause.bits() != 0);
    if let Some((_, clause)) = conflict.filter(|_| !is_offloading_disabled()) {
        Failure::new(
            format!("some files of the program have `requires {clause}` and others do not"),
            "put the directive in every file that has device code, in libraries too",
        )
        .end_program(Site::NONE);
    }
}
