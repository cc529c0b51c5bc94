//! The descriptor that each executable and library registers, from which its dialect is decided.

use std::cell::Cell;
use std::ffi::CStr;

use davit_llvm::dialect::{Dialect, Evidence};
use davit_llvm::entries::{Descriptor, Requires, Span, Table};
use davit_llvm::source::is_region;
use davit_omp::{Entry, EntryKind, Site};

use super::{array, entry_points};

thread_local! {
    /// Whether the module that is being loaded has reported its `requires` by calls. LLVM 18 makes
    /// one for each file, from constructors that run before the one that registers the module.
    static HAS_CALLED_REQUIRES: Cell<bool> = const { Cell::new(false) };
}

/// # Safety
/// The linker made the span, for a module that stays loaded while the bytes are in use.
unsafe fn bytes_of(span: &Span) -> &'static [u8] {
    // SAFETY: both ends are those of one section of that module.
    unsafe { array(span.start, (span.end as usize).saturating_sub(span.start as usize)) }
}

/// # Safety
/// The linker made the descriptor, for a module that unregisters it before it is unloaded.
unsafe fn register(descriptor: &Descriptor) {
    // SAFETY: a descriptor and all that it points to last as long as its module.
    let (table, images) = unsafe {
        let images = array(descriptor.images, descriptor.image_count.max(0) as usize);
        let images: Vec<_> = images.iter().map(|image| bytes_of(&image.code)).collect();
        (bytes_of(&descriptor.entries), images)
    };
    let table = Table::parse(table).unwrap_or_else(|newer| {
        davit_omp::refuse(format!("the program has {newer}"), &super::supported(), Site::NONE)
    });
    table.requires.iter().copied().for_each(davit_omp::require);
    if !HAS_CALLED_REQUIRES.take() && table.requires.is_empty() && !table.entries.is_empty() {
        davit_omp::require_separate_memory();
    }
    let entries = table.entries.iter().map(|entry| {
        // SAFETY: an entry's name is a C string in its module.
        let name = unsafe { CStr::from_ptr(entry.name as _) };
        Entry { kind: entry.kind, address: entry.address, bytes: entry.bytes, name }
    });
    let entries: Vec<_> = entries.collect();

    let key = std::ptr::from_ref(descriptor) as usize;
    let has_stub =
        |entry: &Entry| entry.kind == EntryKind::Kernel && !is_region(entry.name.to_bytes());
    let evidence = Evidence {
        entries: table.layout,
        images: &images,
        has_stubs: entries.iter().any(has_stub),
    };
    if evidence.is_too_old() {
        let what = "the program was built by LLVM 17 or before";
        davit_omp::refuse(what.into(), &super::supported(), Site::NONE)
    }
    let dialect = Dialect::decide(&evidence, || davit_omp::comment_section(key));
    // SAFETY: the images are the program's own code, and they and the names last as long as the module.
    unsafe { davit_omp::register(key, dialect, images, entries) };
}

entry_points! {
    fn __tgt_register_lib(descriptor: Option<&Descriptor>) {
        if let Some(descriptor) = descriptor {
            // SAFETY: the caller is the constructor that the linker made along with the descriptor.
            unsafe { register(descriptor) };
            super::ompt::module_registered();
        }
    }

    fn __tgt_register_requires(clauses: u64) {
        HAS_CALLED_REQUIRES.set(true);
        match Requires::from_bits_truncate(clauses as u32) {
            none if none.is_empty() => davit_omp::require_separate_memory(),
            clauses => davit_omp::require(clauses),
        }
    }

    fn __tgt_unregister_lib(descriptor: usize) {
        davit_omp::unregister(descriptor);
        super::ompt::module_unregistered();
    }

    // For the calls that start or stop the runtime, which starts on first use and never stops.
    fn nothing_to_do() {}

    // For the calls that only older compilers emit. They stay exported so that such a program gets
    // this message, and not the system loader's.
    fn from_an_old_compiler() {
        let what = "the program calls libomptarget in a way that only older compilers do";
        davit_omp::refuse(what.into(), &super::supported(), Site::NONE)
    }
}
