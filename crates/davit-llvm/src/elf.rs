//! The sections and dynamic entries of a 64-bit little-endian ELF file: a program, a library or an
//! image.

use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, SymbolTable};
use object::{LittleEndian as LE, ReadRef, Result};

/// An ELF file in memory or, with an [`object::ReadCache`], one of which only what is asked for is
/// read from disk.
pub struct Elf<'a, Data: ReadRef<'a> = &'a [u8]> {
    data: Data,
    /// Its section headers.
    pub sections: SectionTable<'a, FileHeader64<LE>, Data>,
}

impl<'a, Data: ReadRef<'a>> Elf<'a, Data> {
    /// Reads the file header and the section headers.
    pub fn parse(data: Data) -> Result<Self> {
        Ok(Self { data, sections: FileHeader64::parse(data)?.sections(LE, data)? })
    }

    /// The contents of a section, which are empty if there is none of that name.
    pub fn section(&self, name: &str) -> Result<&'a [u8]> {
        match self.sections.section_by_name(LE, name.as_bytes()) {
            Some((_, section)) => section.data(LE, self.data),
            None => Ok(&[]),
        }
    }

    /// The `.comment` section, in which each compiler that built a part of the file signs it.
    pub fn comment(&self) -> Result<&'a [u8]> {
        self.section(".comment")
    }

    /// The symbols of type `SHT_SYMTAB` or `SHT_DYNSYM`.
    pub fn symbols(
        &self,
        kind: elf::SectionType,
    ) -> Result<SymbolTable<'a, FileHeader64<LE>, Data>> {
        self.sections.symbols(LE, self.data, kind)
    }

    /// The position and the string of each entry of the dynamic section that has this tag.
    pub fn dynamic_strings(&self, tag: elf::DynamicTag) -> Result<Vec<(usize, &'a [u8])>> {
        let Some((entries, strings)) = self.sections.dynamic(LE, self.data)? else {
            return Ok(Vec::new());
        };
        let strings = self.sections.strings(LE, self.data, strings)?;
        let tagged = entries.iter().enumerate().filter(|(_, entry)| entry.d_tag(LE) == tag);
        tagged.map(|(position, entry)| Ok((position, entry.string(LE, strings)?))).collect()
    }

    /// The libraries that it was linked with: its `DT_NEEDED` entries, in order.
    pub fn needed(&self) -> Result<Vec<&'a [u8]>> {
        Ok(self.dynamic_strings(elf::DT_NEEDED)?.into_iter().map(|(_, name)| name).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_program_needs_the_c_library_and_is_signed() {
        let file = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        let program = Elf::parse(&file[..]).unwrap();
        assert!(program.needed().unwrap().contains(&&b"libc.so.6"[..]));
        assert!(String::from_utf8_lossy(program.comment().unwrap()).contains("rustc version"));
        assert_eq!(program.section(".absent"), Ok(&[][..]));
        assert!(Elf::parse(&file[..100]).is_err());
    }
}
