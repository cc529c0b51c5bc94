//! `fork`. The child has only the thread that forked, so a lock that another thread held would stay
//! taken for ever, over data that is half changed.
//!
//! davit registers with `pthread_atfork` once, and then:
//!
//! 1. before the fork, takes every lock given to [`hold`], in order of [`Rank`];
//! 2. after it, in both processes, releases them;
//! 3. in the child, calls the functions given to [`in_child`], which forget the other threads.
//!
//! Locks that are held across a GPU's driver are left out. A child cannot use the driver at all, and
//! a fork must not wait for a kernel on a GPU.

use std::any::Any;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Once};

use crate::lock::{self, Mutex, Rank};

type Guards = Vec<Box<dyn Any>>;
type TakeLocks = Arc<dyn Fn() -> Box<dyn Any> + Send + Sync>;

struct Handlers {
    /// Sorted by rank.
    locks: Vec<(Rank, TakeLocks)>,
    in_child: Vec<fn()>,
}

/// Unordered, since nothing is waited for under it and a handler may be added under any lock.
static HANDLERS: Mutex<Handlers> =
    Mutex::new(Rank::Unordered, Handlers { locks: Vec::new(), in_child: Vec::new() });

thread_local! {
    // Registering a destructor would take the system loader's lock.
    static HELD: ManuallyDrop<Cell<Guards>> = const { ManuallyDrop::new(Cell::new(Vec::new())) };
}

/// Has every later `fork` call `take`, and keep the guards that it gives until the fork is over. They
/// are all of this rank. Call it once, before the locks are first used.
pub fn hold<G: 'static>(rank: Rank, take: impl Fn() -> G + Send + Sync + 'static) {
    register();
    let locks = &mut HANDLERS.lock().locks;
    let position = locks.partition_point(|(other, _)| *other <= rank);
    locks.insert(position, (rank, Arc::new(move || Box::new(take()))));
}

/// Has a function called in every later child, with no lock held and before `fork` returns.
pub fn in_child(handler: fn()) {
    register();
    HANDLERS.lock().in_child.push(handler);
}

fn register() {
    static ONCE: Once = Once::new();
    // SAFETY: the C library forgets the handlers if this code is unloaded.
    ONCE.call_once(|| unsafe {
        libc::pthread_atfork(Some(take_locks), Some(release_locks), Some(start_child));
    });
}

extern "C" fn take_locks() {
    // Here, and only here, a thread holds several locks of each rank.
    lock::set_checked(false);
    let guards = loop {
        let locks = HANDLERS.lock().locks.clone();
        let mut guards: Guards = locks.iter().map(|(_, take)| take()).collect();
        let handlers = HANDLERS.lock();
        // Otherwise another thread has added a lock meanwhile, and may be holding it.
        if handlers.locks.len() == locks.len() {
            guards.push(Box::new(handlers));
            break guards;
        }
    };
    HELD.with(|held| held.set(guards));
}

extern "C" fn release_locks() {
    HELD.with(|held| held.take()).into_iter().rev().for_each(drop);
    lock::set_checked(true);
}

extern "C" fn start_child() {
    release_locks();
    let handlers = HANDLERS.lock().in_child.clone();
    handlers.into_iter().for_each(|handler| handler());
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn a_child_finds_nested_locks_free_and_their_data_whole() {
        static OUTER: Mutex<u64> = Mutex::new(Rank::Registry, 0);
        static INNER: Mutex<u64> = Mutex::leaf(0);
        static IS_CHILD: AtomicBool = AtomicBool::new(false);
        static IS_DONE: AtomicBool = AtomicBool::new(false);
        // Taken in this order, they would deadlock with the thread below.
        hold(Rank::Leaf, || INNER.lock());
        hold(Rank::Registry, || OUTER.lock());
        in_child(|| IS_CHILD.store(true, SeqCst));
        let counter = std::thread::spawn(|| {
            while !IS_DONE.load(SeqCst) {
                let mut outer = OUTER.lock();
                *outer += 1;
                std::thread::yield_now();
                *INNER.lock() += 1;
                drop(outer);
                std::thread::yield_now();
            }
        });
        let is_whole = || OUTER.try_lock().zip(INNER.try_lock()).is_some_and(|(a, b)| *a == *b);
        for _ in 0..20 {
            let mut status = -1;
            // SAFETY: the child touches only these statics, and ends without returning.
            unsafe {
                match libc::fork() {
                    0 => libc::_exit(if is_whole() && IS_CHILD.load(SeqCst) { 0 } else { 1 }),
                    child => libc::waitpid(child, &mut status, 0),
                };
            }
            assert_eq!((status, IS_CHILD.load(SeqCst)), (0, false));
        }
        IS_DONE.store(true, SeqCst);
        counter.join().unwrap();
    }
}
