//! Walking the loader's list of objects.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::Once;

use crate::fork;
use crate::lock::{Rank, RwLock};

/// The executable or a shared library, which stays loaded for as long as this is borrowed.
pub(super) struct Loaded<'a>(&'a libc::dl_phdr_info);

impl Loaded<'_> {
    /// Empty for the executable.
    pub fn path(&self) -> &CStr {
        // SAFETY: the loader gives every object a name.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// What the loader has added to each of the file's addresses.
    pub fn load_bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// How many objects the process has loaded, unloaded ones included.
    pub fn loads_so_far(&self) -> u64 {
        self.0.dlpi_adds
    }

    /// The program headers of one type.
    pub fn headers(&self, kind: u32) -> impl Iterator<Item = &libc::Elf64_Phdr> {
        // SAFETY: the loader describes each object by this many program headers.
        let all = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |header| header.p_type == kind)
    }

    /// Where a program header's contents are in memory.
    pub fn range(&self, header: &libc::Elf64_Phdr) -> Range<usize> {
        let start = self.load_bias().wrapping_add(header.p_vaddr as usize);
        start..start + header.p_memsz as usize
    }

    /// The segments that allow an access: `PF_R` or `PF_W`.
    pub fn segments(&self, access: u32) -> impl Iterator<Item = Range<usize>> {
        let allowed =
            self.headers(libc::PT_LOAD).filter(move |header| header.p_flags & access != 0);
        allowed.map(|header| self.range(header))
    }
}

/// Shows `visit` each object in the order of loading, until it gives a result.
pub(super) fn find_map<T>(mut visit: impl FnMut(&Loaded<'_>) -> Option<T>) -> Option<T> {
    let mut result = None;
    walk(&mut |object| {
        result = visit(object);
        result.is_some()
    });
    result
}

/// Shows `visit` each object in the order of loading.
pub(super) fn for_each(mut visit: impl FnMut(&Loaded<'_>)) {
    walk(&mut |object| {
        visit(object);
        false
    });
}

/// Shows `inspect` the object and the readable segment that hold an address, if any does.
pub(super) fn with_holder<T>(
    address: usize,
    mut inspect: impl FnMut(&Loaded<'_>, Range<usize>) -> Option<T>,
) -> Option<T> {
    find_map(|object| {
        let segment = object.segments(libc::PF_R).find(|segment| segment.contains(&address))?;
        Some(inspect(object, segment))
    })
    .flatten()
}

/// Answers whether to stop.
type Visitor<'a> = &'a mut dyn FnMut(&Loaded<'_>) -> bool;

fn walk(mut visitor: Visitor<'_>) {
    /// Read during each walk, since glibc leaves its own lock taken in a forked child.
    static WALKS: RwLock<()> = RwLock::new(Rank::LoaderList, ());
    static FORK_HANDLER: Once = Once::new();

    /// # Safety
    /// The first argument describes a loaded object, and the last points to a [`Visitor`].
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: `walk` passes its visitor, and the loader holds the object for the length of the call.
        unsafe { (*visitor.cast::<Visitor<'_>>())(&Loaded(&*info)).into() }
    }

    FORK_HANDLER.call_once(|| fork::hold(Rank::LoaderList, || WALKS.write()));
    let _not_during_fork = WALKS.read();
    // SAFETY: the loader passes each object's description and our visitor, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
}
