//! What every backend needs of a 64-bit little-endian ELF image.

use std::collections::HashMap;
use std::fmt::Display;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader, Sym};

use crate::{Error, ErrorKind, Result, Symbol};

pub(crate) const X86_64: u16 = 62;
pub(crate) const AARCH64: u16 = 183;
pub(crate) const CUDA: u16 = 190;
pub(crate) const INTEL_GRAPHICS: u16 = 205;
pub(crate) const AMDGPU: u16 = 224;

pub(crate) type Header = FileHeader64<LE>;

pub(crate) fn damaged(cause: impl Display) -> Error {
    Error::new(ErrorKind::InvalidImage, format!("the image is damaged: {cause}"))
}

/// Whether the loader maps an address without write access, or takes that away after relocating,
/// as it does for constants that hold pointers.
fn is_read_only(segments: &[ProgramHeader64<LE>], address: u64) -> bool {
    segments.iter().any(|segment| {
        let is_protected = match segment.p_type(LE) {
            elf::PT_LOAD => !segment.p_flags(LE).contains(elf::PF_W),
            kind => kind == elf::PT_GNU_RELRO,
        };
        is_protected && address.wrapping_sub(segment.p_vaddr(LE)) < segment.p_memsz(LE)
    })
}

/// The variables and functions that a shared object exports, at their unrelocated addresses.
pub(crate) fn exports(image: &[u8]) -> Result<HashMap<Box<[u8]>, Symbol>> {
    let header = Header::parse(image).map_err(damaged)?;
    let sections = header.sections(LE, image).map_err(damaged)?;
    let segments = header.program_headers(LE, image).map_err(damaged)?;
    let table = sections.symbols(LE, image, elf::SHT_DYNSYM).map_err(damaged)?;
    let mut exports = HashMap::with_capacity(table.len());
    for symbol in table.iter().filter(|symbol| !symbol.is_undefined(LE)) {
        let (address, bytes) = (symbol.st_value(LE) as usize, symbol.st_size(LE) as usize);
        let export = match symbol.st_type() {
            elf::STT_OBJECT if is_read_only(segments, address as u64) => {
                Symbol::constant(address, bytes)
            }
            elf::STT_OBJECT => Symbol::variable(address, bytes),
            elf::STT_FUNC => Symbol::function(address),
            _ => continue,
        };
        exports.insert(table.symbol_name(LE, symbol).map_err(damaged)?.into(), export);
    }
    Ok(exports)
}
