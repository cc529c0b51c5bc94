//! The executable and the shared libraries that the process has loaded right now.

use std::any::Any;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use super::x86_64::GOT_RELOCATION;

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

fn headers(info: &libc::dl_phdr_info) -> &[libc::Elf64_Phdr] {
    // SAFETY: the loader describes each object by this many program headers.
    unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) }
}

/// The ranges of the program headers that have this type and this access.
fn parts(info: &libc::dl_phdr_info, kind: u32, access: u32) -> impl Iterator<Item = Range<usize>> {
    headers(info).iter().filter(move |h| h.p_type == kind && h.p_flags & access != 0).map(
        |header| {
            let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start + header.p_memsz as usize
        },
    )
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

/// The ranges of the loaded objects' variables, as opposed to their code and constants.
pub(crate) struct WritableData(Vec<Range<usize>>);

impl WritableData {
    pub fn now() -> Self {
        let mut ranges = Vec::new();
        walk(&mut |info| {
            let read_only = parts(info, libc::PT_GNU_RELRO, libc::PF_R).next().unwrap_or(0..0);
            // The part that becomes read-only after relocation starts its segment.
            ranges.extend(parts(info, libc::PT_LOAD, libc::PF_W).map(|segment| {
                if read_only.contains(&segment.start) {
                    read_only.end..segment.end
                } else {
                    segment
                }
            }));
            false
        });
        Self(ranges)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.0.iter().any(|range| range.contains(&address))
    }
}

/// A copy of a variable of a loaded object, unless it is one that starts out as zeros (`.bss`).
pub(crate) fn copy_if_initialized(address: usize, bytes: usize) -> Option<Vec<u8>> {
    let is_initialized = with_holder(address, |info, _| {
        headers(info).iter().filter(|header| header.p_type == libc::PT_LOAD).any(|header| {
            let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            (start..start + header.p_filesz as usize).contains(&address)
        })
    })?;
    is_initialized.then(|| read_at(address, |rest| Some(rest.get(..bytes)?.to_vec())))?
}

/// The variable that the code of the object at `object` reaches by an exported name, if the loader
/// has bound that name for it. Unlike a lookup, this holds whatever scope the object was opened in.
pub(crate) fn bound_variable(object: usize, name: &CStr) -> Option<usize> {
    use object::elf::{DT_RELA, DT_RELASZ, DT_STRTAB, DT_SYMTAB};

    with_holder(object, |info, _| {
        let dynamic = parts(info, libc::PT_DYNAMIC, libc::PF_R).next()?;
        let bias = info.dlpi_addr as usize;
        // SAFETY: the loader has followed these very tables to relocate the object, which stays
        // loaded during the walk.
        unsafe {
            let tags = std::slice::from_raw_parts(dynamic.start as *const _, dynamic.len() / 16);
            let value = |wanted: object::elf::DynamicTag| {
                tags.iter().find(|&&(tag, _): &&(i64, usize)| tag == wanted.0).map(|entry| entry.1)
            };
            // The loader adds the bias to these only where the table is writable.
            let table = |tag| value(tag).map(|at| if at < bias { at + bias } else { at });
            let (symbols, strings) =
                (table(DT_SYMTAB)? as *const libc::Elf64_Sym, table(DT_STRTAB)?);
            let count = value(DT_RELASZ)? / size_of::<libc::Elf64_Rela>();
            let all = std::slice::from_raw_parts(table(DT_RELA)? as *const libc::Elf64_Rela, count);
            let slot = all.iter().find(|relocation| {
                let symbol = || *symbols.add((relocation.r_info >> 32) as usize);
                relocation.r_info as u32 == GOT_RELOCATION
                    && CStr::from_ptr((strings + symbol().st_name as usize) as _) == name
            })?;
            Some(*((bias + slot.r_offset as usize) as *const usize))
        }
    })?
}

/// A loaded library, which is not unloaded while this lives.
pub(crate) struct Library(usize);

impl Library {
    /// The library of that name or path, if it is loaded. The empty name stands for the executable
    /// and the libraries of the global scope.
    pub fn find(name: &CStr) -> Option<Self> {
        // SAFETY: the name is a C string, and nothing new is loaded.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        found(handle).map(Self)
    }

    /// An address within it.
    pub fn address(&self) -> usize {
        // A link map starts with the load bias, the name and the address of the dynamic table.
        let mut link_map: *const [usize; 3] = std::ptr::null();
        // SAFETY: the handle is open, so the loader gives its link map.
        unsafe {
            libc::dlinfo(self.0 as _, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast());
            (*link_map)[2]
        }
    }

    /// The address of a symbol of the library or of those that it depends on.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open and the name is a C string.
        found(unsafe { libc::dlsym(self.0 as _, name.as_ptr()) })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { libc::dlclose(self.0 as _) };
    }
}

/// The loader's answer, leaving no error behind for the program's own `dlerror`.
fn found(answer: *mut c_void) -> Option<usize> {
    if answer.is_null() {
        // SAFETY: it has no preconditions.
        unsafe { libc::dlerror() };
    }
    (!answer.is_null()).then_some(answer as usize)
}

/// Shows `read` the bytes from an address to the end of its segment, if it is in a loaded object.
fn read_at<T>(address: usize, read: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    with_holder(address, |_, segment| {
        // SAFETY: the segment is mapped and readable for as long as this runs.
        read(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    })?
}

/// Shows `read` the C string at an address. It allocates only if that is not UTF-8.
pub(crate) fn with_string_at<T>(address: usize, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    read_at(address, |bytes| read(&CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy()))
}

pub(crate) fn string_at(address: usize) -> Option<String> {
    with_string_at(address, |text| Some(text.into()))
}

pub(crate) fn word_at(address: usize) -> Option<usize> {
    read_at(address, |bytes| bytes.first_chunk().copied().map(usize::from_ne_bytes))
}
