//! Launches, with 22's block of arguments or 23's list of them, and the queries about their size.

use std::ops::Range;

use davit::{Arguments, Grid, Kernel, Queue};

use super::abi::{Handle, In, LaunchProperty, LaunchSize, Out};
use super::devices::Place;
use super::enums::LaunchPropertyType;
use super::failure::{Code, Outcome};
use super::profile::{self, Work};
use super::session;

/// Far more than any GPU takes. Arguments are copied, so a wild size must be refused before that.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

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

pub(super) fn max_cooperative_groups(
    device: Handle,
    kernel: Handle,
    size: In<LaunchSize>,
    out: Out<u32>,
) -> Outcome {
    let place = Place::of(device)?;
    let kernel = session::read().kernel(kernel, place)?;
    let grid = grid(size.read("the launch size")?)?;
    out.set(|| Ok(kernel.max_cooperative_groups(&grid)?))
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

/// A launch that lacks only its arguments.
struct Launch {
    queue: Option<Queue>,
    kernel: Kernel,
    grid: Grid,
}

impl Launch {
    fn new(queue: Handle, device: Handle, kernel: Handle, size: In<LaunchSize>) -> Outcome<Self> {
        let place = Place::of(device)?;
        let session = session::read();
        let (queue, kernel) = (session.optional_queue(queue)?, session.kernel(kernel, place));
        drop(session);
        queue.iter().try_for_each(|entry| place.require_home("the queue", entry.place))?;
        let (kernel, grid) = (kernel?, grid(size.read("the launch size")?)?);
        Ok(Self { queue: queue.map(|entry| entry.queue), kernel, grid })
    }

    fn start(&self, arguments: Arguments<'_>) -> Outcome {
        let Self { queue, kernel, grid } = self;
        let device = kernel.program().device();
        // SAFETY: a C caller answers for its kernel and arguments; frees wait for queued work.
        Ok(profile::work(device, queue.as_ref(), Work::Launch(kernel.name()), || unsafe {
            match queue {
                Some(queue) => queue.launch_raw(kernel, grid, arguments),
                None => kernel.run(grid, arguments),
            }
        })?)
    }
}

fn within_limit(bytes: usize) -> Outcome {
    if bytes > MAX_ARGUMENT_BYTES {
        return Code::InvalidSize
            .fail(format!("{bytes} bytes of arguments are more than {MAX_ARGUMENT_BYTES}"));
    }
    Ok(())
}

pub(super) fn launch_block(
    queue: Handle,
    device: Handle,
    kernel: Handle,
    block: In<u8>,
    bytes: usize,
    size: In<LaunchSize>,
) -> Outcome {
    let launch = Launch::new(queue, device, kernel, size)?;
    if bytes == 0 {
        return launch.start(Arguments::Block(&[]));
    }
    if block.is_null() {
        return Code::InvalidArgument
            .fail(format!("there are {bytes} bytes of arguments, but their pointer is null"));
    }
    within_limit(bytes)?;
    launch.start(Arguments::Block(block.slice(bytes, "the arguments")?))
}

#[allow(clippy::too_many_arguments, reason = "the header's signature")]
pub(super) fn launch_list(
    queue: Handle,
    device: Handle,
    kernel: Handle,
    size: In<LaunchSize>,
    properties: In<LaunchProperty>,
    count: usize,
    values: In<In<u8>>,
    sizes: In<usize>,
) -> Outcome {
    let mut launch = Launch::new(queue, device, kernel, size)?;
    for LaunchProperty { kind, data } in properties.properties() {
        let LaunchPropertyType::IsCooperative = LaunchPropertyType::of(kind)?;
        launch.grid.is_cooperative = data.read("a property's value")? != 0;
    }
    if values.is_null() != sizes.is_null() || (count > 0 && values.is_null()) {
        return Code::InvalidArgument
            .fail("the arguments need both a list of pointers and a list of sizes");
    }
    let parameters = launch.kernel.parameters();
    if let Some(wanted) = parameters.map(<[_]>::len).filter(|&wanted| wanted != count) {
        return Code::InvalidArgument.fail(format!(
            "`{}` has {wanted} parameters, and {count} were given",
            launch.kernel.name()
        ));
    }
    within_limit(count)?;
    let (values, sizes) = match count {
        0 => (&[][..], &[][..]),
        _ => (values.slice(count, "the arguments")?, sizes.slice(count, "their sizes")?),
    };
    within_limit(sizes.iter().fold(0, |sum, &bytes| bytes.saturating_add(sum)))?;
    let values = values.iter().zip(sizes).map(|(value, &bytes)| value.slice(bytes, "an argument"));
    let values: Vec<_> = values.collect::<Outcome<_>>()?;

    if let Some(parameters) = parameters {
        launch.start(Arguments::Block(&pack(&values, parameters, launch.kernel.argument_bytes())?))
    } else if launch.kernel.program().device().capabilities().runs_host_code {
        launch.start(Arguments::Block(&pack(&values, &naturally_aligned(sizes), None)?))
    } else {
        // The driver knows the layout and does not tell it, but takes words one by one.
        launch.start(Arguments::Words(&values.into_iter().map(word).collect::<Outcome<Vec<_>>>()?))
    }
}

fn pack(values: &[&[u8]], parameters: &[Range<usize>], bytes: Option<usize>) -> Outcome<Vec<u8>> {
    let end = parameters.iter().map(|parameter| parameter.end).chain(bytes).max().unwrap_or(0);
    within_limit(end)?;
    let mut block = vec![0; end];
    for (number, (value, parameter)) in (1..).zip(values.iter().zip(parameters)) {
        if value.len() != parameter.len() {
            let (given, wanted) = (value.len(), parameter.len());
            return Code::InvalidArgument.fail(format!(
                "argument {number} has {given} bytes, and its parameter has {wanted}"
            ));
        }
        block[parameter.clone()].copy_from_slice(value);
    }
    Ok(block)
}

/// For a CPU kernel that does not describe its parameters: each is aligned as a scalar of its size would be.
fn naturally_aligned(sizes: &[usize]) -> Vec<Range<usize>> {
    let place = |end: &mut usize, &bytes: &usize| {
        let start = end.next_multiple_of(1 << bytes.trailing_zeros().min(3));
        *end = start + bytes;
        Some(start..*end)
    };
    sizes.iter().scan(0, place).collect()
}

fn word(value: &[u8]) -> Outcome<u64> {
    let mut word = [0; 8];
    let Some(start) = word.get_mut(..value.len()) else {
        return Code::Unsupported.fail("the driver does not describe this kernel's parameters, so none can have more than 8 bytes");
    };
    start.copy_from_slice(value);
    Ok(u64::from_le_bytes(word))
}
