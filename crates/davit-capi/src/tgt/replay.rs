//! LLVM 22's record and replay entry points, and the private ones that `davit replay` calls.
//!
//! Neither caller can do more with a failure than print it, so a failed replay ends the process.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use davit_omp::Site;
use davit_record::{Recording, Replay, ToolLaunch};

use super::{array, entry_points};

// What `llvm-omp-kernel-replay` passes when it activates replay, kept for its launch.
static ARENA_ADDRESS: AtomicUsize = AtomicUsize::new(0);
static SAVES_OUTPUT: AtomicBool = AtomicBool::new(false);

fn or_end<T>(outcome: davit_record::Result<T>) -> T {
    outcome.unwrap_or_else(|cause| {
        let cause = cause.replace(char::is_control, "?");
        let help = "replay a whole recording on a device like its own; `davit devices` lists them";
        davit_omp::refuse(format!("cannot replay the launch: {cause}"), help, Site::NONE)
    })
}

entry_points! {
    // The runtime moves every pointer itself, so the tool is told to shift none.
    fn __tgt_activate_record_replay(
        _: i64, _: u64, address: usize, is_recording: bool, saves_output: bool, shift: Option<&mut u64>,
    ) -> i32 {
        if is_recording {
            davit_record::start_for_llvm(saves_output);
        }
        ARENA_ADDRESS.store(address, Ordering::Relaxed);
        SAVES_OUTPUT.store(saves_output, Ordering::Relaxed);
        shift.into_iter().for_each(|shift| *shift = 0);
        0
    }

    fn __tgt_target_kernel_replay(
        _: usize, device: i64, key: usize, arena: *const u8, bytes: usize, arguments: *const usize,
        offsets: *const isize, count: i32, teams: i32, threads: i32, trip_count: u64,
    ) -> i32 {
        let count = count.max(0) as usize;
        // SAFETY: the tool passes `bytes` of memory, and `count` arguments with an offset for each.
        let (arena, arguments, offsets) = unsafe { (array(arena, bytes), array(arguments, count), array(offsets, count)) };
        let shifted = |(at, value): (usize, &usize)| value.wrapping_add_signed(*offsets.get(at).unwrap_or(&0));
        let launch = ToolLaunch {
            key,
            device: device.max(0) as usize,
            address: ARENA_ADDRESS.load(Ordering::Relaxed),
            arena,
            arguments: arguments.iter().enumerate().map(shifted).collect(),
            grid: [if teams == -1 { 1 } else { teams.max(0) as u32 }, threads.max(0) as u32],
            trip_count,
            saves_output: SAVES_OUTPUT.load(Ordering::Relaxed),
        };
        // SAFETY: whoever runs the tool answers for the recorded kernel and its arguments.
        or_end(unsafe { davit_record::replay_for_tool(&launch) });
        0
    }

    // The file and the image stay valid until the process ends. A negative device is the default.
    fn private_replay_load(
        file: *const u8, file_bytes: usize, image: *const u8, image_bytes: usize, device: isize,
    ) -> &'static Replay<'static> {
        // SAFETY: the command passes that many bytes of each, and never frees them.
        let (file, image) = unsafe { (array(file, file_bytes), array(image, image_bytes)) };
        let Recording { description, inputs, .. } = or_end(Recording::parse(file, false));
        // SAFETY: whoever replays a recording answers for its code.
        let replay = unsafe { Replay::load(description, &inputs, image, device.try_into().ok()) };
        Box::leak(Box::new(or_end(replay)))
    }

    // Returns the kernel's time in nanoseconds.
    fn private_replay_run(replay: &Replay<'_>, teams: u32, threads: u32) -> u64 {
        or_end(replay.run(teams, threads)).as_nanos() as u64
    }

    fn private_replay_read(replay: &Replay<'_>, block: usize, output: *mut u8, bytes: usize) {
        // SAFETY: the command passes a buffer of its own, of that size.
        or_end(replay.read_output(block, unsafe { std::slice::from_raw_parts_mut(output, bytes) }));
    }
}
