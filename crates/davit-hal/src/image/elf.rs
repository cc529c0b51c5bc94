//! What every backend needs of a 64-bit little-endian ELF image.

use std::collections::HashMap;
use std::fmt::Display;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Sym};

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

/// The variables and functions that a shared object exports, at their unrelocated addresses.
pub(crate) fn exports(image: &[u8]) -> Result<HashMap<Box<[u8]>, Symbol>> {
    let sections = Header::parse(image).and_then(|h| h.sections(LE, image)).map_err(damaged)?;
    let table = sections.symbols(LE, image, elf::SHT_DYNSYM).map_err(damaged)?;
    let mut exports = HashMap::with_capacity(table.len());
    for symbol in table.iter().filter(|symbol| !symbol.is_undefined(LE)) {
        let address = symbol.st_value(LE) as usize;
        let export = match symbol.st_type() {
            elf::STT_OBJECT => Symbol::variable(address, symbol.st_size(LE) as usize),
            elf::STT_FUNC => Symbol::function(address),
            _ => continue,
        };
        exports.insert(table.symbol_name(LE, symbol).map_err(damaged)?.into(), export);
    }
    Ok(exports)
}
