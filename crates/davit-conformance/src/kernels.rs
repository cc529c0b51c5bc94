//! Checks of programs, launches and symbols.

use davit::{Args, Destination, ErrorKind, Grid, MemoryKind, Result, SymbolKind};

use crate::{Bench, Checks, refused, require, same};

pub(crate) const CHECKS: Checks = &[
    ("blocking launch", blocking),
    ("grid positions", positions),
    ("argument layout", arguments),
    ("places of parameters", described_parameters),
    ("barriers", barriers),
    ("dynamic shared memory", dynamic_shared_memory),
    ("atomics and occupancy", occupancy),
    ("cooperative launch", cooperation),
    ("kernels on host memory", host_memory),
    ("global variables", globals),
    ("function addresses", functions),
    ("bad launches", bad_launches),
    ("truncated images", truncated_images),
];

fn blocking(bench: &Bench) -> Result<()> {
    let values = bench.device.buffer_from(&[1_u32, 2, 3, 4])?;
    let args = Args::new().value(10_u32).buffer(values.slice(1..)?);
    // SAFETY: the arguments match, and there is an element for each work-item.
    unsafe { bench.kernel("add")?.run(&Grid::new([2], [1]), args.as_arguments()) }?;
    same(&bench.queue.read(&values)?, [1, 12, 13, 4])
}

fn positions(bench: &Bench) -> Result<()> {
    let locate = bench.kernel("locate")?;
    for grid in [Grid::new([300], [3]), Grid::new([3, 5], [4, 2]), Grid::new([2, 3, 5], [5, 3, 2])]
    {
        let Grid { groups, group_size, .. } = grid;
        let [width, height, depth] = [0, 1, 2].map(|axis| groups[axis] * group_size[axis]);
        let items = width * height * depth;
        let out = bench.device.buffer::<u32>(MemoryKind::Device, 12 * items as usize)?;
        bench.launch(&locate, grid, Args::new().buffer(&out))?;
        let expected = (0..items).flat_map(|item| {
            let global = [item % width, item / width % height, item / width / height];
            let local = [0, 1, 2].map(|axis| global[axis] % group_size[axis]);
            let group = [0, 1, 2].map(|axis| global[axis] / group_size[axis]);
            [local, group, group_size, groups].concat()
        });
        same(&bench.queue.read(&out)?, expected)?;
    }
    Ok(())
}

fn arguments(bench: &Bench) -> Result<()> {
    let out = bench.device.buffer::<u64>(MemoryKind::Device, 5)?;
    let args = Args::new().value(200_u8).value(u64::MAX - 1).value(60_000_u16).value(12.0_f32);
    bench.launch(&bench.kernel("echo")?, Grid::SINGLE, args.buffer(&out).value(9_u32))?;
    same(&bench.queue.read(&out)?, [200, u64::MAX - 1, 60_000, 12, 9])
}

fn barriers(bench: &Bench) -> Result<()> {
    let values = bench.device.buffer_from(&Vec::from_iter(0..64 * 200_u32))?;
    let sums = bench.device.buffer::<u32>(MemoryKind::Device, 200)?;
    let args = Args::new().buffer(&values).buffer(&sums);
    bench.launch(&bench.kernel("sum_groups")?, Grid::new([200], [64]), args)?;
    same(&bench.queue.read(&sums)?, (0..200).map(|group| (64 * group..64 * (group + 1)).sum()))
}

fn dynamic_shared_memory(bench: &Bench) -> Result<()> {
    let values = bench.device.buffer_from(&Vec::from_iter(0..50 * 30_u32))?;
    let grid = Grid::new([30], [50]).with_shared_bytes(50 * size_of::<u32>());
    bench.launch(&bench.kernel("reverse_groups")?, grid, Args::new().buffer(&values))?;
    same(
        &bench.queue.read(&values)?,
        (0..30).flat_map(|group| (50 * group..50 * (group + 1)).rev()),
    )
}

fn occupancy(bench: &Bench) -> Result<()> {
    let count = bench.kernel("count")?;
    let best = count.best_group_items(0)?;
    require((1..=count.max_group_items()).contains(&best), "the best group size is not allowed")?;
    let total = bench.device.buffer_from(&[0_u32])?;
    bench.launch(&count, Grid::new([37], [best]), Args::new().buffer(&total))?;
    same(&bench.queue.read(&total)?, [37 * best])
}

fn cooperation(bench: &Bench) -> Result<()> {
    let (count, total) = (bench.kernel("count")?, bench.device.buffer_from(&[0_u32])?);
    let launch = |groups| {
        bench.launch(&count, Grid::new([groups], [32]).cooperative(), Args::new().buffer(&total))
    };
    if !bench.device.info().has_cooperative_launch {
        let is_refused = launch(1).is_err_and(|cause| cause.kind() == ErrorKind::Unsupported);
        return require(is_refused, "a launch that the device cannot make is not refused");
    }
    let most = count.max_cooperative_groups(&Grid::new([1], [32]))?;
    refused(launch(most + 1), ErrorKind::InvalidSize, "at once")?;
    launch(most)?;
    same(&bench.queue.read(&total)?, [32 * most])
}

fn described_parameters(bench: &Bench) -> Result<()> {
    let add = bench.kernel("add")?;
    add.parameters().map_or(Ok(()), |parameters| same(parameters, [0..4, 8..16]))
}

fn host_memory(bench: &Bench) -> Result<()> {
    let add = bench.kernel("add")?;
    [MemoryKind::Host, MemoryKind::Managed].into_iter().try_for_each(|kind| {
        let mut values = bench.device.buffer::<u32>(kind, 64)?;
        values.host_slice()?.fill(5);
        bench.queue.prefetch(&values, Destination::Device)?;
        bench.launch(&add, Grid::new([4], [16]), Args::new().value(2_u32).buffer(&values))?;
        bench.queue.prefetch(&values, Destination::Host)?;
        bench.queue.synchronize()?;
        same(values.host_slice()?, [7; 64])
    })
}

fn globals(bench: &Bench) -> Result<()> {
    let image = bench.images()?.symbols;
    let (program, other) = (bench.load(image)?, bench.load(image)?);
    let table = program.global::<u32>("table")?;
    bench.queue.write(table.slice(..1)?, [50])?;
    bench.launch(&program.kernel("double_table")?, Grid::new([1], [4]), Args::new())?;
    same(&bench.queue.read(&table)?, [100, 4, 6, 8])?;
    same(&bench.queue.read(&other.global::<u32>("table")?)?, [1, 2, 3, 4])?;
    refused(program.symbol("no_such_name"), ErrorKind::NotFound, "no_such_name")
}

fn functions(bench: &Bench) -> Result<()> {
    let program = bench.load(bench.images()?.symbols)?;
    let (variable, function) = (program.symbol("table")?, program.symbol("twice")?);
    same(&[variable.kind, function.kind], [SymbolKind::Variable, SymbolKind::Function])?;
    require(
        function.address != 0 && function.address != variable.address,
        "a function has no address",
    )
}

fn bad_launches(bench: &Bench) -> Result<()> {
    let nothing = bench.kernel("nothing")?;
    refused(nothing.program().kernel("no_such_name"), ErrorKind::NotFound, "no_such_name")?;
    let too_large = Grid::new([1], [nothing.max_group_items() + 1]);
    for grid in [
        Grid::new([0], [1]),
        Grid::new([1, 1], [1, 0]),
        too_large,
        Grid::SINGLE.with_shared_bytes(1 << 40),
    ] {
        refused(bench.launch(&nothing, grid, Args::new()), ErrorKind::InvalidSize, "nothing")?;
    }
    bench.launch(&nothing, Grid::SINGLE, Args::new())
}

fn truncated_images(bench: &Bench) -> Result<()> {
    let image = bench.images()?.compute;
    [0, 3, 19, 64].into_iter().try_for_each(|bytes| {
        let kernel = bench.load(&image[..bytes]).and_then(|program| program.kernel("add"));
        require(kernel.is_err(), "an image that was cut short gave a kernel")
    })
}
