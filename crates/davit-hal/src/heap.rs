//! Host allocations whose size the user chooses, so that their failure is only an error.

use crate::{Error, ErrorKind, Result};

/// Makes room for more elements. `what` completes "the host has no memory for N bytes of".
pub fn reserve<T>(list: &mut Vec<T>, more: usize, what: &str) -> Result<()> {
    davit_process::heap::try_reserve(list, more).map_err(|_| {
        let bytes = list.len().saturating_add(more).saturating_mul(size_of::<T>());
        let message = format!("the host has no memory for {bytes} bytes of {what}");
        Error::new(ErrorKind::OutOfMemory, message)
    })
}
