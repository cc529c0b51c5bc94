//! The lock routines. A lock needs no memory beyond its variable, so one that is never destroyed leaks
//! nothing.
#![forbid(unsafe_code)]

use std::ffi::c_int;

use crate::host::Problem;
use crate::sync::Lock;
use crate::team::{Thread, with_thread};

/// `omp_lock_t` and `omp_nest_lock_t`.
#[repr(C)]
pub struct UserLock {
    /// libomp's part of a lock that the host initialized, which is left as it is.
    _host: u32,
    lock: Lock,
}

/// `omp_init_lock` and its variants.
pub extern "C" fn init(user: &UserLock) {
    user.lock.reset();
}

/// `omp_set_lock`.
pub extern "C" fn set(user: &UserLock) {
    with_thread(|thread| {
        thread.team_size();
        user.lock.acquire(thread.carrier, 0);
        user.lock.trace(true);
    });
}

/// `omp_test_lock`.
pub extern "C" fn test(user: &UserLock) -> c_int {
    with_thread(|thread| {
        let has_it = user.lock.try_acquire(thread.carrier);
        if has_it {
            user.lock.trace(true)
        } else {
            thread.carrier.poll()
        }
        has_it.into()
    })
}

/// `omp_unset_lock`.
pub extern "C" fn unset(user: &UserLock) {
    user.lock.trace(false);
    user.lock.release();
    with_thread(|thread| thread.carrier.poll());
}

/// Changes the nesting count of a lock that the running task owns, and gives the new one.
fn count(thread: &Thread<'_>, user: &UserLock, change: i32) -> Option<u32> {
    let owned = &mut thread.frame().details().nested_locks;
    let position =
        owned.iter().rposition(|&(address, _)| address == std::ptr::from_ref(user) as usize)?;
    let count = owned[position].1.saturating_add_signed(change);
    owned[position].1 = count;
    if count == 0 {
        owned.remove(position);
    }
    Some(count)
}

/// Sets a nestable lock, and gives its count; 0 if `acquire` fails.
fn nest(user: &UserLock, acquire: impl FnOnce() -> bool) -> c_int {
    with_thread(|thread| {
        if let Some(count) = count(thread, user, 1) {
            return count as c_int;
        }
        if !acquire() {
            return 0;
        }
        thread.frame().details().nested_locks.push((std::ptr::from_ref(user) as usize, 1));
        1
    })
}

/// `omp_set_nest_lock`.
pub extern "C" fn set_nested(user: &UserLock) {
    nest(user, || {
        set(user);
        true
    });
}

/// `omp_test_nest_lock`.
pub extern "C" fn test_nested(user: &UserLock) -> c_int {
    nest(user, || test(user) != 0)
}

/// `omp_unset_nest_lock`.
pub extern "C" fn unset_nested(user: &UserLock) {
    with_thread(|thread| match count(thread, user, -1) {
        None => thread
            .carrier
            .stop(&Problem::Misuse("unsets a nestable lock that its task does not own")),
        Some(0) => unset(user),
        Some(_) => {}
    });
}
