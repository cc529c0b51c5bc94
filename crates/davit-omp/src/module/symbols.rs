//! Reading the symbol tables of ELF images, and binding the imports of CPU images.
#![forbid(unsafe_code)]

use std::ffi::CString;

use davit::{Error, ErrorKind};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};

fn damaged(cause: object::Error) -> Error {
    Error::new(ErrorKind::InvalidImage, format!("the image is damaged: {cause}"))
}

fn sections(image: &[u8]) -> object::Result<SectionTable<'_, FileHeader64<LE>>> {
    FileHeader64::parse(image)?.sections(LE, image)
}

/// A name from a string table, which has no NUL in it.
fn c_name(name: &[u8]) -> CString {
    CString::new(name).unwrap_or_default()
}

/// A symbol that a CPU image uses but does not define.
pub(crate) struct Import {
    pub name: CString,
    pub is_function: bool,
    /// Where its entry is in the image.
    offset: usize,
}

impl Import {
    /// Makes it a local symbol with an absolute address, which the system loader does not look up.
    pub fn bind(&self, image: &mut [u8], address: usize) {
        let symbol: &mut Sym64<LE> =
            object::from_bytes_mut(&mut image[self.offset..]).expect("it was read from there").0;
        symbol.set_st_info(elf::STB_LOCAL, elf::STT_NOTYPE);
        symbol.st_shndx.set(LE, elf::SHN_ABS);
        symbol.st_value.set(LE, address as u64);
    }
}

/// The imports of a CPU image that are not bound yet.
pub(crate) fn imports(image: &[u8]) -> davit::Result<Vec<Import>> {
    let read = || {
        let sections = sections(image)?;
        let symbols = sections.symbols(LE, image, elf::SHT_DYNSYM)?;
        let start = sections.section(symbols.section())?.sh_offset(LE) as usize;
        let undefined = symbols.enumerate().skip(1).filter(|(_, symbol)| symbol.is_undefined(LE));
        undefined
            .map(|(index, symbol)| {
                Ok(Import {
                    name: c_name(symbols.symbol_name(LE, symbol)?),
                    is_function: symbol.st_type() == elf::STT_FUNC,
                    offset: start + index.0 * size_of::<Sym64<LE>>(),
                })
            })
            .collect::<object::Result<_>>()
    };
    read().map_err(damaged)
}

/// The libraries that a CPU image was linked with: its `DT_NEEDED` entries.
pub(crate) fn needed_libraries(image: &[u8]) -> davit::Result<Vec<CString>> {
    let read = || {
        let sections = sections(image)?;
        let Some((entries, strings)) = sections.dynamic(LE, image)? else { return Ok(Vec::new()) };
        let strings = sections.strings(LE, image, strings)?;
        let needed = entries.iter().filter(|entry| entry.d_tag(LE) == elf::DT_NEEDED);
        needed.map(|entry| entry.string(LE, strings).map(c_name)).collect()
    };
    read().map_err(damaged)
}
