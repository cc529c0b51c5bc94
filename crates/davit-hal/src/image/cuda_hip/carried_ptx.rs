//! The PTX that a cubin with debug information carries, and the source lines of that PTX.
//!
//! `ptxas` keeps the text with its `.loc` directives blanked, and writes two DWARF line tables over
//! the machine code: one to the lines of the PTX, and one to those of the source. Joining them gives
//! back what the directives said.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use davit_ptx::{Ptx, Source};
use gimli::{DebugLine, DebugLineOffset};
use object::read::elf::{Rel, Rela, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SymbolIndex};

use super::whole_elf;
use crate::image::elf::{Header, damaged};
use crate::{Error, ErrorKind, Result};

const TEXT_PREFIX: &str = ".nv_debug_ptx_txt";

/// The flags that make a cubin carry all of its PTX.
pub(crate) const REMEDY: &str = "build with -g -foffload-lto or with -fopenmp-target-jit (for nvcc, with -lineinfo or -arch=sm_80)";

/// The name and the content of each section of PTX. There is none only if the cubin has no code.
pub(crate) fn sections(cubin: &[u8]) -> Result<Vec<(&str, &[u8])>> {
    let (_, sections) = whole_elf(cubin)?;
    let texts = sections.iter().filter_map(|section| {
        let name = str::from_utf8(sections.section_name(LE, section).ok()?).ok()?;
        Some((name, section.data(LE, cubin).ok().filter(|_| name.starts_with(TEXT_PREFIX))?))
    });
    let texts: Vec<_> = texts.collect();
    let is_code =
        |section| sections.section_name(LE, section).is_ok_and(|it| it.starts_with(b".text."));
    if texts.is_empty() && sections.iter().any(is_code) {
        let message = format!("the cubin carries no PTX, which the software GPU runs; {REMEDY}");
        return Err(Error::new(ErrorKind::IncompatibleImage, message));
    }
    // Sections that overlap would be copied many times.
    if texts.iter().map(|(_, text)| text.len()).sum::<usize>() > cubin.len() {
        return Err(damaged("its sections of PTX overlap"));
    }
    Ok(texts)
}

/// The texts, each with a map to the source that is worked out only if it is asked.
pub(crate) fn texts(cubin: &[u8]) -> Result<Vec<Ptx>> {
    let (_, table) = whole_elf(cubin)?;
    let [to_ptx, to_source] = [".nv_debug_line_sass", ".debug_line"]
        .map(|name| relocated(cubin, &table, name).unwrap_or_default());
    let tables = Arc::new(LazyLock::new(move || (rows(&to_ptx), rows(&to_source))));
    let text = |(name, bytes): (&str, &[u8])| {
        let text = String::from_utf8_lossy(bytes).into_owned();
        let lines = (1..).zip(text.split(['\0', '\n']));
        let blanks: Vec<u32> = lines.filter(|it| it.1.trim().is_empty()).map(|it| it.0).collect();
        let (name, tables) = (name.to_owned(), Arc::clone(&tables));
        let map = LazyLock::new(move || SourceLines::join(&name, blanks, &tables.0, &tables.1));
        Ptx { text, source_map: Some(Box::new(move |line| map.source_of(line))) }
    };
    Ok(sections(cubin)?.into_iter().map(text).collect())
}

/// A copy of a line table in which every section of code has 4 GiB of addresses to itself.
fn relocated(cubin: &[u8], sections: &SectionTable<'_, Header>, name: &str) -> Option<Vec<u8>> {
    let (index, section) = sections.section_by_name(LE, name.as_bytes())?;
    let mut table = section.data(LE, cubin).ok()?.to_vec();
    let symbols = sections.symbols(LE, cubin, object::elf::SHT_SYMTAB).ok()?;
    for list in sections.iter().filter(|it| it.sh_info(LE) as usize == index.0).take(2) {
        let plain = list.rel(LE, cubin).ok()?.map_or(&[][..], |found| found.0);
        let added = list.rela(LE, cubin).ok()?.map_or(&[][..], |found| found.0);
        let plain = plain.iter().map(|it| (it.r_type(LE), it.r_offset(LE), it.r_sym(LE), None));
        let added = added.iter().map(|it| {
            (
                it.r_type(LE, false),
                Rela::r_offset(it, LE),
                it.r_sym(LE, false),
                Some(it.r_addend(LE)),
            )
        });
        for (_, offset, symbol, addend) in
            plain.chain(added).filter(|it| it.0.0 == super::cubin::ADDRESS_64)
        {
            let symbol = symbols.symbol(SymbolIndex(symbol as usize)).ok()?;
            let place = table.get_mut(offset as usize..)?.first_chunk_mut()?;
            let start = u64::from(symbol.st_shndx(LE).0) << 32 | symbol.st_value(LE);
            let addend = addend.unwrap_or(i64::from_le_bytes(*place));
            *place = start.wrapping_add_signed(addend).to_le_bytes();
        }
    }
    Some(table)
}

/// A file, a line and a column.
type Place = (Arc<str>, u32, u32);
/// The place of the code from each address on. It is `None` after the end of a function.
type Rows = BTreeMap<u64, Option<Place>>;

/// As many rows as are whole.
fn rows(table: &[u8]) -> Rows {
    let (section, mut rows, mut offset) =
        (DebugLine::new(table, gimli::LittleEndian), Rows::new(), 0);
    while let Ok(program) = section.program(DebugLineOffset(offset), 8, None, None) {
        offset += program.header().unit_length()
            + usize::from(program.header().format().initial_length_size());
        let (mut machine, mut files) = (program.rows(), HashMap::new());
        while let Ok(Some((header, row))) = machine.next_row() {
            let file = files.entry(row.file_index()).or_insert_with(|| {
                let text = |value| match value {
                    gimli::AttributeValue::String(text) => {
                        Some(gimli::EndianSlice::to_string_lossy(&text))
                    }
                    _ => None,
                };
                let file = row.file(header)?;
                let folder = file.directory(header).and_then(text).unwrap_or_default();
                Some(Arc::from(Path::new(&*folder).join(&*text(file.path_name())?).to_str()?))
            });
            let column = match row.column() {
                gimli::ColumnType::Column(column) => column.get() as u32,
                gimli::ColumnType::LeftEdge => 0,
            };
            let line = row
                .line()
                .and_then(|it| u32::try_from(it.get()).ok())
                .filter(|_| !row.end_sequence());
            let place = file.clone().zip(line).map(|(file, line)| (file, line, column));
            // One function may start where another ends.
            if !row.end_sequence() || !rows.contains_key(&row.address()) {
                rows.insert(row.address(), place);
            }
        }
    }
    rows
}

struct SourceLines {
    /// The blank lines of the PTX. What lies between two of them had one `.loc`.
    blanks: Vec<u32>,
    /// By the number of blank lines before the run.
    runs: HashMap<usize, Place>,
}

impl SourceLines {
    /// The tables disagree about an instruction that `ptxas` has moved, so each run takes the place
    /// that most of its machine code has.
    fn join(name: &str, blanks: Vec<u32>, to_ptx: &Rows, to_source: &Rows) -> Self {
        let mut votes = BTreeMap::<_, u32>::new();
        for (address, place) in to_ptx {
            if let Some((_, line, _)) = place.as_ref().filter(|place| place.0.ends_with(name))
                && let Some((_, Some(source))) = to_source.range(..=address).next_back()
            {
                *votes
                    .entry((blanks.partition_point(|blank| blank < line), source))
                    .or_default() += 1;
            }
        }
        let mut votes = Vec::from_iter(votes);
        votes.sort_by_key(|&(_, count)| count);
        Self {
            blanks,
            runs: votes.into_iter().map(|((run, place), _)| (run, place.clone())).collect(),
        }
    }

    fn source_of(&self, line: u32) -> Option<Source> {
        let (file, line, column) =
            self.runs.get(&self.blanks.partition_point(|&blank| blank < line))?;
        Some(Source { file: file.to_string(), line: *line, column: *column })
    }
}
