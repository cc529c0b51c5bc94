//! Checks the tables of a shared object that the system loader follows without checking them.

use object::LittleEndian as LE;
use object::elf::{self, ProgramFlags, ProgramHeader64, SectionType};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};

use super::elf::{Header, damaged};
use crate::Result;

const PAGE_BYTES: u64 = 4096;

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(otherwise)) }
}

/// Refuses an image whose structure would make the loader fault. Damage to the code or the data
/// themselves cannot be seen.
pub(crate) fn check(image: &[u8]) -> Result<()> {
    let header = Header::parse(image).map_err(damaged)?;
    require(header.is_little_endian(), "it is big-endian")?;
    require(header.e_type(LE) == elf::ET_DYN, "it is not a shared object")?;
    let object = SharedObject {
        image,
        segments: header.program_headers(LE, image).map_err(damaged)?,
        sections: header.sections(LE, image).map_err(damaged)?,
    };
    object.check_segments()?;
    object.check_sections()?;
    object.check_dynamic_table()?;
    object.check_symbols_and_relocations()
}

struct SharedObject<'a> {
    image: &'a [u8],
    segments: &'a [ProgramHeader64<LE>],
    sections: SectionTable<'a, Header>,
}

impl SharedObject<'_> {
    fn loads(&self) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
    }

    /// The loaded segment with this permission that holds all of a range of addresses.
    fn load_holding(
        &self,
        address: u64,
        bytes: u64,
        permission: ProgramFlags,
    ) -> Option<&ProgramHeader64<LE>> {
        self.loads().find(|load| {
            let end = address.checked_sub(load.p_vaddr(LE)).and_then(|at| at.checked_add(bytes));
            end.is_some_and(|end| end <= load.p_memsz(LE)) && load.p_flags(LE).contains(permission)
        })
    }

    fn check_segments(&self) -> Result<()> {
        let mut loaded_end = 0;
        for load in self.loads() {
            let start = load.p_vaddr(LE);
            require(load.data(LE, self.image).is_ok(), "it is cut short")?;
            require(
                start >= loaded_end
                    && load.p_filesz(LE) <= load.p_memsz(LE)
                    && start % PAGE_BYTES == load.p_offset(LE) % PAGE_BYTES,
                "its segments are out of place",
            )?;
            loaded_end = start.saturating_add(load.p_memsz(LE));
        }
        let is_loaded = |segment: &ProgramHeader64<LE>| {
            let bytes = segment.p_filesz(LE).min(1);
            bytes == 0 || self.load_holding(segment.p_vaddr(LE), bytes, elf::PF_R).is_some()
        };
        require(self.segments.iter().all(is_loaded), "a segment lies outside the loaded ones")
    }

    /// The loader reads segments, while these checks read sections: both must be the same bytes.
    fn check_sections(&self) -> Result<()> {
        for section in self.sections.iter() {
            let bytes = section.data(LE, self.image).map_err(|_| damaged("it is cut short"))?.len();
            let flags = section.sh_flags(LE);
            if bytes == 0 || !flags.contains(elf::SHF_ALLOC) {
                continue;
            }
            let address = section.sh_addr(LE);
            let permission = if flags.contains(elf::SHF_EXECINSTR) { elf::PF_X } else { elf::PF_R };
            let in_place =
                self.load_holding(address, bytes as u64, permission).is_some_and(|load| {
                    let offset = load.p_offset(LE).checked_add(address - load.p_vaddr(LE));
                    offset == Some(section.sh_offset(LE))
                });
            require(in_place, "its sections and segments disagree")?;
        }
        Ok(())
    }

    fn has_section(&self, kind: SectionType, address: u64) -> bool {
        self.sections.iter().any(|s| s.sh_type(LE) == kind && s.sh_addr(LE) == address)
    }

    fn check_dynamic_table(&self) -> Result<()> {
        let segment = self.segments.iter().find(|segment| segment.p_type(LE) == elf::PT_DYNAMIC);
        let segment = segment.ok_or_else(|| damaged("it has no dynamic table"))?;
        require(
            self.has_section(elf::SHT_DYNAMIC, segment.p_vaddr(LE)),
            "its dynamic table is lost",
        )?;
        let entries = segment.dynamic(LE, self.image).map_err(damaged)?.unwrap_or_default();
        let value_of = |tag| entries.iter().find(|e| e.d_tag(LE) == tag).map(|e| e.d_val(LE));
        let string_bytes = value_of(elf::DT_STRSZ).unwrap_or(0);
        for entry in entries {
            let value = entry.d_val(LE);
            let sound = match entry.d_tag(LE) {
                elf::DT_NEEDED | elf::DT_SONAME | elf::DT_RPATH | elf::DT_RUNPATH => {
                    value < string_bytes
                }
                elf::DT_SYMTAB => self.has_section(elf::SHT_DYNSYM, value),
                elf::DT_STRTAB => self.has_section(elf::SHT_STRTAB, value),
                elf::DT_HASH => self.has_section(elf::SHT_HASH, value),
                elf::DT_GNU_HASH => self.has_section(elf::SHT_GNU_HASH, value),
                elf::DT_VERSYM => self.has_section(elf::SHT_GNU_VERSYM, value),
                elf::DT_VERNEED => self.has_section(elf::SHT_GNU_VERNEED, value),
                elf::DT_JMPREL => self.has_section(elf::SHT_RELA, value),
                elf::DT_RELA => value == 0 || self.has_section(elf::SHT_RELA, value),
                elf::DT_INIT_ARRAY => self.has_section(elf::SHT_INIT_ARRAY, value),
                elf::DT_FINI_ARRAY => self.has_section(elf::SHT_FINI_ARRAY, value),
                elf::DT_INIT | elf::DT_FINI => self.load_holding(value, 1, elf::PF_X).is_some(),
                _ => true,
            };
            require(sound, "its dynamic table points at nothing")?;
        }
        let required = [elf::DT_NULL, elf::DT_SYMTAB, elf::DT_STRTAB];
        require(
            required.iter().all(|&tag| value_of(tag).is_some()),
            "its dynamic table is incomplete",
        )
    }

    fn check_symbols_and_relocations(&self) -> Result<()> {
        let symbols = self.sections.symbols(LE, self.image, elf::SHT_DYNSYM).map_err(damaged)?;
        for symbol in symbols.iter() {
            symbols.symbol_name(LE, symbol).map_err(damaged)?;
            let is_code = symbol.st_type() == elf::STT_FUNC
                && !symbol.is_undefined(LE)
                && !symbol.is_absolute(LE);
            require(
                !is_code || self.load_holding(symbol.st_value(LE), 1, elf::PF_X).is_some(),
                "a function lies outside its code",
            )?;
        }
        for section in self.sections.iter().filter(|s| s.sh_flags(LE).contains(elf::SHF_ALLOC)) {
            let Some((relocations, _)) = section.rela(LE, self.image).map_err(damaged)? else {
                continue;
            };
            for relocation in relocations {
                require(
                    (Rela::r_sym(relocation, LE, false) as usize) < symbols.len()
                        && self.load_holding(relocation.r_offset(LE), 1, elf::PF_R).is_some(),
                    "a relocation points at nothing",
                )?;
            }
        }
        Ok(())
    }
}
