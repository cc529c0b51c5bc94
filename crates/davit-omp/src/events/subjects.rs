//! What events are about: constructs, launches, and the entries of modules.

use std::ffi::CStr;

pub use davit_llvm::entries::EntryKind;
pub use davit_llvm::launch::Convention;
use davit_llvm::launch::LaunchFlags;

use crate::Site;

/// Which directive, or which half of `target data`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstructKind {
    /// `target`.
    Region,
    /// `target enter data`, or the start of `target data`.
    Enter,
    /// `target exit data`, or the end of `target data`.
    Exit,
    /// `target update`.
    Update,
}

/// A directive, as the program reaches it.
#[derive(Clone, Copy, Debug)]
pub struct Construct {
    /// Which directive.
    pub kind: ConstructKind,
    /// Where it is.
    pub site: Site,
    /// The number in its `device` clause, or -1 for the default device.
    pub device: i64,
    /// Whether it runs as a deferred task.
    pub nowait: bool,
}

/// What the program asks of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// The address that identifies the region.
    pub key: usize,
    /// How the kernel takes its parameters.
    pub convention: Convention,
    /// `num_teams`, by dimension; 0 where it is not given. A region without `teams` asks for 1.
    pub teams: [u32; 3],
    /// `thread_limit` or `num_threads`, by dimension; 0 where it is not given.
    pub threads: [u32; 3],
    /// The iterations of the region's loop, or 0.
    pub trip_count: u64,
    /// Dynamic shared memory for each team.
    pub shared_bytes: u32,
    /// The flags of the compiler's argument block.
    pub flags: LaunchFlags,
}

/// Something that exists both on the host and in a module's images.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// What it is.
    pub kind: EntryKind,
    /// Its host address.
    pub address: usize,
    /// Its size.
    pub bytes: usize,
    /// Its symbol in the images. It is valid while the module is loaded.
    pub name: &'static CStr,
}
