//! A module's table of kernels and variables, in every release's layout.

use std::ffi::c_char;

/// An entry up to LLVM 19.
#[repr(C)]
#[derive(Clone, Copy)]
struct OldEntry {
    address: usize,
    name: *const c_char,
    bytes: usize,
    flags: u32,
    data: u32,
}

/// An entry from LLVM 20 on.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct NewEntry {
    zero: u64,
    pub version: u16,
    pub language: u16,
    pub flags: u32,
    pub address: usize,
    pub name: *const c_char,
    pub bytes: usize,
    pub data: u64,
    auxiliary: usize,
}

pub(super) const ENTRY_VERSION: u16 = 1;
pub(super) const OPENMP: u16 = 1;
/// What llvm-omp-kernel-replay 22 puts in place of the zero. It leaves the language out.
const REPLAY_TOOL: u64 = 0xffff_ffff;
pub(super) const INDIRECT_FUNCTION: u32 = 0x8;
pub(super) const REQUIRES: u32 = 0x10;
pub(super) const VIRTUAL_TABLE: u32 = 0x20;

impl From<OldEntry> for NewEntry {
    fn from(OldEntry { address, name, bytes, flags, data }: OldEntry) -> Self {
        let data = data.into();
        Self {
            zero: 0,
            version: ENTRY_VERSION,
            language: OPENMP,
            flags,
            address,
            name,
            bytes,
            data,
            auxiliary: 0,
        }
    }
}

/// An old entry starts with an address, which is null only for `requires`, and then a pointer to
/// a name. A new one starts with zero and has a small version and language in the pointer's place.
pub(super) fn entries(table: &[u8]) -> Vec<NewEntry> {
    unsafe fn read<T>(table: &[u8]) -> impl Iterator<Item = T> {
        // SAFETY: each chunk has the size of an entry, for which any bytes are valid.
        table
            .chunks_exact(size_of::<T>())
            .map(|bytes| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }
    // SAFETY: both types are plain data.
    unsafe {
        let is_old =
            |entry: OldEntry| entry.address != 0 || entry.bytes == 0 && entry.flags == REQUIRES;
        if read(table).next().is_some_and(|entry: NewEntry| entry.zero == REPLAY_TOOL) {
            read(table).map(|entry| NewEntry { language: OPENMP, ..entry }).collect()
        } else if read(table).next().is_some_and(is_old) {
            read::<OldEntry>(table).map(NewEntry::from).collect()
        } else {
            read(table).collect()
        }
    }
}
