//! Driver calls for each region in the steady state. `make driver-calls` shows the table.

use std::process::Command;

use davit_gpu_rig::Vendor;
use davit_testkit::run;

use super::Program;

/// Each kind of region, and the most calls that it may take.
const LIMITS: [(&str, usize); 4] = [
    ("three scalars", 6),
    ("stack, heap and global", 6),
    ("three scalars, threaded", 6),
    ("already present", 3),
];

/// For each kind: the calls of its costliest region, and all its allocations.
fn count(command: &mut Command) -> [(usize, usize); 4] {
    let trace = run(command.env("TEST_GPU_TRACE", "calls")).ok().stderr;
    LIMITS.map(|(kind, _)| {
        let regions =
            trace.split("region ").filter_map(|part| part.strip_prefix(kind)?.strip_prefix('\n'));
        let regions: Vec<_> = regions.collect();
        assert!(
            regions.len() == 200 && regions.iter().all(|region| region.contains("LaunchKernel"))
        );
        let calls = regions.iter().map(|region| region.matches("test driver: call").count());
        let allocations =
            ["Alloc", "Malloc", "Create"].map(|word| regions.concat().matches(word).count());
        (calls.max().unwrap(), allocations.iter().sum())
    })
}

#[test]
fn regions_stay_within_their_limits() {
    let program = Program::named("driver_calls.c");
    let llvm = count(&mut program.on_llvm());
    // The second device too, which is not the one that is current by default.
    let ours = [(Vendor::Cuda, "0"), (Vendor::Hip, "0"), (Vendor::Cuda, "1"), (Vendor::Hip, "1")]
        .map(|(vendor, device)| count(program.on(vendor).env("OMP_DEFAULT_DEVICE", device)));
    println!(
        "{:<24} {:>12} {:>11} {:>10} {:>6} {:>12}",
        "calls per region", "LLVM 22 CUDA", "davit CUDA", "davit HIP", "limit", "allocations"
    );
    let rows = LIMITS.into_iter().enumerate().map(|(row, (kind, limit))| {
        let [cuda, hip] = [0, 1].map(|vendor| ours[vendor][row].0.max(ours[vendor + 2][row].0));
        let allocations: usize = ours.iter().map(|counts| counts[row].1).sum();
        println!(
            "{kind:<24} {:>12} {cuda:>11} {hip:>10} {limit:>6} {allocations:>12}",
            llvm[row].0
        );
        cuda.max(hip) > limit || allocations > 0
    });
    assert_eq!(rows.filter(|&is_over| is_over).count(), 0, "rows are over their limits");
}
