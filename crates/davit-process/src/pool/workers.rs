//! The pool's threads: when they start, what they do, and when they end.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use super::backoff::Backoff;
use super::event_count::EventCount;
use super::handout::{Post, Workers};
use super::mailbox::Mailbox;
use crate::affinity::{self, current_cpu};
use crate::thread::{self, ExitHook};

/// A worker waits this long before it takes a post, which is about what it costs to do a part on another
/// core and fetch its results. The client takes back a part that is over sooner.
const PICKUP_DELAY: Duration = Duration::from_nanos(700);

/// When a client keeps taking its posts back, its jobs are too small to share. A worker that kept
/// polling would slow it, and one that slept would be woken each time. So the worker takes naps of
/// this length: after many such posts in a row, or after a few if it would otherwise sleep.
const NAP: Duration = Duration::from_micros(100);
const MANY_POSTS: u32 = 64;
const FEW_POSTS: u32 = 4;

/// A worker that has lost its core to another thread takes that core as shared for this many jobs.
const JOBS_ON_A_SHARED_CORE: u32 = 32;
/// After a sleep longer than this, the program is taken to alternate between the host and the device.
const SHORT_SLEEP: Duration = Duration::from_micros(20);

/// Notified when a worker finishes, and after any other change that a thread in a job may wait for.
pub static WAITERS: EventCount = EventCount(AtomicU32::new(0));

static POOL: OnceLock<Pool> = OnceLock::new();
/// The threads that have posted work and are still alive, other than workers.
static CLIENTS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It has never posted, or is ending.
    Unregistered,
    /// A thread of the program that has posted. It counts in `CLIENTS`.
    Client,
    Worker,
}

thread_local! {
    static ROLE: Cell<Role> = const { Cell::new(Role::Unregistered) };
}

pub struct Pool {
    mailboxes: Box<[Mailbox<Post>]>,
    /// The processor that a client last posted from. It is written only when it changes.
    client_cpu: AtomicUsize,
}

impl Workers for Pool {
    #[inline]
    fn mailbox(&self, slot: u32) -> &Mailbox<Post> {
        let slot = slot as usize;
        self.mailboxes.get(slot).unwrap_or_else(|| &self.mailboxes[slot % self.mailboxes.len()])
    }

    #[inline]
    fn before_posting(&self) {
        static LEAVE: ExitHook = ExitHook::new(leave);
        let role = ROLE.get();
        if role == Role::Unregistered && LEAVE.arm() {
            ROLE.set(Role::Client);
            CLIENTS.fetch_add(1, AcqRel);
        }
        if role != Role::Worker {
            let cpu = current_cpu();
            if self.client_cpu.load(Relaxed) != cpu {
                self.client_cpu.store(cpu, Relaxed);
            }
        }
    }

    #[cold]
    fn start(&self, slot: u32) -> bool {
        thread::spawn(c"davit-cpu", move || pool().serve(slot)).is_ok()
    }
}

#[inline]
pub(super) fn pool() -> &'static Pool {
    POOL.get_or_init(|| {
        crate::fork::in_child(forget_workers);
        let mailboxes = (0..affinity::get().slot_count()).map(|_| Mailbox::new()).collect();
        Pool { mailboxes, client_cpu: AtomicUsize::new(usize::MAX) }
    })
}

/// The workers end with the last client. Otherwise a program whose threads have all called
/// `pthread_exit` would never end.
extern "C" fn leave(_: *mut c_void) {
    if ROLE.replace(Role::Unregistered) == Role::Client && CLIENTS.fetch_sub(1, AcqRel) == 1 {
        pool().mailboxes.iter().for_each(Mailbox::wake);
    }
}

/// A forked child has only the thread that forked, and starts workers of its own.
fn forget_workers() {
    if let Some(pool) = POOL.get() {
        pool.mailboxes.iter().for_each(Mailbox::abandon);
    }
    CLIENTS.store(usize::from(ROLE.get() == Role::Client), Relaxed);
    FORKS.fetch_add(1, Relaxed);
}

/// A number that changes in a forked child, for what else the child does not inherit.
pub fn fork_count() -> u32 {
    pool();
    FORKS.load(Relaxed)
}

impl Pool {
    fn serve(&self, slot: u32) {
        let (mailbox, affinity) = (self.mailbox(slot), affinity::get());
        ROLE.set(Role::Worker);
        affinity.take_slot(slot);
        mailbox.announce_awake();
        let (mut backoff, mut shared_for) = (Backoff::between_jobs(), 0_u32);
        let mut slept = Duration::ZERO;
        loop {
            let has_worked = self.take_a_post(slot, &mut backoff);
            if backoff.has_lost_core() {
                shared_for = JOBS_ON_A_SHARED_CORE;
            }
            backoff = Backoff::between_jobs();
            if !has_worked {
                let since = Instant::now();
                if !mailbox.sleep(|| CLIENTS.load(Acquire) > 0) {
                    break;
                }
                slept = since.elapsed();
            } else if shared_for > 0 {
                shared_for -= 1;
                backoff = Backoff::on_a_shared_core(std::mem::take(&mut slept) < SHORT_SLEEP);
            }
        }
        // If this is the last thread, the program's exit handlers run on it.
        ROLE.set(Role::Unregistered);
    }

    /// Looks for a post for a while, and does it. It returns `false` if the worker should sleep.
    fn take_a_post(&self, slot: u32, backoff: &mut Backoff) -> bool {
        let mailbox = self.mailbox(slot);
        let (mut first, mut is_over) = (mailbox.look(), false);
        loop {
            let seen = mailbox.look();
            if seen.has_post() {
                let since = Instant::now();
                while since.elapsed() < PICKUP_DELAY {
                    std::hint::spin_loop();
                }
                if let Some(Post { job, share }) = mailbox.take(seen) {
                    affinity::get().move_off_cpu(self.client_cpu.load(Relaxed), slot);
                    job.work(share);
                    mailbox.finish();
                    WAITERS.notify_all();
                    return true;
                }
            }
            if seen.posts_since(first) >= if is_over { FEW_POSTS } else { MANY_POSTS } {
                mailbox.nap(|| std::thread::sleep(NAP));
                (first, is_over) = (seen, true);
            } else if is_over {
                return false;
            } else {
                is_over = backoff.is_over();
            }
        }
    }
}
