//! `const` variables that are `declare target`.
//!
//! OpenMP lets `target update to`, `map(always, to:)` and `omp_target_memcpy` write to the device's copy
//! of one. In a CPU image the copy is in read-only pages, where the
//! same write would crash. So those pages are loaded writable.
#![forbid(unsafe_code)]

use davit_process::loader::WritableData;

use super::Source;
use crate::{EntryKind, symbols};

/// Edits a CPU image, if it has such variables.
pub(super) fn make_writable(image: &mut [u8], source: &Source) -> davit::Result<()> {
    let mut variables: Vec<_> =
        source.data.iter().filter(|(entry, _)| entry.kind == EntryKind::Variable).collect();
    if !variables.is_empty() {
        let on_host = WritableData::now();
        variables.retain(|(entry, _)| !on_host.contains(entry.address));
    }
    if variables.is_empty() {
        return Ok(());
    }
    let definitions = symbols::definitions(image);
    let addresses = variables.iter().filter_map(|(_, name)| definitions.get(name.as_bytes()));
    symbols::load_writable(image, &addresses.copied().collect::<Vec<_>>())
}
