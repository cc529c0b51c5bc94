//! The executable and the shared libraries that the process has loaded right now.

use std::any::Any;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

/// One executable or shared library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Object {
    /// Empty for the executable.
    pub path: String,
    pub span: Range<usize>,
}

/// Read during each walk of the loader's list, whose lock glibc leaves taken in a forked child.
static WALKS: RwLock<()> = RwLock::new(());

pub(crate) fn hold_across_fork() -> impl Any {
    WALKS.write().unwrap_or_else(PoisonError::into_inner)
}

fn segments(info: &libc::dl_phdr_info) -> impl Iterator<Item = Range<usize>> {
    parts(info, libc::PT_LOAD, libc::PF_R)
}

/// The ranges of the program headers that have this type and this access.
fn parts(info: &libc::dl_phdr_info, kind: u32, access: u32) -> impl Iterator<Item = Range<usize>> {
    // SAFETY: the loader describes each object by this many program headers.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    headers.iter().filter(move |h| h.p_type == kind && h.p_flags & access != 0).map(|header| {
        let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    })
}

/// Shows `visitor` each object until it returns `true`. None can be unloaded meanwhile.
fn walk(mut visitor: &mut dyn FnMut(&libc::dl_phdr_info) -> bool) {
    type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and our own argument.
        unsafe { (*visitor.cast::<Visitor<'_>>())(&*info).into() }
    }

    let _not_during_fork = WALKS.read();
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
}

fn path_of(info: &libc::dl_phdr_info) -> &CStr {
    // SAFETY: the loader gives every object a name.
    unsafe { CStr::from_ptr(info.dlpi_name) }
}

/// The path of each shared library.
pub fn libraries() -> impl Iterator<Item = CString> {
    let mut paths = Vec::<CString>::new();
    walk(&mut |info| {
        paths.push(path_of(info).into());
        false
    });
    paths.into_iter().filter(|path| !path.is_empty())
}

/// Calls `inspect` with the object and the segment that hold an address.
fn with_holder<T>(
    address: usize,
    mut inspect: impl FnMut(&libc::dl_phdr_info, Range<usize>) -> T,
) -> Option<T> {
    let mut result = None;
    walk(&mut |info| {
        result =
            segments(info).find(|segment| segment.contains(&address)).map(|s| inspect(info, s));
        result.is_some()
    });
    result
}

pub(crate) fn object_at(address: usize) -> Option<Object> {
    with_holder(address, |info, segment| Object {
        path: path_of(info).to_string_lossy().into_owned(),
        span: segments(info)
            .fold(segment, |all, one| all.start.min(one.start)..all.end.max(one.end)),
    })
}

/// Whether an address is in a variable of a loaded object, rather than a constant.
pub(crate) fn is_writable(address: usize) -> bool {
    with_holder(address, |info, _| {
        let is_in = |kind, access| parts(info, kind, access).any(|part| part.contains(&address));
        is_in(libc::PT_LOAD, libc::PF_W) && !is_in(libc::PT_GNU_RELRO, libc::PF_R)
    }) == Some(true)
}

/// Shows `read` the bytes from an address to the end of its segment, if it is in a loaded object.
fn read_at<T>(address: usize, read: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    with_holder(address, |_, segment| {
        // SAFETY: the segment is mapped and readable for as long as this runs.
        read(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    })?
}

pub(crate) fn string_at(address: usize) -> Option<String> {
    read_at(address, |bytes| Some(CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy().into()))
}

pub(crate) fn word_at(address: usize) -> Option<usize> {
    read_at(address, |bytes| bytes.first_chunk().copied().map(usize::from_ne_bytes))
}
