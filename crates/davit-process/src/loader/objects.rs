//! Which object holds an address, and reading memory that is known to be a loaded object's.

use std::ffi::{CStr, CString};
use std::ops::Range;

use super::list::{self, with_holder};

/// One executable or shared library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// Empty for the executable.
    pub path: String,
    /// From the start of its first segment to the end of its last.
    pub span: Range<usize>,
    /// What the loader has added to each of the file's addresses.
    pub load_bias: usize,
}

impl Object {
    /// Its file, by a path that serves another process too.
    pub fn file(&self) -> Option<String> {
        let path = match &*self.path {
            "" => std::fs::read_link("/proc/thread-self/exe"),
            path => std::path::absolute(path),
        };
        Some(path.ok()?.to_string_lossy().into())
    }
}

/// The path of each shared library, in the order of loading.
pub fn libraries() -> impl Iterator<Item = CString> {
    let mut paths = Vec::<CString>::new();
    list::for_each(|object| paths.push(object.path().into()));
    paths.into_iter().filter(|path| !path.is_empty())
}

/// The object that holds an address.
pub fn object_at(address: usize) -> Option<Object> {
    let join =
        |all: Range<usize>, one: Range<usize>| all.start.min(one.start)..all.end.max(one.end);
    with_holder(address, |object, segment| {
        Some(Object {
            path: object.path().to_string_lossy().into_owned(),
            span: object.segments(libc::PF_R).fold(segment, join),
            load_bias: object.load_bias(),
        })
    })
}

/// The ranges of the loaded objects' variables, as opposed to their code and constants.
pub struct WritableData(Vec<Range<usize>>);

impl WritableData {
    /// Those of the objects that are loaded now.
    pub fn now() -> Self {
        let mut ranges = Vec::new();
        list::for_each(|object| {
            // RELRO, the part that becomes read-only after relocation, starts its segment.
            let relro =
                object.headers(libc::PT_GNU_RELRO).next().map_or(0..0, |it| object.range(it));
            ranges.extend(object.segments(libc::PF_W).map(|segment| {
                if relro.contains(&segment.start) { relro.end..segment.end } else { segment }
            }));
        });
        Self(ranges)
    }

    /// Whether an address is in one of them.
    pub fn contains(&self, address: usize) -> bool {
        self.0.iter().any(|range| range.contains(&address))
    }
}

/// A copy of a variable of a loaded object, unless it is one that starts out as zeros (`.bss`).
pub fn copy_if_initialized(address: usize, bytes: usize) -> Option<Vec<u8>> {
    let is_in_file = with_holder(address, |object, _| {
        Some(object.headers(libc::PT_LOAD).any(|header| {
            let start = object.range(header).start;
            (start..start + header.p_filesz as usize).contains(&address)
        }))
    })?;
    if is_in_file { read_at(address, |rest| Some(rest.get(..bytes)?.to_vec())) } else { None }
}

/// Shows `read` the bytes from an address to the end of its segment, if it is in a loaded object.
fn read_at<T>(address: usize, read: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    with_holder(address, |_, segment| {
        // SAFETY: the segment is mapped and readable for as long as this runs.
        read(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    })
}

/// Shows `read` the C string at an address in a loaded object. It allocates only if that is not UTF-8.
pub fn with_string_at<T>(address: usize, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    read_at(address, |bytes| read(&CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy()))
}

/// The C string at an address in a loaded object.
pub fn string_at(address: usize) -> Option<String> {
    with_string_at(address, |text| Some(text.into()))
}

/// The word at an address in a loaded object.
pub fn word_at(address: usize) -> Option<usize> {
    read_at(address, |bytes| bytes.first_chunk().copied().map(usize::from_ne_bytes))
}
