//! Finding the memory that a launch can reach: from its parameters and its image's variables,
//! along every aligned word that points into a live allocation.

use std::collections::{BTreeMap, HashMap};
use std::io;

use davit_omp::events::KernelRun;
use davit_omp::{Item, Label, Mapping, Role};
use davit_process::stderr::warn;

use crate::description::{CONVENTIONS, IMAGE, NO_TARGET};
use crate::image::Image;
use crate::{Block, BlockKind, Description, memory};

/// The live allocations of one device.
#[derive(Default)]
pub(crate) struct Allocations {
    by_address: BTreeMap<usize, Allocation>,
    /// The pointer to a section such as `a[100:50]` lies before it. From that to the section.
    bases: HashMap<usize, usize>,
}

struct Allocation {
    kind: BlockKind,
    bytes: usize,
    lead: usize,
    labels: Labels,
}

/// That of a mapping, then those of the few items before its own, which may hold its name.
type Labels = [Label; 5];

impl Allocations {
    /// `earlier` holds the construct's items before the one that made it.
    pub fn add_mapping(&mut self, mapping: &Mapping, earlier: &[Item]) {
        let mut labels = [mapping.name; _];
        labels[1..].iter_mut().zip(earlier.iter().rev()).for_each(|(label, it)| *label = it.name);
        let (bytes, lead) = (mapping.bytes(), mapping.begin.saturating_sub(mapping.base));
        let allocation = Allocation { kind: BlockKind::Mapped, bytes, lead, labels };
        if lead > 0 {
            self.bases.insert(mapping.device.wrapping_sub(lead), mapping.device);
        }
        self.by_address.insert(mapping.device, allocation);
    }

    pub fn add(&mut self, address: usize, bytes: usize) {
        let allocation =
            Allocation { kind: BlockKind::Allocated, bytes, lead: 0, labels: [Label::NONE; _] };
        self.by_address.insert(address, allocation);
    }

    /// Memory that the program got elsewhere is known only once it is associated.
    pub fn associate(&mut self, mapping: &Mapping) {
        if self.holder(mapping.device).is_none() {
            self.add_mapping(mapping, &[]);
        }
    }

    pub fn disassociate(&mut self, mapping: &Mapping) {
        if self.by_address.get(&mapping.device).is_some_and(|it| it.kind == BlockKind::Mapped) {
            self.remove(mapping.device);
        }
    }

    pub fn remove(&mut self, address: usize) {
        if let Some(Allocation { lead: lead @ 1.., .. }) = self.by_address.remove(&address) {
            self.bases.remove(&address.wrapping_sub(lead));
        }
    }

    pub fn has(&self, block: &Block) -> bool {
        self.by_address.get(&block.address).is_some_and(|it| it.bytes == block.bytes)
    }

    fn holder(&self, address: usize) -> Option<usize> {
        let (&start, allocation) = self.by_address.range(..=address).next_back()?;
        (address - start < allocation.bytes).then_some(start)
    }
}

struct Search<'a> {
    allocations: &'a Allocations,
    /// Memory of this launch or image alone, by address.
    own: BTreeMap<usize, Block>,
    image_span: [usize; 2],
    blocks: Vec<Block>,
    positions: HashMap<usize, usize>,
    names: HashMap<Labels, String>,
}

impl Search<'_> {
    fn holder(&self, address: usize) -> Option<usize> {
        let own = self.own.range(..=address).next_back();
        let own = own.filter(|(start, block)| address - *start < block.bytes);
        own.map(|(start, _)| *start).or_else(|| self.allocations.holder(address))
    }

    /// The position of the block that starts here, which is added if it is new.
    fn reach(&mut self, address: usize) -> usize {
        *self.positions.entry(address).or_insert_with(|| {
            self.blocks.push(self.own.get(&address).cloned().unwrap_or_else(|| {
                let Allocation { kind, bytes, lead, labels } =
                    self.allocations.by_address[&address];
                let name = self.names.entry(labels).or_insert_with(|| {
                    labels[0].text_after(labels[1..].iter().copied()).unwrap_or_default()
                });
                Block { kind, name: name.clone(), address, bytes, lead, ..Block::default() }
            }));
            self.blocks.len() - 1
        })
    }

    /// A word that could mean several blocks reaches them all, and belongs to the likeliest.
    fn target(&mut self, word: usize) -> usize {
        let holder = self.holder(word);
        let ended = word.checked_sub(1).filter(|_| holder.is_none()).and_then(|at| self.holder(at));
        let based = self.allocations.bases.get(&word).copied();
        let [holder, based, ended] = [holder, based, ended].map(|it| it.map(|at| self.reach(at)));
        let starting = holder.filter(|&position| self.blocks[position].address == word);
        let is_in_image = (self.image_span[0]..self.image_span[1]).contains(&word);
        let image = is_in_image.then_some(IMAGE);
        starting.or(based).or(holder).or(image).or(ended).unwrap_or(NO_TARGET)
    }

    /// No word outside this range can be a pointer.
    fn bounds(&self) -> std::ops::RangeInclusive<usize> {
        let all = &self.allocations.by_address;
        let outermost = all.first_key_value().into_iter().chain(all.last_key_value());
        let edges = outermost.flat_map(|(at, it)| [*at, at + it.bytes]);
        let own = self.own.values().flat_map(|it| [it.address, it.address + it.bytes]);
        let others = self.allocations.bases.keys().chain(&self.image_span).copied();
        let edges = edges.chain(own).chain(others).filter(|&edge| edge != 0);
        let (low, high) =
            edges.fold((usize::MAX, 0), |(low, high), at| (at.min(low), at.max(high)));
        low..=high
    }
}

/// The block of a parameter that the table does not know: a private copy, or shared host memory.
fn own_block(item: &Item, value: usize) -> Option<Block> {
    let (kind, lead) = match item.role {
        Role::Private => (BlockKind::Private, item.begin.wrapping_sub(item.base)),
        Role::PrivatePointer => (BlockKind::Private, 0),
        Role::Map if value == item.base => (BlockKind::Mapped, item.begin.wrapping_sub(item.base)),
        _ => return None,
    };
    let (name, address) = (item.name.text().unwrap_or_default(), value.wrapping_add(lead));
    let block = Block { kind, name, address, bytes: item.bytes, lead, ..Block::default() };
    (item.bytes > 0).then_some(block)
}

/// Describes a launch that is about to start, but for its source and occurrence.
///
/// # Safety
/// The kernel has not started, and no allocation is freed meanwhile.
pub(crate) unsafe fn describe(
    run: &KernelRun<'_>,
    image: &Image,
    allocations: &Allocations,
) -> io::Result<Description> {
    let (kernel, device, launch) = (run.kernel.name(), image.program.device(), run.launch);
    let layout = image.layout(kernel);
    let globals: Vec<_> = layout.globals.iter().map(|block| block.address).collect();
    let parameters = run.parameters();
    let own = parameters.clone().filter_map(|(item, value)| own_block(item, value));
    let mut search = Search {
        allocations,
        own: own.chain(layout.globals).map(|block| (block.address, block)).collect(),
        image_span: layout.span,
        blocks: Vec::new(),
        positions: HashMap::new(),
        names: HashMap::new(),
    };

    let parameters = parameters.map(|(item, value)| {
        let first = value.wrapping_add(item.begin.wrapping_sub(item.base));
        let holder = search.holder(first).filter(|_| item.role != Role::Literal);
        let target = holder.map(|at| search.reach(at)).unwrap_or_else(|| search.target(value));
        if target == NO_TARGET && item.role == Role::Map && value != 0 {
            let name = item.name.text().map_or("a parameter".into(), |name| format!("`{name}`"));
            warn(&format!(
                "{name} of {kernel} points to memory that is not mapped, so is not recorded"
            ));
        }
        [value, target]
    });
    let parameters = parameters.collect();
    globals.into_iter().for_each(|address| _ = search.reach(address));

    let bounds = search.bounds();
    let mut next = 0;
    while let Some(&Block { address, bytes, .. }) = search.blocks.get(next) {
        let (mut pointers, mut done) = (Vec::new(), 0);
        let mut scan = |piece: &[u8]| {
            let words = memory::words(address + done, piece).filter(|(_, it)| bounds.contains(it));
            let targets = words.map(|(offset, word)| [done + offset, search.target(word)]);
            pointers.extend(targets.filter(|&[_, target]| target != NO_TARGET));
            done += piece.len();
            Ok(())
        };
        // SAFETY: the caller's promise.
        unsafe { memory::read_in_pieces(device, address, bytes, &mut scan) }?;
        search.blocks[next].pointers = pointers;
        next += 1;
    }

    Ok(Description {
        kernel: kernel.into(),
        backend: device.platform().backend().name().into(),
        architecture: device.info().architecture.clone(),
        device: run.execution.device,
        image_checksum: image.checksum,
        image_span: layout.span,
        kernel_address: layout.kernel_address,
        convention: CONVENTIONS.iter().take_while(|it| **it != Some(launch.convention)).count(),
        teams: launch.teams,
        threads: launch.threads,
        trip_count: launch.trip_count,
        shared_bytes: launch.shared_bytes,
        flags: launch.flags.bits(),
        parameters,
        callees: image.callees.clone(),
        blocks: search.blocks,
        ..Description::default()
    })
}
