//! Logical threads on the pool's system threads. Nothing here knows OpenMP.
//!
//! A system thread that runs logical threads is a *carrier*. A [`Fork`] spreads the members of a group
//! over carriers, and each carrier runs its members one after another on its *base* stack. When one
//! waits, the carrier starts a *fiber*, a coroutine with a stack of its own, which goes on with the
//! next members. The base is the scheduler: a fiber that waits returns to it, and while the base's own
//! thread waits it resumes the fibers in turn.
//!
//! A thread that spins on an atomic never waits in that sense. So a carrier with more than one logical
//! thread also runs a timer, which preempts a thread when a whole tick has passed with no *progress*: no
//! thread has started and none has begun to wait. The carrier is then said to be *stalled*.

mod carrier;
mod fork;
mod handler;
mod launch;
mod overflow;
mod stack;
mod time_slice;
mod waiting;
mod x86_64;

pub use carrier::Carrier;
pub use fork::{Fork, Kind, Member, Members, Portion};
pub use launch::{Launch, OPEN_EVENTS};
pub use waiting::Poll;
/// One pointer of storage for each logical thread, in which `team` keeps the running OpenMP thread.
pub use x86_64::thread_word as context;
