//! Driver calls for each region in the steady state. `make driver-calls` shows the table.

use std::process::Command;

use davit_gpu_rig::{VENDORS, Vendor};
use davit_testkit::{Release, repository, run};

use super::Program;
use crate::common::tools::Folder;

/// Each kind of region, and the most calls that it may take.
const LIMITS: [(&str, usize); 4] = [
    ("three scalars", 6),
    ("stack, heap and global", 6),
    ("three scalars, threaded", 6),
    ("already present", 3),
];

const SWITCH: &str = "hipSetDevice";

/// For each kind of region, the names of the calls of each of its 200 runs.
#[derive(PartialEq)]
struct Calls([Vec<Vec<String>>; 4]);

impl Calls {
    fn of(command: &mut Command) -> Self {
        let trace = run(command.env("TEST_GPU_TRACE", "calls")).ok().stderr;
        let calls = Self(LIMITS.map(|(kind, _)| {
            let parts = trace.split("\nregion ").map(str::lines);
            let regions = parts.filter(|lines| lines.clone().next() == Some(kind));
            let call = |line: &str| Some(line.strip_prefix("test driver: call ")?.to_owned());
            regions.map(|lines| lines.filter_map(call).collect()).collect()
        }));
        let launches = |calls: &Vec<String>| calls.iter().any(|it| it.contains("LaunchKernel"));
        assert!(calls.0.iter().all(|runs| runs.len() == 200 && runs.iter().all(launches)));
        calls
    }

    /// The calls of the costliest region of a kind, but for [switches](Self::switches).
    fn most(&self, kind: usize) -> usize {
        self.0[kind]
            .iter()
            .map(|calls| calls.iter().filter(|it| *it != SWITCH).count())
            .max()
            .unwrap()
    }

    /// How often any one region changes HIP's current device. Every thread has one, which is the
    /// program's to keep, and a launch needs its own device to be current.
    fn switches(&self) -> usize {
        self.0
            .iter()
            .flatten()
            .map(|calls| calls.iter().filter(|it| *it == SWITCH).count())
            .max()
            .unwrap()
    }

    fn allocations(&self, kind: usize) -> usize {
        let allocates =
            |call: &&String| ["Alloc", "Malloc", "Create"].iter().any(|it| call.contains(it));
        self.0[kind].iter().flatten().filter(allocates).count()
    }
}

#[test]
fn regions_stay_within_their_limits_and_a_profiler_adds_nothing() {
    let (program, folder) = (Program::named("driver_calls.c"), Folder::new());
    let llvm = Calls::of(&mut program.on_llvm());
    // The second device too, which is not the one that is current by default.
    let on_both_devices = |command: &dyn Fn() -> Command| {
        ["0", "1"].map(|device| Calls::of(command().env("OMP_DEFAULT_DEVICE", device)))
    };
    let [cuda, hip] = [Vendor::Cuda, Vendor::Hip].map(|vendor| {
        let profiled = on_both_devices(&|| program.profiled(vendor, &folder, &[]));
        [on_both_devices(&|| program.on(vendor)), profiled]
    });
    println!(
        "{:<24} {:>12} {:>11} {:>9} {:>10} {:>9} {:>6} {:>12}",
        "calls per region",
        "LLVM 22 CUDA",
        "davit CUDA",
        "profiled",
        "davit HIP",
        "profiled",
        "limit",
        "allocations"
    );
    let rows = LIMITS.into_iter().enumerate().map(|(row, (kind, limit))| {
        let columns = [&cuda[0], &cuda[1], &hip[0], &hip[1]];
        let most = columns.map(|[first, second]| first.most(row).max(second.most(row)));
        let allocations: usize = columns.into_iter().flatten().map(|it| it.allocations(row)).sum();
        let ([cuda, cuda_profiled, hip, hip_profiled], llvm) = (most, llvm.most(row));
        println!(
            "{kind:<24} {llvm:>12} {cuda:>11} {cuda_profiled:>9} {hip:>10} {hip_profiled:>9} \
             {limit:>6} {allocations:>12}"
        );
        cuda.max(hip) > limit || allocations > 0
    });
    assert_eq!(rows.filter(|&is_over| is_over).count(), 0, "rows are over their limits");
    let switches = hip[0].each_ref().map(Calls::switches);
    println!(
        "HIP adds {} calls of {SWITCH} if the thread's current device is another",
        switches[1]
    );
    assert_eq!(switches, [0, 2]);
    assert!(cuda[0] == cuda[1] && hip[0] == hip[1], "a profiled region makes other calls");
}

#[test]
fn ompt_and_the_info_log_add_nothing() {
    let program = Program::named("driver_calls.c");
    for vendor in VENDORS {
        let unobserved = Calls::of(&mut program.on(vendor));
        assert!(Calls::of(&mut program.with_ompt_tool(vendor)) == unobserved, "under OMPT");
        let logged = Calls::of(program.on(vendor).env("LIBOMPTARGET_INFO", "-1"));
        assert!(logged == unobserved, "under LIBOMPTARGET_INFO");
    }
}

#[test]
fn an_rpc_client_in_the_image_adds_nothing() {
    let source = repository("tests/gpu/driver_calls.c");
    let [plain, with_client] = [&[][..], &["-DWITH_RPC_CLIENT"]]
        .map(|flags| Program::build(Release::Clang22, &source, flags));
    for vendor in VENDORS {
        let pinned = |program: &Program| {
            let trace = run(program.on(vendor).env("TEST_GPU_TRACE", "calls")).ok().stderr;
            // Later, the count depends on whether two threads' regions overlap.
            let loading = trace.split("LaunchKernel").next().unwrap();
            loading.matches(["cuMemHostAlloc", "hipHostMalloc"][vendor as usize]).count()
        };
        // NVIDIA's image has the real device runtime, and so a client in either build.
        let is_connected = vendor == Vendor::Cuda || pinned(&with_client) > pinned(&plain);
        assert!(is_connected, "the client was not connected");
        assert!(Calls::of(&mut with_client.on(vendor)) == Calls::of(&mut plain.on(vendor)));
    }
}
