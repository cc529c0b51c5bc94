//! A loaded image, and the variables in it that a kernel may read or write.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use davit::Program;
use davit_omp::{Entry, EntryKind, Mapping};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::description::Callee;
use crate::{Block, BlockKind, checksum};

pub(crate) struct Image {
    pub module: u64,
    pub program: Program,
    pub code: Vec<u8>,
    pub checksum: u64,
    /// The `declare target` variables that the host knows too.
    pub declared: Vec<Block>,
    pub callees: Vec<Callee>,
}

/// Where an image is, as one of its kernels sees it.
#[derive(Default)]
pub(crate) struct Layout {
    pub span: [usize; 2],
    pub kernel_address: usize,
    pub globals: Vec<Block>,
}

fn global(name: String, address: usize, bytes: usize) -> Block {
    Block { kind: BlockKind::Global, name, address, bytes, ..Block::default() }
}

/// Those of compilers and runtime libraries hold locks and handles that mean nothing elsewhere.
fn is_the_programs(symbol: &str) -> bool {
    const THEIRS: [&str; 5] = ["_ZN7Fortran", "_ZZN7Fortran", "_ZGVZN7Fortran", "_ZSt", "_QQ"];
    let is_reserved =
        symbol.starts_with(['.', '_']) && !symbol.starts_with("_Z") && !symbol.starts_with("_Q");
    !is_reserved
        && !THEIRS.iter().any(|prefix| symbol.starts_with(prefix))
        && !symbol.starts_with("completed.")
        && !symbol.ends_with(".cache.")
}

impl Image {
    pub fn new(
        module: u64,
        program: &Program,
        code: &[u8],
        variables: &[Mapping],
        entries: &[(Entry, String)],
    ) -> Self {
        let declared = variables.iter().map(|variable| {
            global(variable.name.text().unwrap_or_default(), variable.device, variable.bytes())
        });
        let callees = entries.iter().filter_map(|(entry, name)| {
            let bytes = match entry.kind {
                EntryKind::IndirectFunction => 0,
                EntryKind::VirtualTable => entry.bytes,
                _ => return None,
            };
            Some(Callee { symbol: name.clone(), host_address: entry.address, bytes })
        });
        let callees = callees.collect();
        let (program, declared) = (program.clone(), declared.collect());
        Self { module, program, code: code.into(), checksum: checksum(code), declared, callees }
    }

    pub fn layout(&self, kernel: &str) -> Layout {
        let mut layout = Layout::default();
        self.read_symbols(kernel, &mut layout);
        let all = layout.globals.drain(..).chain(self.declared.iter().cloned());
        let by_address: BTreeMap<_, _> = all.map(|block| (block.address, block)).collect();
        layout.globals = by_address.into_values().collect();
        if layout.kernel_address != 0 {
            for block in &mut layout.globals {
                block.distance = block.address.wrapping_sub(layout.kernel_address);
            }
        }
        layout
    }

    /// Finds the variables that the host has no entry for, such as `static` ones.
    fn read_symbols(&self, kernel: &str, layout: &mut Layout) -> Option<()> {
        let file = ElfFile64::<LittleEndian>::parse(&self.code[..]).ok()?;
        let mut bias = None;
        if self.program.device().capabilities().runs_host_code {
            let unloaded = file.dynamic_symbols().find(|symbol| symbol.name() == Ok(kernel))?;
            layout.kernel_address = self.program.symbol(kernel).ok()?.address;
            let start = layout.kernel_address.wrapping_sub(unloaded.address() as usize);
            let end = file.segments().map(|segment| segment.address() + segment.size()).max()?;
            (layout.span, bias) = ([start, start + end as usize], Some(start));
        }
        for symbol in file.symbols().filter(|s| s.kind() == SymbolKind::Data && s.size() > 0) {
            let section = symbol.section_index().and_then(|at| file.section_by_index(at).ok());
            let is_writable = section
                .is_some_and(|it| matches!(it.name(), Ok(".data" | ".bss" | ".ldata" | ".lbss")));
            let Some(name) = symbol.name().ok().filter(|n| is_writable && is_the_programs(n))
            else {
                continue;
            };
            let address = bias.map(|bias| bias + symbol.address() as usize);
            let address = address.or_else(|| Some(self.program.symbol(name).ok()?.address));
            layout
                .globals
                .extend(address.map(|at| global(name.into(), at, symbol.size() as usize)));
        }
        Some(())
    }
}
