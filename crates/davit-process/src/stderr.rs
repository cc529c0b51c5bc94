//! Messages from inside the program.

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

/// Writes in one piece, so that threads' lines do not mix. There is nowhere to report a failure to.
pub fn say(text: &str) {
    write(text.as_bytes());
}

pub(crate) fn write(bytes: &[u8]) {
    // SAFETY: the descriptor is not closed. `io::stderr` has a lock, which `fork` may leave taken.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    let _ = stderr.write_all(bytes);
}

/// A warning of one line.
pub fn warn(message: &str) {
    say(&format!("davit: warning: {message}\n"));
}
