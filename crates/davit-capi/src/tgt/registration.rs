//! The descriptor that each executable and library registers, in every release's layout.

use std::ffi::{CStr, c_char};

use davit_omp::{Entry, EntryKind, Site};

use super::{array, entry_points};

#[repr(C)]
struct Descriptor {
    image_count: i32,
    images: *const Image,
    entries_begin: *const u8,
    entries_end: *const u8,
}

#[repr(C)]
struct Image {
    start: *const u8,
    end: *const u8,
    entries_begin: *const u8,
    entries_end: *const u8,
}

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
struct NewEntry {
    zero: u64,
    version: u16,
    language: u16,
    flags: u32,
    address: usize,
    name: *const c_char,
    bytes: usize,
    data: u64,
    auxiliary: usize,
}

const ENTRY_VERSION: u16 = 1;
const OPENMP: u16 = 1;
/// What llvm-omp-kernel-replay 22 puts in place of the zero. It leaves the language out.
const REPLAY_TOOL: u64 = 0xffff_ffff;
const INDIRECT_FUNCTION: u32 = 0x8;
const REQUIRES: u32 = 0x10;
const VIRTUAL_TABLE: u32 = 0x20;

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
unsafe fn entries(table: &[u8]) -> Vec<NewEntry> {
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

unsafe fn bytes_between(start: *const u8, end: *const u8) -> &'static [u8] {
    // SAFETY: the linker wrote both ends of one section.
    unsafe { array(start, (end as usize).saturating_sub(start as usize)) }
}

unsafe fn register(descriptor: &Descriptor) {
    let mut converted = Vec::new();
    // SAFETY: a descriptor and all that it points to last as long as its module.
    unsafe {
        for entry in entries(bytes_between(descriptor.entries_begin, descriptor.entries_end)) {
            if entry.version > ENTRY_VERSION {
                let what = format!(
                    "the program has offload entries of version {}, and davit knows up to {ENTRY_VERSION}",
                    entry.version
                );
                davit_omp::refuse_abi(what, super::NEWER_COMPILER, Site::NONE);
            }
            if entry.language != OPENMP {
                continue;
            }
            if entry.flags & REQUIRES != 0 {
                davit_omp::require(entry.data);
            } else if entry.address != 0 && !entry.name.is_null() {
                let kind = match entry.flags {
                    flags if flags & VIRTUAL_TABLE != 0 => EntryKind::VirtualTable,
                    flags if flags & INDIRECT_FUNCTION != 0 => EntryKind::IndirectFunction,
                    _ if entry.bytes == 0 => EntryKind::Kernel,
                    _ => EntryKind::Variable,
                };
                let name = CStr::from_ptr(entry.name);
                converted.push(Entry { kind, address: entry.address, bytes: entry.bytes, name });
            }
        }
        let images = array(descriptor.images, descriptor.image_count.max(0) as usize);
        let images = images.iter().map(|image| bytes_between(image.start, image.end)).collect();
        davit_omp::register(std::ptr::from_ref(descriptor) as usize, images, converted);
    }
}

entry_points! {
    fn __tgt_register_lib(descriptor: Option<&Descriptor>) {
        if let Some(descriptor) = descriptor {
            register(descriptor);
            super::ompt::module_registered();
        }
    }

    fn __tgt_unregister_lib(descriptor: usize) {
        davit_omp::unregister(descriptor);
        super::ompt::module_unregistered();
    }

    fn __tgt_register_requires(bits: u64) {
        davit_omp::require(bits);
    }

    // For the calls that start or stop the runtime, which starts on first use and never stops.
    fn nothing_to_do() {}
}
