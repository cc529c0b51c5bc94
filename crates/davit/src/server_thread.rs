//! Whether the calling thread is an RPC server. Running kernels may be waiting for such a thread, so it
//! must not wait for them, not even inside a driver.
#![forbid(unsafe_code)]

use std::cell::Cell;

thread_local! {
    static SERVER: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Makes the calling thread that of the server with this id, for the rest of its life.
pub(crate) fn declare(server: usize) {
    SERVER.set(Some(server));
}

/// The id of the server whose thread this is.
pub(crate) fn current_server() -> Option<usize> {
    SERVER.get()
}

pub(crate) fn on_server_thread() -> bool {
    current_server().is_some()
}
