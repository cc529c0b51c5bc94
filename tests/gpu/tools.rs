//! `davit profile`, `record` and `replay` on the CUDA and HIP backends, over the test driver.

use davit_gpu_rig::{VENDORS, fat_binary};
use davit_testkit::{Release, repository, run};

use crate::common::tools::{Folder, assert_holds, list};
use crate::profile::tracks;

#[test]
fn gpu_launches_are_profiled_recorded_and_replayed() {
    let folder = Folder::new();
    let mut compiler = fat_binary(
        Release::Clang22,
        &repository("tests/record/deep_copy.cpp"),
        crate::common::libdir(),
    );
    run(compiler.args(["-g", "-o", "program"]).current_dir(folder.path(""))).ok();
    // The test driver runs a kernel's CPU build, which a replay has no program to take it from.
    let no_gpus = VENDORS.map(|vendor| (vendor.visible_devices(), ""));
    run(folder.davit("record -o twin ./program").envs(no_gpus)).ok();
    let settings = [
        ("DAVIT_CPU_DEVICES", "0".into()),
        ("TEST_GPU_TWINS", folder.files("twin", "code").remove(0)),
    ];
    for vendor in VENDORS {
        let on_gpu =
            |words| run(vendor.attach(&mut folder.davit(words), &[]).envs(settings.clone())).ok();
        on_gpu("profile --json report.json --trace trace.json ./program");
        let report = folder.json("report.json");
        assert_eq!(list(&report["kernels"])[0]["launches"], 1);
        assert_eq!(report["total"]["to_device"]["bytes"], 24 + 20 * 16 + 210 * 8);
        assert_eq!(tracks(&folder.json("trace.json")).len(), 2);

        on_gpu("record -o saved --force ./program");
        assert_holds(&on_gpu("replay saved --verify --repeat 2").stdout, &["1 launch verified"]);
        let mut without = folder.davit("replay saved");
        without.envs(no_gpus);
        run(&mut without).exited_with(1).complained(&["another kind of device"]);
    }
}
