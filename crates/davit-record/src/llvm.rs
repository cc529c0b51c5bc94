//! The files of `LIBOMPTARGET_RECORD`, and the runtime's half of `llvm-omp-kernel-replay` 22.
//!
//! LLVM's format has all memory in one arena, so the blocks are moved into one. A further file,
//! `.layout`, holds what that format cannot: which words are pointers, and which blocks are globals.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use davit::Device;
use davit_omp::StandaloneKernel;
use davit_process::stderr::warn;

use crate::image::Image;
use crate::moves::{Moves, Places};
use crate::tool_launch::{ToolLaunch, environment_position, from_layout, whole_arena};
use crate::{Block, BlockKind, Description, Replay, Result, format, memory};

/// Any address would do that numbers are unlikely to look like.
const ARENA_ADDRESS: usize = 0x7a5d_a000_0000;
/// A block keeps its address modulo this.
const ALIGNMENT: usize = 256;
const LONGEST_NAME: usize = 230;

/// A launch whose input has been written.
pub(crate) struct OpenLaunch {
    output: PathBuf,
    device: Device,
    description: Description,
    inputs: Vec<Vec<u8>>,
    offsets: Vec<usize>,
    moves: Moves,
    arena: Vec<u8>,
}

/// The tool takes a kernel's name for the name of its files.
fn is_file_name(kernel: &str) -> bool {
    let is_plain = |letter: char| !letter.is_control() && !matches!(letter, '/' | '"' | '\\');
    kernel.len() <= LONGEST_NAME && kernel.chars().all(is_plain)
}

fn json(it: &Description, arena_bytes: usize) -> String {
    let mut arguments: Vec<_> = it.parameters.iter().map(|&[value, _]| value as i64).collect();
    environment_position(it).inspect(|&at| arguments.insert(at, 0));
    let Description {
        kernel, trip_count, device, teams: [teams, ..], threads: [threads, ..], ..
    } = it;
    let (count, offsets) = (arguments.len(), vec![0; arguments.len()]);
    format!(
        "{{\"Name\": \"{kernel}\", \"NumArgs\": {count}, \"NumTeamsClause\": {teams}, \
         \"ThreadLimitClause\": {threads}, \"LoopTripCount\": {}, \"DeviceId\": {device}, \
         \"DeviceMemorySize\": {arena_bytes}, \"BumpAllocVAStart\": {ARENA_ADDRESS}, \
         \"ArgPtrs\": {arguments:?}, \"ArgOffsets\": {offsets:?}}}\n",
        *trip_count as i64
    )
}

/// The file appears whole or not at all.
fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let partial = path.with_file_name(format!(".davit-{}.partial", std::process::id()));
    let written = fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, path));
    written.inspect_err(|_| drop(fs::remove_file(&partial)))
}

impl OpenLaunch {
    /// `None` if the launch is passed over.
    ///
    /// # Safety
    /// The blocks are valid memory of the image's device.
    pub unsafe fn begin(
        folder: &Path,
        image: &Image,
        description: Description,
    ) -> io::Result<Option<Self>> {
        let (kernel, blocks) = (&description.kernel, &description.blocks);
        if !is_file_name(kernel) {
            warn(&format!(
                "{kernel:?} cannot name a file, so it is not recorded; use `davit record`"
            ));
            return Ok(None);
        }
        let path = |suffix| folder.join(format!("{kernel}.{suffix}"));
        fs::create_dir_all(folder)?;
        // Of several processes, the one that makes this file records the kernel.
        let mut layout_file = match File::create_new(path("layout")) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(cause),
            Ok(file) if !path("json").exists() => file,
            made => {
                made.iter().try_for_each(|_| fs::remove_file(path("layout")))?;
                let files = path("*");
                warn(&format!("{} is kept as it is; remove it to record again", files.display()));
                return Ok(None);
            }
        };

        let device = image.program.device();
        // SAFETY: the caller's promise.
        let inputs = blocks.iter().map(|it| unsafe { memory::read(device, it.address, it.bytes) });
        let inputs = inputs.collect::<io::Result<Vec<_>>>()?;
        let mut end = 0_usize;
        let offsets = blocks.iter().map(|block| {
            // The gap tells a pointer past the end of one block from one to the next.
            let start = (end + 1).next_multiple_of(ALIGNMENT) + block.address % ALIGNMENT;
            end = start + block.bytes;
            start
        });
        let offsets: Vec<_> = offsets.collect();
        let places = Places {
            blocks: offsets.iter().map(|at| ARENA_ADDRESS + at).collect(),
            image_shift: 0,
        };
        let moves = Moves::new(&description, &Places::as_recorded(&description), &places);

        let (mut arena, mut globals) = (vec![0; end.next_multiple_of(16)], Vec::new());
        let mut moved = description.clone();
        for (at, block) in moved.blocks.iter_mut().enumerate() {
            block.address = places.blocks[at];
            let input = moves.input(&block.pointers, &inputs[at]);
            arena[offsets[at]..][..block.bytes].copy_from_slice(&input);
            if let (BlockKind::Global, Ok(bytes)) = (block.kind, u32::try_from(block.bytes)) {
                globals
                    .extend([block.name.as_bytes(), &[0], &bytes.to_le_bytes(), &input].concat());
            }
        }
        moved.parameters.iter_mut().for_each(|parameter| parameter[0] = moves.carry(*parameter));

        let mut layout = Vec::new();
        format::write_head(&mut layout, &moved)?;
        let json = json(&moved, arena.len()).into_bytes();
        // The tool starts from the last, so a launch without it is never half read.
        let files =
            [("image", &image.code), ("memory", &arena), ("globals", &globals), ("json", &json)];
        let write_all = || files.iter().try_for_each(|(it, bytes)| write_whole(&path(it), bytes));
        let written = layout_file.write_all(&layout).and_then(|()| write_all());
        written.inspect_err(|_| drop(fs::remove_file(path("layout"))))?;
        let output = path("original.output");
        Ok(Some(Self { output, device, description, inputs, offsets, moves, arena }))
    }

    /// # Safety
    /// The blocks that `is_live` accepts are still valid. The others count as unchanged.
    pub unsafe fn finish(mut self, is_live: impl Fn(&Block) -> bool) -> io::Result<()> {
        for (at, block) in self.description.blocks.iter().enumerate().filter(|(_, it)| is_live(it))
        {
            let output = &mut self.arena[self.offsets[at]..][..block.bytes];
            // SAFETY: the caller's promise.
            unsafe { memory::read_into(self.device, block.address, output) }?;
            self.moves.output(at, &block.pointers, &self.inputs[at], output);
        }
        write_whole(&self.output, &self.arena)
    }
}

/// Runs the tool's kernel. Its files are in the working directory.
///
/// # Safety
/// The recording is trusted, since its code runs.
pub unsafe fn replay_for_tool(launch: &ToolLaunch<'_>) -> Result<()> {
    // SAFETY: the tool never unregisters its module.
    let kernel = unsafe { StandaloneKernel::find(launch.key, launch.device) }?;
    let name = kernel.kernel().name();
    let output_path = format!("{name}.replay.output");
    let mut description = match fs::read(format!("{name}.layout")) {
        Ok(file) => {
            from_layout(&file, launch).map_err(|cause| format!("{name}.layout: {cause}"))?
        }
        Err(_) => whole_arena(launch)?,
    };
    description.trip_count = launch.trip_count;
    let range = |block: &Block| {
        block.address - launch.address..block.address - launch.address + block.bytes
    };
    let ranges: Vec<_> = description.blocks.iter().map(range).collect();
    let inputs: Vec<_> = ranges.iter().map(|range| &launch.arena[range.clone()]).collect();
    let [teams, threads] = [(0, description.teams), (1, description.threads)]
        .map(|(at, recorded)| if launch.grid[at] == recorded[0] { 0 } else { launch.grid[at] });
    let replay = Replay::new(description, &inputs, kernel, false)?;
    replay.run(teams, threads)?;
    if launch.saves_output {
        let mut arena = launch.arena.to_vec();
        for (block, range) in ranges.into_iter().enumerate() {
            replay.read_output(block, &mut arena[range])?;
        }
        let written = write_whole(Path::new(&output_path), &arena);
        written.map_err(|cause| format!("cannot write {output_path}: {cause}"))?;
    }
    Ok(())
}
