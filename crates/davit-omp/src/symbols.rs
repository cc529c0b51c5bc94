//! Reading the symbol tables of ELF images, and binding the imports of CPU images.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CStr, CString};

use davit::{Error, ErrorKind};
use davit_llvm::elf::Elf;
use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};

fn damaged(cause: object::Error) -> Error {
    Error::new(ErrorKind::InvalidImage, format!("the image is damaged: {cause}"))
}

fn sections(image: &[u8]) -> object::Result<SectionTable<'_, FileHeader64<LE>>> {
    Ok(Elf::parse(image)?.sections)
}

/// The dynamic symbol table, and where it starts in the image.
fn dynamic_symbols(image: &[u8]) -> object::Result<(SymbolTable<'_, FileHeader64<LE>>, usize)> {
    let file = Elf::parse(image)?;
    let symbols = file.symbols(elf::SHT_DYNSYM)?;
    Ok((symbols, file.sections.section(symbols.section())?.sh_offset(LE) as usize))
}

/// The full symbol table or, in a stripped image, the dynamic one. An image that is not ELF has none.
fn all_symbols(image: &[u8]) -> SymbolTable<'_, FileHeader64<LE>> {
    let table = |kind| Elf::parse(image).ok()?.symbols(kind).ok();
    let mut tables = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter().filter_map(table);
    tables.find(|table| !table.is_empty()).unwrap_or_default()
}

fn entry_at<T: object::Pod>(image: &mut [u8], offset: usize) -> &mut T {
    object::from_bytes_mut(&mut image[offset..]).expect("it was read from there").0
}

/// A name from a string table, which has no NUL in it.
fn c_name(name: &[u8]) -> CString {
    CString::new(name).unwrap_or_default()
}

/// A symbol that a CPU image uses but does not define.
pub struct Import {
    /// Its name, without a version.
    pub name: CString,
    /// Whether the static linker saw that it is a function.
    pub is_function: bool,
    /// Its position among the dynamic symbols.
    index: usize,
    /// Where its entry is in the image.
    offset: usize,
}

impl Import {
    /// Makes it a local symbol with an absolute address, which the system loader does not look up.
    pub fn bind(&self, image: &mut [u8], address: usize) {
        let symbol = entry_at::<Sym64<LE>>(image, self.offset);
        symbol.set_st_info(elf::STB_LOCAL, elf::STT_NOTYPE);
        symbol.st_shndx.set(LE, elf::SHN_ABS);
        symbol.st_value.set(LE, address as u64);
    }

    /// The unrelocated address and the addend of each of its dynamic relocations, such as its GOT
    /// slot. Position-independent code refers to an import in no other way.
    pub fn slots(&self, image: &[u8]) -> davit::Result<Vec<(usize, isize)>> {
        let mut slots = Vec::new();
        let sections = sections(image).map_err(damaged)?;
        for section in sections.iter().filter(|it| it.sh_flags(LE).contains(elf::SHF_ALLOC)) {
            let relocations = section.rela(LE, image).map_err(damaged)?.map_or(&[][..], |it| it.0);
            let own = relocations.iter().filter(|it| it.r_sym(LE, false) as usize == self.index);
            slots
                .extend(own.map(|it| (it.r_offset.get(LE) as usize, it.r_addend.get(LE) as isize)));
        }
        Ok(slots)
    }
}

/// The imports of a CPU image that are not bound yet.
pub fn imports(image: &[u8]) -> davit::Result<Vec<Import>> {
    let read = || {
        let (symbols, start) = dynamic_symbols(image)?;
        let undefined = symbols.enumerate().skip(1).filter(|(_, symbol)| symbol.is_undefined(LE));
        undefined
            .map(|(index, symbol)| {
                Ok(Import {
                    name: c_name(symbols.symbol_name(LE, symbol)?),
                    is_function: symbol.st_type() == elf::STT_FUNC,
                    index: index.0,
                    offset: start + index.0 * size_of::<Sym64<LE>>(),
                })
            })
            .collect::<object::Result<_>>()
    };
    read().map_err(damaged)
}

/// The libraries that a CPU image was linked with: its `DT_NEEDED` entries.
pub fn needed_libraries(image: &[u8]) -> davit::Result<Vec<CString>> {
    let names = Elf::parse(image).and_then(|file| file.needed()).map_err(damaged)?;
    Ok(names.into_iter().map(c_name).collect())
}

/// Keeps the system loader from opening one of a CPU image's libraries, unless the image needs a
/// symbol version from it (`DT_VERNEED`), which the loader checks.
pub fn drop_needed_library(image: &mut [u8], name: &CStr) -> davit::Result<()> {
    let find = || {
        let (image, name) = (&*image, name.to_bytes());
        let file = Elf::parse(image)?;
        if let Some((mut versions, strings)) = file.sections.gnu_verneed(LE, image)? {
            let strings = file.sections.strings(LE, image, strings)?;
            while let Some((needed, _)) = versions.next()? {
                if needed.file(LE, strings)? == name {
                    return Ok(None);
                }
            }
        }
        let entry = file.dynamic_strings(elf::DT_NEEDED)?.into_iter().find(|entry| entry.1 == name);
        let dynamic = file.sections.iter().find(|section| section.sh_type(LE) == elf::SHT_DYNAMIC);
        Ok(dynamic.zip(entry).map(|(dynamic, (position, _))| {
            dynamic.sh_offset(LE) as usize + position * size_of::<Dyn64<LE>>()
        }))
    };
    if let Some(offset) = find().map_err(damaged)? {
        // The loader ignores this tag in a shared object.
        entry_at::<Dyn64<LE>>(image, offset).d_tag.set(LE, elf::DT_DEBUG);
    }
    Ok(())
}

/// The name of the symbol that [`export_load_address`] defines.
pub const LOAD_ADDRESS: &str = "";

/// Makes the null entry of a CPU image's dynamic symbols stand for its first byte. Device functions
/// are hidden, so an image may have no other symbol by which to tell where it was loaded.
pub fn export_load_address(image: &mut [u8]) -> davit::Result<()> {
    let (symbols, start) = dynamic_symbols(image).map_err(damaged)?;
    if !symbols.is_empty() {
        let symbol = entry_at::<Sym64<LE>>(image, start);
        symbol.set_st_info(elf::STB_LOCAL, elf::STT_OBJECT);
        symbol.st_shndx.set(LE, elf::SymbolSection(1));
    }
    Ok(())
}

fn segments_mut(image: &mut [u8]) -> davit::Result<&mut [ProgramHeader64<LE>]> {
    let header = FileHeader64::<LE>::parse(&*image).map_err(damaged)?;
    let (start, count) =
        (header.e_phoff(LE) as usize, header.program_headers(LE, &*image).map_err(damaged)?.len());
    let (segments, _) = image
        .get_mut(start..)
        .and_then(|rest| object::slice_from_bytes_mut::<ProgramHeader64<LE>>(rest, count).ok())
        .unwrap_or_default();
    Ok(segments)
}

/// Has the segments of a CPU image that hold these unrelocated addresses stay writable once loaded.
pub fn load_writable(image: &mut [u8], addresses: &[usize]) -> davit::Result<()> {
    for segment in segments_mut(image)? {
        let (start, bytes) = (segment.p_vaddr.get(LE), segment.p_memsz.get(LE));
        if !addresses.iter().any(|&address| (address as u64).wrapping_sub(start) < bytes) {
            continue;
        }
        match segment.p_type.get(LE) {
            elf::PT_LOAD => segment.p_flags.set(LE, segment.p_flags.get(LE) | elf::PF_W),
            elf::PT_GNU_RELRO => segment.p_type.set(LE, elf::PT_NULL),
            _ => {}
        }
    }
    Ok(())
}

/// Lets the [slots](Import::slots) of a CPU image be written after it is loaded: it loses its
/// `PT_GNU_RELRO`, and all of them lie within the symbol of [`export_load_address`].
pub fn keep_slots_writable(image: &mut [u8]) -> davit::Result<()> {
    let mut end = 0;
    for segment in segments_mut(image)? {
        end = end.max(segment.p_vaddr.get(LE).saturating_add(segment.p_memsz.get(LE)));
        if segment.p_type.get(LE) == elf::PT_GNU_RELRO {
            segment.p_type.set(LE, elf::PT_NULL);
        }
    }
    let (symbols, start) = dynamic_symbols(image).map_err(damaged)?;
    if !symbols.is_empty() {
        entry_at::<Sym64<LE>>(image, start).st_size.set(LE, end);
    }
    Ok(())
}

/// The unrelocated addresses of the functions and variables that had external linkage, hidden ones
/// included.
pub fn definitions(image: &[u8]) -> HashMap<Vec<u8>, usize> {
    let symbols = all_symbols(image);
    let (mut found, mut is_in_file) = (HashMap::new(), true);
    for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(LE)) {
        let Ok(name) = symbols.symbol_name(LE, symbol) else { continue };
        // Linking makes a hidden symbol local. lld and gold keep its visibility; GNU ld lists it
        // after a file that has no name.
        let is_external =
            !symbol.is_local() || symbol.st_visibility() == elf::STV_HIDDEN || !is_in_file;
        match symbol.st_type() {
            elf::STT_FILE => is_in_file = !name.is_empty(),
            elf::STT_FUNC | elf::STT_OBJECT if is_external => {
                found.insert(name.into(), symbol.st_value(LE) as usize);
            }
            _ => {}
        }
    }
    found
}

/// Whether an image has a symbol of that name, of any linkage and whether defined or not.
pub fn mentions(image: &[u8], name: &str) -> bool {
    let symbols = all_symbols(image);
    symbols.iter().any(|symbol| symbols.symbol_name(LE, symbol) == Ok(name.as_bytes()))
}

/// The names of the weak symbols that an image defines, other than thread-local ones.
fn weak_definitions(image: &[u8]) -> Vec<&[u8]> {
    let symbols = all_symbols(image);
    let weak = symbols.iter().filter(|symbol| {
        symbol.is_weak() && !symbol.is_undefined(LE) && symbol.st_type() != elf::STT_TLS
    });
    weak.filter_map(|symbol| symbols.symbol_name(LE, symbol).ok()).collect()
}

/// The mangled names of the static variables of inline functions and templates, and of their guards.
pub fn weak_static_locals(image: &[u8]) -> Vec<CString> {
    let is_the_programs = |name: &&[u8]| {
        let function = name.strip_prefix(b"_ZZ").or_else(|| name.strip_prefix(b"_ZGVZ"));
        // flang's runtime is linked into each image, with state that is that image's own.
        function.is_some_and(|function| !function.starts_with(b"N7Fortran"))
    };
    weak_definitions(image).into_iter().filter(is_the_programs).map(c_name).collect()
}

/// Whether a CPU image has constructors or destructors of the program's.
pub fn has_constructors_or_destructors(image: &[u8]) -> davit::Result<bool> {
    // `crtbeginS.o` puts one function in each array, and is what imports this.
    let has_start_file = imports(image)?.iter().any(|import| import.name == c"__cxa_finalize");
    let start_file_bytes = u64::from(has_start_file) * size_of::<usize>() as u64;
    Ok(sections(image).map_err(damaged)?.iter().any(|section| {
        matches!(section.sh_type(LE), elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY)
            && section.sh_size(LE) > start_file_bytes
    }))
}
