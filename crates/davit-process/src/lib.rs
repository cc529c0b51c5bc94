//! What davit has one of in a process: its threads, the cores that they may use, the pool that
//! spreads work over those cores, its settings and its messages.
//!
//! davit is a guest in the user's process, and this crate keeps the house rules. Its threads take no
//! signal that is meant for the program, and the pool's end with the last thread that used them.
//! Nothing here takes the system loader's lock, since a library's constructor may offload while it
//! holds that.
//!
//! This crate is an implementation detail of `davit` and promises no stable interface.

pub mod affinity;
pub mod exit;
pub mod fork;
pub mod heap;
pub mod lock;
pub mod pool;
pub mod setting;
pub mod signals;
pub mod stderr;
pub mod thread;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. A panic under the lock has been reported already, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
