//! The dynamic symbols of loaded objects, read from their own tables.
//!
//! `dlsym` would wait for a thread that is offloading from a constructor, and shows only the first
//! definition in a scope. The `object` crate reads files, not what the loader has made of them.

use std::ffi::CStr;

use object::elf::{self, DynamicTag};

use super::list::{self, Loaded};

/// The relocation that fills in a variable's slot in the global offset table.
#[cfg(target_arch = "x86_64")]
const GOT_RELOCATION: u32 = elf::R_X86_64_GLOB_DAT.0;
/// `SHN_UNDEF` and `SHN_ABS`: the sections of symbols that are not in their object.
const FOREIGN_SECTIONS: [u16; 2] = [0, 0xfff1];

/// What one loaded object exports.
pub struct Exports<'a> {
    object: &'a Loaded<'a>,
    /// The dynamic section: pairs of a tag and a value.
    entries: &'a [[usize; 2]],
    symbols: *const libc::Elf64_Sym,
    names: usize,
}

/// Shows `visit` the exports of each object in the order of loading, until it gives a result. It must
/// not call the loader, or lock anything but a leaf.
pub fn find_exports<T>(mut visit: impl FnMut(&Exports<'_>) -> Option<T>) -> Option<T> {
    list::find_map(|object| visit(&Exports::of(object)?))
}

/// The variable that the code of the object at `object` reaches by an exported name, if the loader
/// has bound that name for it. Unlike a lookup, this holds whatever scope the object was opened in.
pub fn bound_variable(object: usize, name: &CStr) -> Option<usize> {
    list::with_holder(object, |object, _| {
        let exports = Exports::of(object)?;
        // SAFETY: the loader has applied these very relocations, so their symbols and slots exist.
        unsafe {
            let slot =
                exports.relocations(elf::DT_RELA, elf::DT_RELASZ).iter().find(|relocation| {
                    let (symbol, kind) =
                        ((relocation.r_info >> 32) as u32, relocation.r_info as u32);
                    kind == GOT_RELOCATION && exports.symbol(symbol).0 == name
                })?;
            Some(*((object.load_bias() + slot.r_offset as usize) as *const usize))
        }
    })
}

impl<'a> Exports<'a> {
    pub(super) fn of(object: &'a Loaded<'a>) -> Option<Self> {
        let dynamic = object.range(object.headers(libc::PT_DYNAMIC).next()?);
        let count = dynamic.len() / size_of::<[usize; 2]>();
        // SAFETY: the dynamic section is mapped for as long as the object is borrowed.
        let entries = unsafe { std::slice::from_raw_parts(dynamic.start as _, count) };
        let mut exports = Self { object, entries, symbols: std::ptr::null(), names: 0 };
        exports.symbols = exports.table(elf::DT_SYMTAB)? as _;
        exports.names = exports.table(elf::DT_STRTAB)?;
        Some(exports)
    }

    fn value(&self, wanted: DynamicTag) -> Option<usize> {
        let mut entries = self.entries.iter().take_while(|[tag, _]| *tag != 0);
        entries.find(|[tag, _]| *tag == wanted.0 as usize).map(|[_, value]| *value)
    }

    /// The loader has added the load bias to a table's address, unless the dynamic section is read-only.
    fn table(&self, tag: DynamicTag) -> Option<usize> {
        let address = self.value(tag)?;
        let is_relocated = self.object.segments(libc::PF_R).any(|it| it.contains(&address));
        Some(if is_relocated { address } else { address.wrapping_add(self.object.load_bias()) })
    }

    /// The table of relocations that two tags give the address and the size of.
    pub(super) fn relocations(&self, table: DynamicTag, size: DynamicTag) -> &[libc::Elf64_Rela] {
        let Some((first, bytes)) = self.table(table).zip(self.value(size)) else { return &[] };
        // SAFETY: the loader reads this very table, which is mapped while the object is borrowed.
        unsafe { std::slice::from_raw_parts(first as _, bytes / size_of::<libc::Elf64_Rela>()) }
    }

    /// # Safety
    /// The table has a symbol of this index.
    pub(super) unsafe fn symbol(&self, index: u32) -> (&CStr, &libc::Elf64_Sym) {
        // SAFETY: the symbol exists, and its name is an offset into the table of strings.
        unsafe {
            let symbol = &*self.symbols.add(index as usize);
            (CStr::from_ptr((self.names + symbol.st_name as usize) as _), symbol)
        }
    }

    /// The object's path; empty for the executable.
    pub fn path(&self) -> &CStr {
        self.object.path()
    }

    /// The address of the object's own definition of a name, of any version. For an `ifunc` that is
    /// its resolver.
    pub fn address_of(&self, name: &CStr) -> Option<usize> {
        let definition = |index| {
            // SAFETY: the indices come from the object's hash table.
            let (found, symbol) = unsafe { self.symbol(index) };
            (found == name && !FOREIGN_SECTIONS.contains(&symbol.st_shndx))
                .then(|| self.object.load_bias().wrapping_add(symbol.st_value as usize))
        };
        // SAFETY: these are the hash tables that the loader itself searches, and they are walked alike.
        unsafe {
            let Some(header) = self.table(elf::DT_GNU_HASH).map(|at| at as *const u32) else {
                let [_, symbol_count] = *(self.table(elf::DT_HASH)? as *const [u32; 2]);
                return (0..symbol_count).find_map(definition);
            };
            let [bucket_count, first_hashed, bloom_words, _] = *header.cast::<[u32; 4]>();
            let buckets = header.add(4 + 2 * bloom_words as usize);
            let chains = buckets.add(bucket_count as usize);
            let bucket = elf::gnu_hash(name.to_bytes()).checked_rem(bucket_count)?;
            let first = Some(*buckets.add(bucket as usize)).filter(|&index| index != 0);
            // The lowest bit marks the end of a chain.
            let next = |&index: &u32| {
                (*chains.add((index - first_hashed) as usize) & 1 == 0).then_some(index + 1)
            };
            std::iter::successors(first, next).find_map(definition)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loader::Library;

    #[test]
    fn a_symbol_is_found_where_the_loader_finds_it() {
        let (program, find) =
            (Library::find(c"").unwrap(), |name| find_exports(|it| it.address_of(name)));
        for name in [c"getpid", c"qsort", c"dl_iterate_phdr"] {
            assert_eq!(find(name), Some(program.symbol(name).unwrap()), "{name:?}");
        }
        assert_eq!(find(c"no_object_defines_this"), None);
    }
}
