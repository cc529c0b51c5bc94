//! OpenMP offloading over the public `davit` API: the mapping table, the constructs and routines
//! that use it, and one stream of typed events.
//!
//! This crate is an implementation detail of davit's libomptarget and promises no stable
//! interface. It knows no compiler's layouts; those are converted at the C edge.
//!
//! Locks, in the order in which they may be nested: a device's shared variables, the pinned ranges,
//! the registry, a device's explicit allocations, the shards of its table, then `davit`'s memory pool.
//! None but the first two is held across a call into the system loader, a kernel, a large copy or an
//! observer.

mod binding;
mod construct;
pub mod cpu_device;
mod device;
mod ending;
pub mod events;
pub mod facts;
mod failure;
mod fork;
mod gpu;
pub mod host_memory;
mod info;
pub mod interop;
mod kernel;
mod kernel_language;
mod lattice;
pub mod libomp;
mod loaded;
mod mapping;
mod module;
pub mod rank;
mod registry;
mod requires;
pub mod routines;
pub mod setting;
mod signature;
mod source;
mod standalone;
mod transfer;
mod x86_64;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use binding::BIND_VARIABLE;
pub use construct::{
    Construct, ConstructKind, List, Section, attaches_always, check_extent, data_construct,
    simple_update, target_region,
};
pub use davit_process::stderr;
pub use device::{MAX_DEVICES, device_count};
pub use ending::end_without_memory;
pub use failure::refuse;
pub use fork::guard_names_against_fork;
pub use gpu::resume_region;
pub use info::{dump_tables, set_info_flags};
pub use kernel::{Convention, Launch};
pub use kernel_language::launch_kernel;
pub use loaded::libraries as loaded_libraries;
pub use mapping::{Change, ChangeKind, Item, Lifetime, MapType, Mapping, PlainList, Role};
pub use module::{Entry, EntryKind};
pub use registry::{compiler_release, is_unified, register, unregister};
pub use requires::{require, require_separate_memory};
pub use signature::clang_releases;
pub use source::{Label, Location, Site, is_fortran_file};
pub use standalone::StandaloneKernel;

/// A panic under the lock has been reported already, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells the calling thread from all other live ones; never 0.
fn this_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}
