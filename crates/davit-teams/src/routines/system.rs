//! The C library's locks and sleeps, as device code calls them.
//!
//! Logical threads share system threads. A pthread or stdio lock belongs to the system thread, so a
//! logical one that holds one must not be preempted for another that may want it. And one that sleeps
//! is usually waiting for another, which should get its turn first.

use std::ffi::{c_int, c_uint};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::scheduler::Carrier;
use crate::sync::Lock;
use crate::trace::{self, Event};

unsafe extern "C" {
    #[link_name = "flockfile"]
    fn lock_stream(stream: *mut libc::FILE);
    #[link_name = "ftrylockfile"]
    fn try_lock_stream(stream: *mut libc::FILE) -> c_int;
    #[link_name = "funlockfile"]
    fn unlock_stream(stream: *mut libc::FILE);
}

/// Counts a lock as taken (1) or released (-1) if the call succeeded. Otherwise it may be tried again.
fn counted(address: usize, change: i32, status: c_int) -> c_int {
    match status {
        0 => {
            trace::emit(|| Event::SystemLock { address, is_taken: change > 0 });
            Carrier::current().count_system_lock(change);
        }
        _ => Carrier::current().poll(),
    }
    status
}

macro_rules! wrappers {
    ($($name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? = $body:expr;)*) => {
        $(
            /// # Safety
            /// As for the C library's function of this name.
            unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
                // SAFETY: the body passes the arguments on to that function.
                unsafe { $body }
            }
        )*

        /// The function that stands in for one of the C library's.
        pub fn wrapper(name: &str) -> Option<*const ()> {
            match name {
                $(stringify!($name) => Some($name as _),)*
                _ => None,
            }
        }
    };
}

type Mutex = *mut libc::pthread_mutex_t;
type RwLock = *mut libc::pthread_rwlock_t;
type Stream = *mut libc::FILE;
type Time = *const libc::timespec;

wrappers! {
    pthread_mutex_lock(mutex: Mutex) -> c_int = counted(mutex.addr(), 1, libc::pthread_mutex_lock(mutex));
    pthread_mutex_trylock(mutex: Mutex) -> c_int = counted(mutex.addr(), 1, libc::pthread_mutex_trylock(mutex));
    pthread_mutex_timedlock(mutex: Mutex, time: Time) -> c_int = counted(mutex.addr(), 1, libc::pthread_mutex_timedlock(mutex, time));
    pthread_mutex_unlock(mutex: Mutex) -> c_int = counted(mutex.addr(), -1, libc::pthread_mutex_unlock(mutex));
    pthread_rwlock_rdlock(lock: RwLock) -> c_int = counted(lock.addr(), 1, libc::pthread_rwlock_rdlock(lock));
    pthread_rwlock_wrlock(lock: RwLock) -> c_int = counted(lock.addr(), 1, libc::pthread_rwlock_wrlock(lock));
    pthread_rwlock_tryrdlock(lock: RwLock) -> c_int = counted(lock.addr(), 1, libc::pthread_rwlock_tryrdlock(lock));
    pthread_rwlock_trywrlock(lock: RwLock) -> c_int = counted(lock.addr(), 1, libc::pthread_rwlock_trywrlock(lock));
    pthread_rwlock_unlock(lock: RwLock) -> c_int = counted(lock.addr(), -1, libc::pthread_rwlock_unlock(lock));
    pthread_spin_lock(lock: *mut libc::pthread_spinlock_t) -> c_int = counted(lock.addr(), 1, libc::pthread_spin_lock(lock));
    pthread_spin_trylock(lock: *mut libc::pthread_spinlock_t) -> c_int = counted(lock.addr(), 1, libc::pthread_spin_trylock(lock));
    pthread_spin_unlock(lock: *mut libc::pthread_spinlock_t) -> c_int = counted(lock.addr(), -1, libc::pthread_spin_unlock(lock));
    flockfile(stream: Stream) = { lock_stream(stream); counted(stream.addr(), 1, 0); };
    ftrylockfile(stream: Stream) -> c_int = counted(stream.addr(), 1, try_lock_stream(stream));
    funlockfile(stream: Stream) = { unlock_stream(stream); counted(stream.addr(), -1, 0); };
    sched_yield() -> c_int = after_others(|| libc::sched_yield());
    sleep(seconds: c_uint) -> c_uint = after_others(|| libc::sleep(seconds));
    usleep(microseconds: c_uint) -> c_int = after_others(|| libc::usleep(microseconds));
    nanosleep(time: Time, left: *mut libc::timespec) -> c_int = after_others(|| libc::nanosleep(time, left));
}

/// `pthread_once`. An exception may leave its body, as `std::call_once` allows.
///
/// # Safety
/// As for the C library's function.
pub unsafe extern "C-unwind" fn once(control: *mut libc::pthread_once_t, body: usize) -> c_int {
    unsafe extern "C-unwind" {
        #[allow(clashing_extern_declarations, reason = "libc declares that it cannot unwind")]
        fn pthread_once(control: *mut libc::pthread_once_t, body: usize) -> c_int;
    }
    counted(control.addr(), 1, 0);
    // A drop guard cannot undo the count, since this library's unwinder is not the one that C++ throws
    // with. So after an exception the count stays raised, and the thread is no longer preempted.
    // SAFETY: the caller's promise.
    let status = unsafe { pthread_once(control, body) };
    counted(control.addr(), -1, 0);
    status
}

fn after_others<T>(sleep: impl FnOnce() -> T) -> T {
    Carrier::current().yield_before_sleep();
    sleep()
}

/// What guards the initialization of a C++ `static`. The ABI fixes only the first byte.
#[repr(C)]
pub struct Guard {
    is_initialized: AtomicU8,
    lock: Lock,
}

/// `__cxa_guard_acquire`: whether the caller is to initialize the variable.
pub extern "C" fn acquire_guard(guard: &Guard) -> c_int {
    guard.lock.acquire(Carrier::current(), 0);
    trace::emit(|| Event::SystemLock { address: trace::address(guard), is_taken: true });
    let is_initialized = guard.is_initialized.load(Acquire) != 0;
    if is_initialized {
        guard.lock.release();
    }
    (!is_initialized).into()
}

/// `__cxa_guard_release`, or `__cxa_guard_abort` if the constructor threw.
pub extern "C" fn release_guard<const IS_INITIALIZED: bool>(guard: &Guard) {
    trace::emit(|| Event::SystemLock { address: trace::address(guard), is_taken: false });
    guard.is_initialized.store(IS_INITIALIZED.into(), Release);
    guard.lock.release();
}
