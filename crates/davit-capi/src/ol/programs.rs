//! Programs, their symbols, and launches.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Arc;

use davit::{Arguments, Grid, Kernel, Program, Symbol};

use super::abi::{Handle, In, LaunchSize, Out};
use super::devices::Place;
use super::enums::SymbolKind;
use super::failure::{Code, Outcome};
use super::profile::{self, Work};
use super::session::{self, Session};

/// Far more than any GPU takes. A block is copied, so a wild size must be refused before that.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

pub(super) struct ProgramEntry {
    program: Program,
    place: Place,
    /// By kind and name, so that asking again gives the same handle.
    symbols: BTreeMap<(SymbolKind, String), Handle>,
}

pub(super) struct SymbolEntry {
    pub(super) target: Target,
    place: Place,
}

pub(super) enum Target {
    Kernel(Kernel),
    Variable(Symbol),
}

pub(super) fn is_valid(device: Handle, image: In<u8>, bytes: usize, out: Out<bool>) -> Outcome {
    let (place, image) = (Place::of(device)?, image.slice(bytes, "the image")?);
    out.set(|| Ok(place.device()?.check_image(image).is_ok()))
}

pub(super) fn create(device: Handle, image: In<u8>, bytes: usize, out: Out<Handle>) -> Outcome {
    let (place, image) = (Place::of(device)?, image.slice(bytes, "the image")?);
    out.set(|| {
        // SAFETY: a C caller answers for its device code.
        let program = unsafe { place.device()?.load(image) }?;
        Ok(session::write().programs.insert(ProgramEntry {
            program,
            place,
            symbols: BTreeMap::new(),
        }))
    })
}

pub(super) fn destroy(handle: Handle) -> Outcome {
    let mut session = session::write();
    let ProgramEntry { program, symbols, .. } = session.programs.remove(handle)?;
    let program = Arc::new(program);
    let symbols: Vec<_> =
        symbols.into_values().flat_map(|symbol| session.symbols.remove(symbol)).collect();
    for entry in &symbols {
        if let Target::Variable(symbol) = &entry.target {
            session.ranges.remove_variable(symbol, &program);
        }
    }
    drop(session);
    drop(symbols);
    session::release_after_queued_work(program);
    Ok(())
}

pub(super) fn symbol(handle: Handle, name: In<c_char>, kind: u32, out: Out<Handle>) -> Outcome {
    let (program, place) =
        session::read().programs.get(handle).map(|e| (e.program.clone(), e.place))?;
    let name = name.text("the name")?.to_string_lossy();
    out.set(|| {
        let kind = SymbolKind::of(kind)?;
        let key = (kind, name.to_string());
        if let Some(&known) = session::read().programs.get(handle)?.symbols.get(&key) {
            return Ok(known);
        }
        let target = match kind {
            SymbolKind::Kernel => Target::Kernel(program.kernel(&name)?),
            SymbolKind::GlobalVariable => Target::Variable(program.symbol(&name)?),
        };
        let Session { programs, symbols, ranges, .. } = &mut *session::write();
        Ok(*programs.get_mut(handle)?.symbols.entry(key).or_insert_with(|| {
            if let Target::Variable(symbol) = &target {
                ranges.add_variable(place, symbol);
            }
            symbols.insert(SymbolEntry { target, place })
        }))
    })
}

impl Session {
    fn kernel(&self, handle: Handle, place: Place) -> Outcome<Kernel> {
        let entry = self.symbols.get(handle)?;
        let Target::Kernel(kernel) = &entry.target else {
            return Code::SymbolKind.fail("the symbol is a global variable, not a kernel");
        };
        place.require_home("the kernel", entry.place)?;
        Ok(kernel.clone())
    }
}

/// `olCalculateOptimalOccupancy`. The header defines its shared memory as that of each work-item, so
/// the device's total also bounds the size of a group.
pub(super) fn occupancy(
    device: Handle,
    kernel: Handle,
    item_bytes: usize,
    out: Out<usize>,
) -> Outcome {
    let place = Place::of(device)?;
    let kernel = session::read().kernel(kernel, place)?;
    out.set(|| {
        let room = place.device()?.info().shared_memory_bytes.checked_div(item_bytes);
        let most = (kernel.best_group_items(0)? as usize).min(room.unwrap_or(usize::MAX)).max(1);
        Ok(most.min(kernel.best_group_items(most * item_bytes)? as usize))
    })
}

pub(super) fn launch(
    queue: Handle,
    device: Handle,
    kernel: Handle,
    block: In<u8>,
    bytes: usize,
    size: In<LaunchSize>,
) -> Outcome {
    let place = Place::of(device)?;
    let session = session::read();
    let (queue, kernel) = (session.optional_queue(queue)?, session.kernel(kernel, place));
    drop(session);
    queue.iter().try_for_each(|entry| place.require_home("the queue", entry.place))?;
    let (kernel, grid) = (kernel?, grid(size.read("the launch size")?)?);
    let arguments = Arguments::Block(match bytes {
        0 => &[],
        _ if block.is_null() => {
            return Code::InvalidArgument
                .fail(format!("there are {bytes} bytes of arguments, but their pointer is null"));
        }
        _ if bytes > MAX_ARGUMENT_BYTES => {
            return Code::InvalidSize
                .fail(format!("{bytes} bytes of arguments are more than {MAX_ARGUMENT_BYTES}"));
        }
        _ => block.slice(bytes, "the arguments")?,
    });
    let (device, queue) = (kernel.program().device(), queue.as_ref().map(|entry| &entry.queue));
    // SAFETY: a C caller answers for its kernel and arguments; frees wait for queued work.
    Ok(profile::work(device, queue, Work::Launch(kernel.name()), || unsafe {
        match queue {
            Some(queue) => queue.launch_raw(&kernel, &grid, arguments),
            None => kernel.run(&grid, arguments),
        }
    })?)
}

fn grid(
    LaunchSize { dimensions, mut groups, mut group_size, shared_bytes }: LaunchSize,
) -> Outcome<Grid> {
    if !(1..=3).contains(&dimensions) {
        return Code::InvalidSize.fail(format!("a launch has 1 to 3 dimensions, not {dimensions}"));
    }
    for unused in groups[dimensions..].iter_mut().chain(&mut group_size[dimensions..]) {
        *unused = (*unused).max(1);
    }
    Ok(Grid::new(groups, group_size).with_shared_bytes(shared_bytes))
}
