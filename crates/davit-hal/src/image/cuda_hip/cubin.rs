//! NVIDIA's machine code, and the names of its architectures.

use std::fmt;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, Sym};

use super::{FunctionAddress, Prepared, find_handlers, other_architecture, whole_elf};
use crate::image::elf::damaged;
use crate::{Error, ErrorKind, Result};

/// Marks a function's symbol as a kernel.
const ENTRY: u8 = 0x10;
/// The relocation that writes a whole address.
pub(super) const ADDRESS_64: u32 = 2;

/// A name such as `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Architecture {
    /// Ten times the major version, plus the minor one.
    pub(super) number: u32,
    /// `a` for code that runs on this very architecture only, `f` for code of its family.
    pub(super) suffix: Option<char>,
}

impl Architecture {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let name = name.strip_prefix("sm_")?;
        let suffix = name.chars().last().filter(|last| matches!(last, 'a' | 'f'));
        Some(Self { number: name.trim_end_matches(['a', 'f']).parse().ok()?, suffix })
    }

    /// Code runs on later devices of its major version; `portable` code on all later ones.
    pub(super) fn check(self, device: &str, portable: bool) -> Result<()> {
        let runs = Self::parse(device).is_some_and(|Self { number, .. }| match self.suffix {
            Some('a') => number == self.number,
            None if portable => number >= self.number,
            _ => number >= self.number && number / 10 == self.number / 10,
        });
        if runs { Ok(()) } else { Err(other_architecture(self, device, device)) }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.number)?;
        self.suffix.map_or(Ok(()), |suffix| write!(f, "{suffix}"))
    }
}

/// Says why a device, whose driver has this major CUDA version, cannot run the cubin.
pub(crate) fn check(image: &[u8], device: &str, driver_major: u32) -> Result<()> {
    let (header, _) = whole_elf(image)?;
    if header.e_type(LE) == elf::ET_REL {
        let message = "the image is an object file; link it with nvlink first";
        return Err(Error::new(ErrorKind::InvalidImage, message));
    }
    let flags = header.e_flags(LE).0;
    // Up to ABI version 7, the file's version is that of the toolkit: 129 for 12.9.
    let (number, specific, toolkit_major) = match header.e_ident().abi_version {
        ..=7 => (flags & 0xff, flags & 0x800 != 0, header.e_version(LE) / 10),
        _ => (flags >> 8 & 0xff, flags & 0x8 != 0, 12),
    };
    Architecture { number, suffix: specific.then_some('a') }.check(device, false)?;
    if toolkit_major > driver_major {
        let message = format!(
            "the driver is too old: it supports CUDA {driver_major} and the image needs CUDA \
             {toolkit_major}; update the driver, or build with an older toolkit"
        );
        return Err(Error::new(ErrorKind::IncompatibleImage, message));
    }
    Ok(())
}

pub(crate) fn prepare(image: &[u8]) -> Result<Prepared> {
    let (_, sections) = whole_elf(image)?;
    let symbols = sections.symbols(LE, image, elf::SHT_SYMTAB).map_err(damaged)?;
    let name = |symbol| str::from_utf8(symbols.symbol_name(LE, symbol).ok()?).ok();
    let defined = |kind| {
        let of_kind = move |s: &&elf::Sym64<LE>| s.st_type() == kind && !s.is_undefined(LE);
        symbols.iter().filter(of_kind).filter_map(|symbol| Some((name(symbol)?, symbol)))
    };
    let mut prepared = Prepared { bytes: image.to_vec(), ..Prepared::default() };
    prepared.handlers = find_handlers(defined(elf::STT_OBJECT).map(|(name, _)| name));

    for (name, symbol) in defined(elf::STT_FUNC) {
        let reason = match symbol.st_other().0 & ENTRY {
            0 => {
                "a cubin gives a function's address only if a global variable is initialized to it"
            }
            _ => "it is a kernel, which device code cannot call",
        };
        // Without nvlink, each kernel has a copy of its callees, named `$KERNEL$FUNCTION`.
        let (name, reason) = match name.strip_prefix('$').and_then(|both| both.rsplit_once('$')) {
            Some((_, callee)) => {
                (callee, "only a cubin that nvlink has linked gives such addresses")
            }
            None => (name, reason),
        };
        prepared.functions.insert(name.into(), FunctionAddress::Unknown(reason));
    }
    for section in sections.iter() {
        let plain = section.rel(LE, image).map_err(damaged)?.map_or(&[][..], |found| found.0);
        let added = section.rela(LE, image).map_err(damaged)?.map_or(&[][..], |found| found.0);
        let plain = plain.iter().map(|r| (r.r_type(LE), r.r_sym(LE), r.r_offset(LE)));
        let added = added
            .iter()
            .filter(|r| r.r_addend(LE) == 0)
            .map(|r| (r.r_type(LE, false), r.r_sym(LE, false), Rela::r_offset(r, LE)));
        for (_, target, place) in plain.chain(added).filter(|(kind, ..)| kind.0 == ADDRESS_64) {
            let target = symbols.symbol(object::SymbolIndex(target as usize)).ok();
            let Some(address) = target.and_then(name).and_then(|n| prepared.functions.get_mut(n))
            else {
                continue;
            };
            let holder = defined(elf::STT_OBJECT).find_map(|(name, symbol)| {
                let offset = place.checked_sub(symbol.st_value(LE))?;
                let holds = u32::from(symbol.st_shndx(LE).0) == section.sh_info(LE)
                    && offset < symbol.st_size(LE)
                    && !symbol.is_local();
                holds.then(|| (name.into(), offset as usize))
            });
            if let Some((variable, offset)) = holder {
                *address = FunctionAddress::Stored { variable, offset };
            }
        }
    }
    Ok(prepared)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_where_nvidia_says_it_does() {
        let runs =
            |image, device, ptx| Architecture::parse(image).unwrap().check(device, ptx).is_ok();
        assert!(runs("sm_80", "sm_86", false) && runs("sm_70", "sm_120", true));
        assert!(runs("sm_90a", "sm_90", false) && runs("sm_100f", "sm_103", true));
        assert!(!runs("sm_86", "sm_80", false) && !runs("sm_80", "sm_90", false));
        assert!(!runs("sm_90", "sm_80", true) && !runs("sm_100a", "sm_103", true));
        assert!(!runs("sm_100f", "sm_120", true));
    }
}
