//! One thread's share of the profile. A thread that ends leaves it for the next that starts.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;

use davit_process::lock::Mutex;

use crate::counters::{Activities, Counters};
use crate::process;
use crate::process_local::ProcessLocal;
use crate::tracks::Tracks;

pub(crate) struct Thread {
    pub counters: Counters,
    pub activities: Activities,
    tracks: Tracks,
}

impl Thread {
    /// The track of the thread itself, or of the work that it waits for on a device.
    #[inline]
    pub fn track(&mut self, device: Option<usize>) -> u32 {
        self.tracks.get(self.counters.process, device)
    }

    /// False in a forked child, for what its parent left.
    fn is_of_this_process(&self) -> bool {
        std::ptr::eq(self.counters.process, process::current())
    }
}

thread_local! {
    // It has no destructor, so that it still serves the program's own destructors.
    static THREAD: Cell<Option<&'static mut Thread>> = const { Cell::new(None) };
}

/// What the threads that have ended left.
static IDLE: ProcessLocal<Mutex<Vec<&'static mut Thread>>> = ProcessLocal::new(Mutex::default);

/// `work` must not start anything that is profiled.
#[inline]
pub(crate) fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> T {
    THREAD.with(|kept| {
        let thread = kept.take().filter(|it| it.is_of_this_process()).unwrap_or_else(adopt);
        let result = work(thread);
        kept.set(Some(thread));
        result
    })
}

#[cold]
fn adopt() -> &'static mut Thread {
    extern "C" fn hand_back(_: *mut c_void) {
        let thread = THREAD.take().filter(|it| it.is_of_this_process());
        IDLE.get().lock().extend(thread);
    }
    // Unlike a thread-local's destructor, a key's runs again if a later destructor sets it again.
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    // SAFETY: the destructor is a plain function of a library that is never unloaded, and it
    // ignores the value, which only has to be set.
    unsafe {
        let mut key = 0;
        let create = || (libc::pthread_key_create(&mut key, Some(hand_back)) == 0).then_some(key);
        if let Some(key) = KEY.get_or_init(create) {
            libc::pthread_setspecific(*key, std::ptr::dangling());
        }
    }
    let idle = IDLE.get().lock().pop();
    idle.unwrap_or_else(|| {
        // SAFETY: it has no preconditions.
        let id = unsafe { libc::gettid() };
        Box::leak(Box::new(Thread {
            counters: Counters::new(process::current()),
            activities: Activities::default(),
            tracks: Tracks::of(format!("thread {id}")),
        }))
    })
}
