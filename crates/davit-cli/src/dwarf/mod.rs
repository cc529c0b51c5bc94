//! Walking the DWARF in an ELF file. Whatever is damaged is passed over.

mod parameters;
mod types;

use std::borrow::Cow;

use gimli::{
    AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Dwarf, DwarfSections, EndianSlice,
    LittleEndian, SectionId, Unit,
};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};
pub use parameters::Parameters;
pub use types::{Type, names_in};

/// No real type nests this deeply; damaged information may.
pub const MAX_DEPTH: usize = 64;

/// The types that only rename or qualify another.
const ALIASES: [DwTag; 5] = [
    gimli::DW_TAG_typedef,
    gimli::DW_TAG_const_type,
    gimli::DW_TAG_volatile_type,
    gimli::DW_TAG_restrict_type,
    gimli::DW_TAG_atomic_type,
];

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// A file's debug sections, uncompressed if it was built with `-gz`. Those that it lacks are empty.
pub struct Sections<'file>(DwarfSections<Cow<'file, [u8]>>);

impl<'file> Sections<'file> {
    pub fn read(file: &'file [u8]) -> Option<Self> {
        let file = ElfFile64::<object::LittleEndian>::parse(file).ok()?;
        let section = |id: SectionId| {
            let bytes = file.section_by_name(id.name()).and_then(|it| it.uncompressed_data().ok());
            Ok::<_, ()>(bytes.unwrap_or_default())
        };
        DwarfSections::load(section).ok().map(Self)
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        self.0.borrow(|bytes| EndianSlice::new(bytes, LittleEndian))
    }
}

pub struct DebugInfo<'a> {
    dwarf: Dwarf<Reader<'a>>,
    units: Vec<Unit<Reader<'a>>>,
}

impl<'a> DebugInfo<'a> {
    pub fn parse(sections: &'a Sections<'_>) -> Self {
        let dwarf = sections.dwarf();
        let mut headers = dwarf.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let units = headers.filter_map(|header| dwarf.unit(header).ok()).collect();
        Self { dwarf, units }
    }

    pub fn units(&self) -> &[Unit<Reader<'a>>] {
        &self.units
    }

    /// Those of every unit, each before its children.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.units.iter().flat_map(|unit| {
            let (dwarf, mut cursor) = (&self.dwarf, unit.entries());
            std::iter::from_fn(move || {
                Some(Entry { dwarf, unit, raw: cursor.next_dfs().ok()??.clone() })
            })
        })
    }
}

/// A function, a variable, a type or a part of one.
#[derive(Clone)]
pub struct Entry<'a> {
    dwarf: &'a Dwarf<Reader<'a>>,
    unit: &'a Unit<Reader<'a>>,
    raw: DebuggingInformationEntry<Reader<'a>>,
}

impl<'a> Entry<'a> {
    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
    }

    /// In its unit, for one that [`DebugInfo::entries`] gave.
    pub fn depth(&self) -> isize {
        self.raw.depth()
    }

    /// The source file that its unit was compiled from.
    pub fn unit_name(&self) -> Option<String> {
        Some(self.unit.name?.to_string_lossy().into())
    }

    pub fn value(&self, attribute: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.raw.attr_value(attribute)
    }

    pub fn number(&self, attribute: DwAt) -> Option<usize> {
        Some(self.value(attribute)?.udata_value()? as usize)
    }

    pub fn text(&self, attribute: DwAt) -> Option<String> {
        let text = self.dwarf.attr_string(self.unit, self.value(attribute)?).ok()?;
        Some(text.to_string_lossy().into())
    }

    pub fn name(&self) -> Option<String> {
        self.text(gimli::DW_AT_name)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name().is_some_and(|own| own == name)
    }

    pub fn children(&self) -> Vec<Self> {
        let mut all = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.raw.offset()))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next() {
                all.push(Self { raw: child.entry().clone(), ..*self });
            }
        }
        all
    }

    /// The type that it has or is made of, past aliases, qualifiers and types of these kinds.
    pub fn type_past(&self, kinds: &[DwTag]) -> Option<Self> {
        let next = |outer: &Self| match outer.value(gimli::DW_AT_type)? {
            AttributeValue::UnitRef(at) => Some(Self { raw: self.unit.entry(at).ok()?, ..*self }),
            _ => None,
        };
        let mut levels = std::iter::successors(next(self), next).take(MAX_DEPTH);
        levels.find(|level| !ALIASES.contains(&level.tag()) && !kinds.contains(&level.tag()))
    }

    /// The elements of an array type, over all its dimensions, if the compiler knew.
    pub fn element_count(&self) -> Option<usize> {
        let times = |all: usize, range: &Self| all.checked_mul(range.number(gimli::DW_AT_count)?);
        self.children().iter().try_fold(1, times)
    }
}
