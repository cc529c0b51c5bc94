//! The descriptor that each executable and library registers.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};

use davit_omp::{Entry, EntryKind, Site};

use super::entry_table::{
    ENTRY_VERSION, INDIRECT_FUNCTION, OPENMP, REQUIRES, VIRTUAL_TABLE, entries,
};
use super::{array, entry_points};

/// Before LLVM 19 a module has no entry for its `requires`, so the lack of one says nothing.
static REQUIRES_COME_BY_CALL: AtomicBool = AtomicBool::new(false);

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

unsafe fn bytes_between(start: *const u8, end: *const u8) -> &'static [u8] {
    // SAFETY: the linker wrote both ends of one section.
    unsafe { array(start, (end as usize).saturating_sub(start as usize)) }
}

unsafe fn register(descriptor: &Descriptor) {
    let (mut converted, mut has_requires) = (Vec::new(), false);
    // SAFETY: a descriptor and all that it points to last as long as its module.
    unsafe {
        for entry in entries(bytes_between(descriptor.entries_begin, descriptor.entries_end)) {
            if entry.version > ENTRY_VERSION {
                let what = format!(
                    "the program has offload entries of version {}, and davit knows up to {ENTRY_VERSION}",
                    entry.version
                );
                davit_omp::refuse(what, super::NEWER_COMPILER, Site::NONE);
            }
            if entry.language != OPENMP {
                continue;
            }
            if entry.flags & REQUIRES != 0 {
                has_requires = true;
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
        if !has_requires && !converted.is_empty() && !REQUIRES_COME_BY_CALL.load(Ordering::Relaxed)
        {
            davit_omp::require_separate_memory();
        }
        let images = array(descriptor.images, descriptor.image_count.max(0) as usize);
        let images = images.iter().map(|image| bytes_between(image.start, image.end)).collect();
        davit_omp::register(std::ptr::from_ref(descriptor) as usize, images, converted);
    }
}

entry_points! {
    fn __tgt_register_lib(descriptor: Option<&Descriptor>) {
        if let Some(descriptor) = descriptor {
            // SAFETY: the descriptor is the one that the linker made for a loaded module.
            unsafe { register(descriptor) };
            super::ompt::module_registered();
        }
    }

    fn __tgt_unregister_lib(descriptor: usize) {
        davit_omp::unregister(descriptor);
        super::ompt::module_unregistered();
    }

    fn __tgt_register_requires(bits: u64) {
        REQUIRES_COME_BY_CALL.store(true, Ordering::Relaxed);
        davit_omp::require(bits);
    }

    // For the calls that start or stop the runtime, which starts on first use and never stops.
    fn nothing_to_do() {}
}
