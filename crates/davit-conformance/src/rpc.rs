//! Checks of calls from kernels to the host. The counts are low, since a round trip can take
//! milliseconds where a driver's threads and the server share cores.

use std::os::unix::ffi::OsStrExt;
use std::sync::Once;

use davit::{Args, ErrorKind, Grid, Kernel, MemoryKind, Port, Reply, Result};

use crate::{Bench, Checks, refused, same, wrong};

pub(crate) const CHECKS: Checks = &[
    ("rpc callbacks", callbacks),
    ("rpc byte streams", streams),
    ("rpc printf and files", files),
    ("rpc malloc and host calls", heap),
    ("rpc unknown opcode", unknown_opcode),
];

const SQUARE: u32 = 0x7400_0001;
const REVERSE: u32 = 0x7400_0002;
const UNKNOWN: u32 = 0x7400_0003;

fn answer(port: &mut Port<'_>) -> Result<Reply> {
    match port.opcode() {
        SQUARE => port.reply(|packet| packet[0] *= packet[0])?,
        REVERSE => {
            let mut streams = port.receive_bytes()?;
            streams.iter_mut().for_each(|stream| stream.reverse());
            port.send_bytes(&streams)?;
        }
        _ => return Ok(Reply::NotMine),
    }
    Ok(Reply::Handled)
}

fn kernel(bench: &Bench, name: &str) -> Result<Kernel> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| davit::platforms().iter().for_each(|p| p.register_rpc_callback(answer)));
    let program = bench.load(bench.images()?.rpc)?;
    // A driver that cannot find the client cannot connect it, and says so here.
    program.symbol("__llvm_rpc_client")?;
    program.kernel(name)
}

fn callbacks(bench: &Bench) -> Result<()> {
    let ask = kernel(bench, "ask")?;
    let answers = bench.device.buffer::<u64>(MemoryKind::Device, 80)?;
    let args = Args::new().value(SQUARE).buffer(&answers);
    // SAFETY: the arguments match, and there is an element for each work-item.
    unsafe { ask.run(&Grid::new([1], [3]), args.as_arguments()) }?;
    same(&bench.queue.read(answers.slice(..4)?)?, [0, 1, 4, 0])?;
    bench.launch(&ask, Grid::new([2], [40]), args)?;
    same(&bench.queue.read(&answers)?, (0..80).map(|id| id * id))
}

fn streams(bench: &Bench) -> Result<()> {
    let row = Vec::from_iter(0..=255_u8);
    let rows = bench.device.buffer_from(&row.repeat(10))?;
    bench.launch(
        &kernel(bench, "exchange")?,
        Grid::new([2], [5]),
        Args::new().value(REVERSE).buffer(&rows),
    )?;
    let expected = (0..10).flat_map(|id| row[..25 * id].iter().rev().chain(&row[25 * id..]));
    same(&bench.queue.read(&rows)?, expected.copied())
}

fn files(bench: &Bench) -> Result<()> {
    const EXPECTED: &[u8] = b"-7 seven 1099511627776 x|end\0";
    let file = tempfile::NamedTempFile::new()
        .map_err(|cause| wrong(format!("no temporary file: {cause}")))?;
    let path = bench.device.buffer_from(&[file.path().as_os_str().as_bytes(), b"\0"].concat())?;
    let text = bench.device.buffer::<u8>(MemoryKind::Device, 64)?;
    bench.launch(
        &kernel(bench, "print_to_file")?,
        Grid::SINGLE,
        Args::new().buffer(&path).buffer(&text),
    )?;
    same(&bench.queue.read(text.slice(..EXPECTED.len())?)?, EXPECTED.iter().copied())
}

fn heap(bench: &Bench) -> Result<()> {
    extern "C" fn add_100(value: &u64) -> u64 {
        value + 100
    }
    let out = bench.device.buffer::<u64>(MemoryKind::Device, 4)?;
    let args = Args::new().value(add_100 as extern "C" fn(&u64) -> u64 as usize).buffer(&out);
    let use_heap = kernel(bench, "use_heap")?;
    // Blocks that earlier checks have freed would hide a driver that cannot allocate for a kernel.
    bench.device.release_cached_memory();
    bench.launch(&use_heap, Grid::new([2], [2]), args)?;
    same(&bench.queue.read(&out)?, 100..104)
}

fn unknown_opcode(bench: &Bench) -> Result<()> {
    let exchange = kernel(bench, "exchange")?;
    let rows = bench.device.buffer::<u8>(MemoryKind::Device, 6 * 256)?;
    let launch = |opcode| {
        bench.launch(&exchange, Grid::new([2], [3]), Args::new().value(opcode).buffer(&rows))
    };
    launch(UNKNOWN)?;
    refused(bench.queue.synchronize(), ErrorKind::KernelFault, "0x74000003")?;
    launch(REVERSE)
}
