//! The argument blocks of a launch, and how a kernel takes its parameters.

use bitflags::bitflags;

use crate::map::MapArrays;

/// `KernelArgsTy`, which `__tgt_target_kernel` takes. It is the same in every supported version.
#[repr(C)]
pub struct KernelArguments {
    /// Gives the [`Convention`]. No other field may be read unless the version is
    /// [known](crate::dialect::convention).
    pub version: u32,
    /// The length of the arrays; see [`Convention::item_count`].
    pub count: u32,
    /// The region's list items.
    pub arrays: MapArrays,
    /// The iterations of the region's loop, or 0.
    pub trip_count: u64,
    /// How to launch it.
    pub flags: LaunchFlags,
    /// `num_teams`, by dimension; see [`team_count`].
    pub teams: [u32; 3],
    /// `thread_limit` or `num_threads`, by dimension; 0 where it is not given.
    pub threads: [u32; 3],
    /// Dynamic shared memory for each team.
    pub shared_bytes: u32,
}

/// The teams that a region asks for, or 0 for any number. A region without `teams` passes -1.
#[inline(always)]
pub fn team_count(passed: u32) -> u32 {
    if passed == u32::MAX { 1 } else { passed }
}

bitflags! {
    /// The flags of a launch. Bits that have no name here are kept, for recordings.
    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct LaunchFlags: u64 {
        /// The region is a deferred task.
        const NOWAIT = 1;
        /// The launch is a `<<<...>>>` of CUDA or HIP source.
        const KERNEL_LANGUAGE = 1 << 1;
        /// See [`Fallback::Null`].
        const FALL_BACK_TO_NULL = 1 << 2;
        /// See [`Fallback::GlobalMemory`].
        const FALL_BACK_TO_GLOBAL = 1 << 3;
        /// The grid is to be exactly as given, as for `ompx_bare`.
        const EXACT_GRID = 1 << 6;
    }
}

/// What a team gets if the device has less shared memory than `dyn_groupprivate` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// There is no fallback, so the launch fails.
    Abort = 0,
    /// A null pointer.
    Null = 1,
    /// Global memory.
    GlobalMemory = 2,
}

impl LaunchFlags {
    /// What the launch asks for if shared memory is short.
    pub fn fallback(self) -> Fallback {
        match self.intersection(Self::FALL_BACK_TO_NULL | Self::FALL_BACK_TO_GLOBAL) {
            Self::FALL_BACK_TO_NULL => Fallback::Null,
            Self::FALL_BACK_TO_GLOBAL => Fallback::GlobalMemory,
            _ => Fallback::Abort,
        }
    }
}

/// Where a kernel takes the pointer to its launch environment (`dyn_ptr`), and how a CPU kernel
/// takes its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// The runtime adds no such pointer, as for a CUDA kernel or a recording of LLVM's, which has
    /// it among the parameters. Each parameter is a word.
    NoEnvironment,
    /// It comes first. Each parameter is a word.
    EnvironmentFirst,
    /// It comes last. A CPU kernel takes one pointer to a list of pointers to the words.
    Indirect,
}

impl Convention {
    /// How many of the elements of a launch's arrays are list items. Where the environment comes
    /// last, the compiler ends the arrays with a place for it.
    #[inline(always)]
    pub fn item_count(self, elements: u32) -> usize {
        (elements as usize).saturating_sub(usize::from(self == Self::Indirect))
    }
}

/// What the host stub of a CUDA or HIP kernel passes to `llvmLaunchKernel`. Its layout is not marked.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StubArguments {
    /// See [`StubLayout`].
    pub count: u32,
    /// See [`StubLayout`].
    pub data: *const u8,
}

/// The layouts of [`StubArguments`]. In both, the arguments are the members of one C struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StubLayout {
    /// `data` points to the struct, and `count` is its size.
    Struct,
    /// `data` points to a pointer to each member, and `count` is their number.
    Pointers,
}

impl StubLayout {
    /// The only layout in which a kernel whose parameters take this many bytes can have this count.
    /// A struct is no smaller than its members, and they are no more than their bytes.
    pub fn implied_by(count: u32, parameter_bytes: usize) -> Option<Self> {
        match (count as usize).cmp(&parameter_bytes) {
            std::cmp::Ordering::Less => Some(Self::Pointers),
            std::cmp::Ordering::Greater => Some(Self::Struct),
            std::cmp::Ordering::Equal => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn the_block_has_the_compilers_offsets() {
        let offsets = [
            offset_of!(KernelArguments, arrays),
            offset_of!(KernelArguments, arrays.mappers),
            offset_of!(KernelArguments, trip_count),
            offset_of!(KernelArguments, flags),
            offset_of!(KernelArguments, teams),
            offset_of!(KernelArguments, shared_bytes),
            size_of::<KernelArguments>(),
        ];
        assert_eq!(offsets, [8, 48, 56, 64, 72, 96, 104]);
    }

    #[test]
    fn the_fallback_is_in_bits_2_and_3() {
        let fallbacks =
            [0x41, 0x45, 0x49, 0x4d].map(|it| LaunchFlags::from_bits_retain(it).fallback());
        assert_eq!(
            fallbacks,
            [Fallback::Abort, Fallback::Null, Fallback::GlobalMemory, Fallback::Abort]
        );
    }
}
