//! The limits of docs/limits.md. Every program here has a cap on its memory, its stack and its
//! processor time, so one that is not refused quickly ends by a signal, which fails the test.

use std::fs::{self, File};
use std::process::Command;

use crate::common::{davit, libdir};
use davit_testkit::{Finished, Release, TempDir, compiler, llvm, repository, run, scratch};

const CAPS: &str = "ulimit -v 400000 -s 8192 -t 20";

/// The `davit` command with these arguments, under the caps.
fn capped(folder: &TempDir, arguments: &str) -> Command {
    let mut command = davit();
    let script = format!("{CAPS}; exec \"$0\" {arguments}");
    command.args(["run", "bash", "-c", &script, env!("CARGO_BIN_EXE_davit")]).current_dir(folder);
    // Each thread reserves addresses for a stack and a heap, and the cap must fit any machine.
    command.env("KMP_TEAMS_THREAD_LIMIT", "2").env("MALLOC_ARENA_MAX", "1");
    command
}

fn attempt(folder: &TempDir, case: &str) -> Finished {
    run(&mut capped(folder, &format!("run ./program {case}")))
}

fn openmp_program() -> TempDir {
    let folder = scratch();
    let mut cc = Release::Clang22.compiler(&repository("tests/limits/openmp.c"), libdir());
    run(cc.args(["-std=gnu23", "-o", "program"]).current_dir(&folder)).ok();
    folder
}

#[test]
fn openmp_programs_work_up_to_each_limit_and_are_told_past_it() {
    let folder = openmp_program();
    for case in [
        "ring 1",
        "ring 1000",
        "mapper_elements 500000",
        "rows 32",
        "rows_of_a_mapper 32",
        "strided_dimensions 31",
        "rectangle_dimensions 1000000",
        "teams 10000000",
    ] {
        assert_eq!(attempt(&folder, case).ok().stderr, "", "{case}");
    }
    for bytes in ["1000000000", "-1"] {
        let given = attempt(&folder, &format!("allocated_bytes {bytes}")).ok();
        assert_eq!(given.stdout, "started\nnull\n");
    }
    let past_the_end = "runs past the end of the program's memory";
    let out_of_memory: &[_] = &["the host is out of memory", "ulimit -v"];
    let refusals: [(&str, &[&str]); 11] = [
        ("mapper_elements 50000000", &["mapper of `pairs[0:count]`", "no memory", "openmp.c:"]),
        ("mapper_past_its_array 0x10000000000", &["`few[0:count]`", past_the_end]),
        ("rows_of_a_mapper 0x10000000000", &["`pairs[0:count:2]`", past_the_end]),
        ("rows 0x10000000000", &["`bytes[0:count:2]`", past_the_end]),
        ("rows -1", &["`bytes[0:count:2]`", "check its lengths"]),
        ("strided_dimensions 32", &["`beyond[0:1]", "at most 31 dimensions"]),
        ("rectangle_dimensions 10000000", out_of_memory),
        ("rectangle_side 0x10000000", &["omp_target_memcpy_rect", "do not fit"]),
        ("mapped_bytes 1000000000", &["out of memory for `small[0:count]`"]),
        ("mapped_bytes -1", &["impossible size"]),
        ("mappings 1000000000", out_of_memory),
    ];
    for (case, texts) in refusals {
        let refused = attempt(&folder, case).exited_with(1).complained(texts);
        assert_eq!(refused.stderr.matches("davit: ").count(), 1, "{}", refused.stderr);
        assert_eq!(refused.stdout, "started\n", "{case}");
    }

    let with_devices =
        |count| run(capped(&folder, "run ./program ring 2").env("DAVIT_CPU_DEVICES", count));
    with_devices("64").ok();
    with_devices("65").exited_with(1).complained(&["DAVIT_CPU_DEVICES", "0 to 64"]);
    run(&mut capped(&folder, "check ./program ring 2")).exited_with(23).complained(&["ulimit -v"]);
}

#[test]
fn the_api_and_kernels_calls_work_up_to_each_limit_and_fail_past_it() {
    let folder = scratch();
    let build = |flags: &[&str]| {
        let mut cc = compiler(&repository("tests/limits/api.c"));
        cc.arg("-I").arg(llvm("include/offload")).arg("-I").arg(repository("include"));
        run(cc.arg("-std=gnu23").arg("-L").arg(libdir()).args(flags).current_dir(&folder)).ok()
    };
    build(&["-DLIB", "-shared", "-fPIC", "-o", "image.so"]);
    build(&["-lLLVMOffload", "-o", "program"]);

    for case in ["group_items 1024", "shared_bytes 1048576", "read_short_file 1073741824"] {
        attempt(&folder, case).ok();
    }
    assert_eq!(attempt(&folder, "printf_width 65536").ok().stdout.len(), 65536);
    assert_eq!(attempt(&folder, "printf_precision 65536").ok().stdout.len(), 2 + 65536);
    for (case, text) in [
        ("allocated_bytes 1000000000", "Cannot allocate memory"),
        ("argument_bytes 1048577", "more than 1048576"),
        ("group_items 1025", "1024"),
        ("shared_bytes 1048577", "more than 1048576"),
        ("printf_width 65537", "width or precision is 65536"),
        ("printf_precision 2000000000", "width or precision is 65536"),
        ("read_short_file 1073741825", "the limit is 1 GiB"),
        ("written_bytes 1073741825", "the limit is 1 GiB"),
        ("read_endless_file 1073741824", "the host has no memory"),
    ] {
        let refused = attempt(&folder, case).exited_with(1).complained(&[text]);
        assert!(!refused.stderr.contains("davit: error"), "the program goes on: {refused:?}");
    }
}

#[test]
fn a_recording_takes_no_more_memory_than_its_file() {
    let folder = scratch();
    let replay = |name| run(&mut capped(&folder, &format!("replay {name}"))).exited_with(1);
    File::create(folder.path().join("large.launch")).unwrap().set_len(1 << 30).unwrap();
    replay("large.launch").complained(&["large.launch", "out of memory"]);

    // A description of zeros up to its count of parameters, with a right checksum.
    let description = [&[0; 21 * 8][..], &(1_u64 << 40).to_le_bytes()].concat();
    let [version, length, checksum] =
        [1, description.len() as u64, davit_record::checksum(&description)].map(u64::to_le_bytes);
    for (length, text) in [(length, "makes no sense"), ([0x7f; 8], "truncated")] {
        let file = [&b"DAVITREC"[..], &version, &length, &description, &checksum].concat();
        fs::write(folder.path().join("false.launch"), file).unwrap();
        replay("false.launch").complained(&[text]);
    }
}
