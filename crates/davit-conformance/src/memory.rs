//! Checks of memory and transfers. They need no kernels.

use davit::{ErrorKind, MemoryKind, Pod, Result};

use crate::{Bench, Checks, refused, require, same};

pub(crate) const CHECKS: Checks = &[
    ("device memory", |bench| round_trip(bench, MemoryKind::Device)),
    ("host memory", |bench| round_trip(bench, MemoryKind::Host)),
    ("managed memory", |bench| round_trip(bench, MemoryKind::Managed)),
    ("registered memory", registered),
    ("alignment", alignment),
    ("fill patterns", fills),
    ("strided copy", strided),
    ("large copy", large),
    ("bad sizes", bad_sizes),
];

fn round_trip(Bench { device, queue, .. }: &Bench, kind: MemoryKind) -> Result<()> {
    let (mut first, second) = (device.buffer::<u32>(kind, 1000)?, device.buffer(kind, 500)?);
    same(&queue.read(&first)?, [0; 1000])?;
    queue.write(&first, Vec::from_iter(0..1000))?;
    queue.copy(&second, first.slice(333..833)?)?;
    same(&queue.read(&second)?, 333..833)?;
    if kind == MemoryKind::Device {
        return Ok(());
    }
    same(first.host_slice()?, 0..1000)?;
    first.host_slice()?[5] = 77;
    same(&queue.read(first.slice(4..7)?)?, [4, 77, 6])
}

fn registered(Bench { device, queue, .. }: &Bench) -> Result<()> {
    let mut pinned = device.register(Vec::from_iter(0..5000_u32))?;
    let half = device.buffer(MemoryKind::Device, 2500)?;
    queue.copy(&half, pinned.slice(2500..)?)?;
    queue.copy(pinned.slice(..2500)?, &half)?;
    queue.synchronize()?;
    same(pinned.host_slice()?, (2500..5000).chain(2500..5000))
}

fn alignment(bench: &Bench) -> Result<()> {
    [1, 256, 4096, 1 << 16].into_iter().try_for_each(|align| {
        let memory = bench.device.allocate(MemoryKind::Device, 100, align)?;
        require(memory.address().is_multiple_of(align), "an allocation is not aligned as asked")
    })
}

fn fills(bench: &Bench) -> Result<()> {
    fn fill<const BYTES: usize>(Bench { device, queue, .. }: &Bench) -> Result<()>
    where
        [u8; BYTES]: Pod,
    {
        let (zero, pattern) = ([0; BYTES], std::array::from_fn(|at| at as u8 + 1));
        let buffer = device.buffer(MemoryKind::Device, 103)?;
        queue.fill(buffer.slice(1..102)?, pattern)?;
        same(&queue.read(&buffer)?, [zero].into_iter().chain([pattern; 101]).chain([zero]))
    }
    [fill::<1>, fill::<2>, fill::<3>, fill::<4>, fill::<8>, fill::<24>]
        .iter()
        .try_for_each(|fill| fill(bench))
}

fn strided(Bench { device, queue, .. }: &Bench) -> Result<()> {
    let from = device.buffer_from(&Vec::from_iter(0..1000_u16))?;
    // The second source's planes are no whole number of rows apart.
    for plane_stride in [100, 47] {
        let to = device.buffer(MemoryKind::Device, 24)?;
        let source = from.slice(11..)?.strided(10, plane_stride.into());
        queue.copy_strided(to.slice(..)?.strided(3, 12), source, [3, 4, 2])?;
        same(
            &queue.read(&to)?,
            (0..24).map(|at| 11 + at % 3 + at / 3 % 4 * 10 + at / 12 * plane_stride),
        )?;
    }
    let column = |index| from.slice(index..).map(|rest| rest.strided(10, 0));
    queue.copy_strided(column(9)?, column(0)?, [1, 100, 1])?;
    same(&queue.read(&from)?, (0..1000).map(|at| if at % 10 == 9 { at - 9 } else { at }))
}

fn large(Bench { device, queue, .. }: &Bench) -> Result<()> {
    let mut values = (0..=250).collect::<Vec<u8>>().repeat(70_001);
    let from = device.buffer_from(&values)?;
    let to = device.buffer(MemoryKind::Device, values.len() - 1)?;
    queue.copy(&to, from.slice(1..)?)?;
    values.remove(0);
    require(queue.read(&to)? == values, "a copy of 17 MB changed the data")
}

fn bad_sizes(Bench { device, queue, .. }: &Bench) -> Result<()> {
    refused(device.buffer::<u8>(MemoryKind::Device, 1 << 60), ErrorKind::OutOfMemory, "bytes")?;
    refused(device.buffer::<u64>(MemoryKind::Device, 1 << 62), ErrorKind::InvalidSize, "elements")?;
    let buffer = device.buffer::<u8>(MemoryKind::Device, 8)?;
    refused(buffer.slice(4..9), ErrorKind::InvalidSize, "out of range")?;
    refused(queue.write(&buffer, [0; 9]), ErrorKind::InvalidSize, "9 elements")?;
    refused(
        queue.copy(buffer.slice(..5)?, buffer.slice(3..)?),
        ErrorKind::InvalidArgument,
        "overlap",
    )?;
    let (low, high) = (buffer.slice(..4)?.strided(2, 0), buffer.slice(4..)?.strided(usize::MAX, 0));
    refused(queue.copy_strided(low, high, [1, 2, 1]), ErrorKind::InvalidSize, "does not fit")
}
