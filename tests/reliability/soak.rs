//! Runs `soak.c`, which judges its own values, progress and resources.

use std::process::Command;

use davit_testkit::{Release, repository, run, scratch};

use super::{build_kernels, build_with_liboffload};
use crate::common::libdir;

fn soak(seconds: u32) {
    let folder = scratch();
    let cc =
        |name| Release::Clang22.compiler(&repository("tests/reliability").join(name), libdir());
    build_kernels(&folder);
    build_with_liboffload(cc("soak.c").arg("-std=gnu23"), &folder);
    run(cc("soak_library.c").args(["-shared", "-fPIC", "-o", "library.so"]).current_dir(&folder))
        .ok();
    for number in 0..4 {
        let copy = folder.path().join(format!("library{number}.so"));
        std::fs::copy(folder.path().join("library.so"), copy).unwrap();
    }
    let mut command = Command::new("timeout");
    command.args([
        "-s",
        "KILL",
        &(2 * seconds + 200).to_string(),
        "./program",
        &seconds.to_string(),
    ]);
    command.env("LD_LIBRARY_PATH", libdir()).env("OMP_TARGET_OFFLOAD", "mandatory");
    // Blocks in the C library's caches would count as live.
    command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    let finished = run(command.current_dir(&folder)).ok();
    println!("{}", finished.stdout);
    assert_eq!(finished.stderr, "");
}

#[test]
fn sixteen_threads_for_ten_seconds() {
    soak(10);
}

#[test]
#[ignore = "make soak"]
fn sixteen_threads_for_ten_minutes() {
    soak(600);
}
