//! Who is waiting for whom, across all queues, so that a wait which would never end is refused.
//!
//! A wait is added and removed under its queue's lock, so the list is exact and has no cycle.
#![forbid(unsafe_code)]

use davit_process::lock::Mutex;

use super::threading::ThreadId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Party {
    Thread(ThreadId),
    /// An RPC server's thread, by the server's address.
    Server(usize),
}

struct Wait {
    queue: usize,
    waiter: Party,
    awaited: Party,
}

static WAITS: Mutex<Vec<Wait>> = Mutex::leaf(Vec::new());

/// Lists a wait for a queue's token, unless `awaited` is `waiter` or is waiting for it.
pub(super) fn begin(queue: usize, waiter: Party, awaited: Party) -> bool {
    let mut waits = WAITS.lock();
    let next = |party: &Party| Some(waits.iter().find(|it| it.waiter == *party)?.awaited);
    let can_end = std::iter::successors(Some(awaited), next).all(|party| party != waiter);
    // A thread that was woken spuriously is listed already.
    if can_end && next(&waiter).is_none() {
        waits.push(Wait { queue, waiter, awaited });
    }
    can_end
}

/// A queue's token has been released.
pub(super) fn end_all(queue: usize) {
    WAITS.lock().retain(|wait| wait.queue != queue);
}
