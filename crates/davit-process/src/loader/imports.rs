//! Redirecting the calls that loaded objects make to a function of another object.
//!
//! This does what `LD_PRELOAD` would, but only in a process that has loaded davit, and also if it did
//! so late. Each object's slots in its global offset table are rewritten. A call that the linker has
//! bound within one object is out of reach.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use object::elf;

use super::list;
use super::symbols::Exports;

const PAGE: usize = 4096;

/// One function, and what is to be called in its place.
pub struct Redirect {
    /// The function's symbol.
    pub name: &'static CStr,
    /// Its address. A slot that is bound to another definition is left alone.
    pub from: usize,
    /// The replacement's address.
    pub to: usize,
}

/// Redirects, and how far they have been applied.
pub struct Redirects {
    all: Vec<Redirect>,
    /// The loader's count of loads when every object last had them.
    applied_at: AtomicU64,
}

impl Redirects {
    /// Applies none yet.
    ///
    /// # Safety
    /// Each replacement can stand for its function in any call, and is never unloaded.
    pub unsafe fn new(all: Vec<Redirect>) -> Self {
        Self { all, applied_at: AtomicU64::new(0) }
    }

    /// Applies them to every object. It costs little if none has been loaded since the last call.
    pub fn apply(&self) {
        let loads = list::find_map(|object| Some(object.loads_so_far())).unwrap_or(0);
        if self.applied_at.load(Relaxed) == loads {
            return;
        }
        // glibc lets one thread walk the list at a time, so no two change a page's protection at once.
        let mut is_complete = true;
        list::for_each(|object| {
            let relro = object.headers(libc::PT_GNU_RELRO).next().map(|it| object.range(it));
            let read_only = relro.map_or(0..0, |it| it.start / PAGE * PAGE..it.end / PAGE * PAGE);
            // Another thread is still relocating it.
            if !read_only.is_empty() && is_writable(read_only.start) {
                is_complete = false;
            } else if let Some(exports) = Exports::of(object) {
                for (slot, to) in self.slots(object, &exports) {
                    // SAFETY: the slot is an aligned word of the object, and `new` vouches for `to`.
                    unsafe { store(slot, to, read_only.contains(&slot)) };
                }
            }
        });
        if is_complete {
            self.applied_at.store(loads, Relaxed);
        }
    }

    /// The address of each slot that is to change, and its new value.
    fn slots(
        &self,
        object: &list::Loaded<'_>,
        exports: &Exports<'_>,
    ) -> impl Iterator<Item = (usize, usize)> {
        let tables = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)];
        let relocations =
            tables.into_iter().flat_map(|(table, size)| exports.relocations(table, size));
        relocations.filter_map(|relocation| {
            let (index, kind) = ((relocation.r_info >> 32) as u32, relocation.r_info as u32);
            let slot = object.load_bias().wrapping_add(relocation.r_offset as usize);
            if index == 0 || !ADDRESS_RELOCATIONS.contains(&kind) {
                return None;
            }
            // SAFETY: the index is from one of the object's own relocations.
            let (name, symbol) = unsafe { exports.symbol(index) };
            let redirect = self.all.iter().find(|redirect| redirect.name == name)?;
            let is_in = |access, address| object.segments(access).any(|it| it.contains(&address));
            if !slot.is_multiple_of(size_of::<usize>()) || !is_in(libc::PF_W, slot) {
                return None;
            }
            // SAFETY: the slot is an aligned word of the object, which the loader too writes whole.
            let value = unsafe { AtomicUsize::from_ptr(slot as _) }.load(Relaxed);
            // Until its first call, a lazily bound slot leads back into the object's own PLT.
            let is_unbound = kind == PLT_RELOCATION
                && symbol.st_shndx == 0
                && value != redirect.to
                && is_in(libc::PF_X, value);
            (value == redirect.from || is_unbound).then_some((slot, redirect.to))
        })
    }
}

#[cfg(target_arch = "x86_64")]
const PLT_RELOCATION: u32 = elf::R_X86_64_JUMP_SLOT.0;
#[cfg(target_arch = "x86_64")]
const ADDRESS_RELOCATIONS: [u32; 3] =
    [PLT_RELOCATION, elf::R_X86_64_GLOB_DAT.0, elf::R_X86_64_64.0];

/// Has the kernel add 0 to the word atomically, which fails without a signal if it is read-only.
fn is_writable(word: usize) -> bool {
    let (command, add_zero) =
        (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, libc::FUTEX_OP_ADD << 28);
    // SAFETY: the word keeps its value, and nothing waits on it.
    unsafe { libc::syscall(libc::SYS_futex, word, command, 0, 0_usize, word, add_zero) >= 0 }
}

/// # Safety
/// The slot is an aligned word that may take this value. Its page is data, and read-only if so told.
unsafe fn store(slot: usize, value: usize, is_read_only: bool) {
    // SAFETY: the page stays readable throughout, and ends as it began.
    let protect = |access| unsafe { libc::mprotect((slot / PAGE * PAGE) as _, PAGE, access) == 0 };
    if !is_read_only || protect(libc::PROT_READ | libc::PROT_WRITE) {
        // SAFETY: the word is writable now.
        unsafe { AtomicUsize::from_ptr(slot as _) }.store(value, Relaxed);
    }
    if is_read_only {
        protect(libc::PROT_READ);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loader::find_exports;

    #[test]
    fn a_call_through_a_read_only_slot_is_redirected() {
        unsafe extern "C" {
            safe fn gnu_get_libc_release() -> usize;
        }
        extern "C" fn replacement() -> usize {
            42
        }
        // Not inlined, so that each call reads the slot.
        #[inline(never)]
        fn call() -> usize {
            gnu_get_libc_release()
        }
        let name = c"gnu_get_libc_release";
        let (from, to) =
            (find_exports(|it| it.address_of(name)).unwrap(), replacement as *const () as usize);
        assert_ne!(call(), 42);
        // SAFETY: nothing else in this program calls the function.
        unsafe { Redirects::new(vec![Redirect { name, from, to }]) }.apply();
        assert_eq!(call(), 42);
    }
}
