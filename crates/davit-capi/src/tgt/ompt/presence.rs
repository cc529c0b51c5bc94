//! Whether libomp could find a tool, answered without starting libomp.
//!
//! The symbol tables are read directly. `dlsym` would see libomp's own weak `ompt_start_tool` and
//! not one behind it, and would wait for a thread that is offloading from a constructor.

use std::ffi::{CStr, c_char, c_int, c_void};

use davit_omp::setting;

pub(super) fn may_have_tool() -> bool {
    unsafe extern "C" fn is_tool(
        object: *mut libc::dl_phdr_info,
        _: usize,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object that stays loaded during the call.
        let symbols = unsafe { Symbols::of(&*object) };
        symbols
            .is_some_and(|it| it.defines(c"ompt_start_tool") && !it.defines(c"__kmpc_fork_call"))
            .into()
    }
    setting::text("OMP_TOOL").is_none_or(|it| it != "disabled")
        && (setting::text("OMP_TOOL_LIBRARIES").is_some()
            // SAFETY: the callback takes no argument of ours.
            || unsafe { libc::dl_iterate_phdr(Some(is_tool), std::ptr::null_mut()) } != 0)
}

/// The dynamic symbols of a loaded object.
struct Symbols {
    table: *const libc::Elf64_Sym,
    names: *const c_char,
    gnu_hash: Option<*const u32>,
    hash: Option<*const u32>,
}

impl Symbols {
    /// # Safety
    /// The object stays loaded while the result is used.
    unsafe fn of(object: &libc::dl_phdr_info) -> Option<Self> {
        const HASH: u64 = 4;
        const STRTAB: u64 = 5;
        const SYMTAB: u64 = 6;
        const GNU_HASH: u64 = 0x6fff_fef5;
        let base = object.dlpi_addr;
        // SAFETY: the object has this many headers, and its dynamic entries end with tag 0.
        unsafe {
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            let dynamic = headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
            let first = base.wrapping_add(dynamic.p_vaddr) as *const [u64; 2];
            let address = |wanted| {
                let mut entries = (0..).map(|at| *first.add(at)).take_while(|&[tag, _]| tag != 0);
                let [_, value] = entries.find(|&[tag, _]| tag == wanted)?;
                // The loader has added the base, unless the segment is read-only.
                let is_relocated = dynamic.p_flags & libc::PF_W != 0 && value >= base;
                Some(if is_relocated { value } else { value.wrapping_add(base) })
            };
            Some(Self {
                table: address(SYMTAB)? as _,
                names: address(STRTAB)? as _,
                gnu_hash: address(GNU_HASH).map(|at| at as _),
                hash: address(HASH).map(|at| at as _),
            })
        }
    }

    fn defines(&self, name: &CStr) -> bool {
        // SAFETY: these are the tables that the loader itself searches, and they are walked alike.
        unsafe {
            let matches = |index: u32| {
                let symbol = &*self.table.add(index as usize);
                symbol.st_shndx != 0
                    && CStr::from_ptr(self.names.add(symbol.st_name as usize)) == name
            };
            let Some(header) = self.gnu_hash else {
                return self.hash.is_some_and(|header| (0..*header.add(1)).any(matches));
            };
            let [bucket_count, first_hashed, filter_words, _] = *header.cast::<[u32; 4]>();
            let buckets = header.add(4 + 2 * filter_words as usize);
            let chains = buckets.add(bucket_count as usize);
            let hash = (name.to_bytes().iter())
                .fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
            let start = hash.checked_rem(bucket_count).map(|bucket| *buckets.add(bucket as usize));
            let next = |&index: &u32| {
                (*chains.add((index - first_hashed) as usize) & 1 == 0).then_some(index + 1)
            };
            std::iter::successors(start.filter(|&index| index != 0), next).any(matches)
        }
    }
}
