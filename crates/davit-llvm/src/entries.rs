//! The descriptor that each module passes to `__tgt_register_lib`, and its table of offload entries:
//! one for each kernel, `declare target` variable, indirect function and `requires` directive.

use std::fmt;

use bitflags::bitflags;

use crate::bytes::{u16_at, u32_at, word_at};

/// The newest version of an entry that is understood.
const NEWEST_VERSION: u16 = 1;
/// The `OffloadKind` of OpenMP's entries. CUDA's, HIP's and SYCL's may be in the same table.
const OPENMP: u16 = 1;
/// What `llvm-omp-kernel-replay` 22 writes in an entry's reserved word.
const REPLAY_TOOL_MARK: usize = 0xffff_ffff;

/// `__tgt_bin_desc`.
#[repr(C)]
pub struct Descriptor {
    /// The length of `images`.
    pub image_count: i32,
    /// One for each target that the module was built for.
    pub images: *const DeviceImage,
    /// The module's [`Table`].
    pub entries: Span,
}

/// `__tgt_device_image`.
#[repr(C)]
pub struct DeviceImage {
    /// The image itself, without its [container](crate::container).
    pub code: Span,
    /// The same as its descriptor's.
    pub entries: Span,
}

/// Bytes that the linker has delimited.
#[repr(C)]
pub struct Span {
    /// The first byte.
    pub start: *const u8,
    /// The address after the last byte.
    pub end: *const u8,
}

bitflags! {
    /// The clauses of a `requires` directive.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Requires: u32 {
        /// `reverse_offload`.
        const REVERSE_OFFLOAD = 0x2;
        /// `unified_address`.
        const UNIFIED_ADDRESS = 0x4;
        /// `unified_shared_memory`.
        const UNIFIED_SHARED_MEMORY = 0x8;
    }

    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Flags: u32 {
        const INDIRECT_FUNCTION = 0x8;
        const REQUIRES = 0x10;
        const VIRTUAL_TABLE = 0x20;
    }
}

/// What an entry stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A region; the address is the key that it is launched by.
    Kernel,
    /// A `declare target` variable, or the pointer through which device code reaches one.
    Variable,
    /// A function that device code may call through its host address.
    IndirectFunction,
    /// A table of virtual functions.
    VirtualTable,
}

/// Something that exists both on the host and in the module's images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What it is.
    pub kind: EntryKind,
    /// Its host address, which is not null.
    pub address: usize,
    /// Its size.
    pub bytes: usize,
    /// The address of the C string that names it in the images, which is not null.
    pub name: usize,
}

/// Whether an entry is the pointer through which device code reaches a `link` variable, or any
/// variable under unified shared memory.
pub fn is_reference(name: &str) -> bool {
    referent(name).is_some()
}

/// The name of the variable that such a pointer stands for.
pub fn referent(name: &str) -> Option<&str> {
    name.strip_suffix("_decl_tgt_ref_ptr")
}

/// The layouts of `__tgt_offload_entry`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryLayout {
    /// 32 bytes: address, name, size, 32 bits of flags and 32 of data.
    Unversioned,
    /// 56 bytes: a reserved zero, version, language, flags, address, name, size, data, and a spare
    /// pointer. LLVM put the zero where an address used to be so that the two can be told apart.
    Versioned,
    /// As `Versioned`, but made by `llvm-omp-kernel-replay` 22 for a recorded image of any release.
    /// It has a mark in place of the zero, and no language.
    ReplayTool,
}

/// The fields that all layouts have.
struct Fields {
    address: usize,
    name: usize,
    bytes: usize,
    flags: Flags,
    data: u32,
    version: u16,
    is_openmp: bool,
}

impl EntryLayout {
    /// What a table's first entry declares; `None` if it has none.
    fn of(table: &[u8]) -> Option<Self> {
        let first = Self::Unversioned.read(table)?;
        // The one unversioned entry with no address. A versioned entry has its name's address in
        // place of the flags and the data, and no address looks like these.
        let is_requires = first.bytes == 0 && first.flags == Flags::REQUIRES && first.data <= 0xff;
        Some(match first.address {
            REPLAY_TOOL_MARK => Self::ReplayTool,
            0 if !is_requires => Self::Versioned,
            _ => Self::Unversioned,
        })
    }

    fn entry_bytes(self) -> usize {
        if self == Self::Unversioned { 32 } else { 56 }
    }

    fn read(self, entry: &[u8]) -> Option<Fields> {
        Some(match self {
            Self::Unversioned => Fields {
                address: word_at(entry, 0)?,
                name: word_at(entry, 8)?,
                bytes: word_at(entry, 16)?,
                flags: Flags::from_bits_retain(u32_at(entry, 24)?),
                data: u32_at(entry, 28)?,
                version: 0,
                is_openmp: true,
            },
            Self::Versioned | Self::ReplayTool => Fields {
                version: u16_at(entry, 8)?,
                is_openmp: self == Self::ReplayTool || u16_at(entry, 10)? == OPENMP,
                flags: Flags::from_bits_retain(u32_at(entry, 12)?),
                address: word_at(entry, 16)?,
                name: word_at(entry, 24)?,
                bytes: word_at(entry, 32)?,
                data: u32_at(entry, 40)?,
            },
        })
    }
}

/// The OpenMP entries of a module.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Table {
    /// `None` if the table is empty.
    pub layout: Option<EntryLayout>,
    /// Its kernels, variables and functions, in order.
    pub entries: Vec<Entry>,
    /// The `requires` directives of its compilation units. clang reports only those that have
    /// `unified_shared_memory`.
    pub requires: Vec<Requires>,
}

/// An entry is of this version, which is newer than any that is understood.
#[derive(Debug, PartialEq, Eq)]
pub struct NewerVersion(u16);

impl fmt::Display for NewerVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offload entries of version {}, and davit knows up to {NEWEST_VERSION}", self.0)
    }
}

impl Table {
    /// Reads the bytes that a descriptor's `entries` delimit.
    pub fn parse(bytes: &[u8]) -> Result<Self, NewerVersion> {
        let mut table = Self { layout: EntryLayout::of(bytes), ..Self::default() };
        let Some(layout) = table.layout else { return Ok(table) };
        for fields in bytes.chunks_exact(layout.entry_bytes()).filter_map(|it| layout.read(it)) {
            let Fields { address, name, bytes, flags, data, version, is_openmp } = fields;
            if version > NEWEST_VERSION {
                return Err(NewerVersion(version));
            }
            if !is_openmp {
                continue;
            }
            if flags.contains(Flags::REQUIRES) {
                table.requires.push(Requires::from_bits_truncate(data));
            } else if address != 0 && name != 0 {
                let kind = if flags.contains(Flags::VIRTUAL_TABLE) {
                    EntryKind::VirtualTable
                } else if flags.contains(Flags::INDIRECT_FUNCTION) {
                    EntryKind::IndirectFunction
                } else if bytes == 0 {
                    EntryKind::Kernel
                } else {
                    EntryKind::Variable
                };
                table.entries.push(Entry { kind, address, bytes, name });
            }
        }
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::of_words;

    const KEY: u64 = 0x5555_0000_2000;
    /// Its low half is that of an unversioned `requires` entry's flags.
    const NAME: u64 = 0x5555_0000_0010;
    const KERNEL: Entry =
        Entry { kind: EntryKind::Kernel, address: KEY as usize, bytes: 0, name: NAME as usize };

    /// A region and `requires unified_shared_memory`, as clang 19 lists them. 18 lists no `requires`.
    const UNVERSIONED: [&[u64]; 2] = [&[KEY, NAME, 0, 0], &[0, NAME, 0, 0x8_0000_0010]];
    /// The same from clang 20 to 23.
    const VERSIONED: [&[u64]; 2] =
        [&[0, 0x1_0001, KEY, NAME, 0, 0, 0], &[0, 0x10_0001_0001, 0, NAME, 0, 8, 0]];

    fn parse(entries: &[&[u64]]) -> Result<Table, NewerVersion> {
        Table::parse(&of_words(&entries.concat()))
    }

    #[test]
    fn each_layout_is_recognized_whichever_entry_comes_first() {
        for (layout, [kernel, requires]) in
            [(EntryLayout::Unversioned, UNVERSIONED), (EntryLayout::Versioned, VERSIONED)]
        {
            let expected = Ok(Table {
                layout: Some(layout),
                entries: vec![KERNEL],
                requires: vec![Requires::UNIFIED_SHARED_MEMORY],
            });
            assert_eq!(parse(&[kernel, requires]), expected);
            assert_eq!(parse(&[requires, kernel]), expected);
        }
        assert_eq!(parse(&[]), Ok(Table::default()));
        assert_eq!(parse(&[&[0xffff_ffff, 1, KEY, NAME, 0, 0, 0]]).unwrap().entries, [KERNEL]);
    }

    #[test]
    fn flags_and_size_give_the_kind_and_other_languages_are_skipped() {
        let kind = |header, bytes| {
            let table = parse(&[&[0, header, KEY, NAME, bytes, 0, 0]]).unwrap();
            table.entries.first().map(|entry| entry.kind)
        };
        assert_eq!(kind(0x1_0001_0001, 8), Some(EntryKind::Variable));
        assert_eq!(kind(0x8_0001_0001, 8), Some(EntryKind::IndirectFunction));
        assert_eq!(kind(0x20_0001_0001, 24), Some(EntryKind::VirtualTable));
        assert_eq!(kind(0x2_0001, 0), None);
        assert_eq!(parse(&[&[0, 0x1_0002, KEY, NAME, 0, 0, 0]]), Err(NewerVersion(2)));
    }
}
