//! `fork`. The child gets a copy of each worker, as under `davit run` it gets one of device memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use davit_process::fork;
use davit_process::lock::Rank;

use super::{journal, ledger};
use crate::strict;

static IS_CHILD: AtomicBool = AtomicBool::new(false);

pub(super) fn follow() {
    fork::hold(Rank::CheckSession, strict::fork_workers);
    fork::hold(Rank::Leaf, || (journal::hold(), strict::hold_tables()));
    fork::hold(Rank::CheckLedger, ledger::Held::take);
    fork::in_child(|| IS_CHILD.store(true, Relaxed));
}

/// Whether this process has its parent's mappings, which are the parent's to end.
pub(super) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}
