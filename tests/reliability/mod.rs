//! The evidence of docs/contributing/reliability.md. The long runs are ignored, and have targets in
//! make/reliability.mk.

mod failures;
mod sequences;
mod soak;

use std::path::Path;
use std::process::Command;

use crate::common::libdir;
use davit_testkit::{TempDir, compiler, repository, run};

/// Builds `kernels.c` for the CPU, as `kernels.so`.
fn build_kernels(folder: &TempDir) {
    let mut cc = compiler(&repository("tests/reliability/kernels.c"));
    cc.args(["-shared", "-fPIC", "-o", "kernels.so", "-I"]).arg(repository("include"));
    run(cc.current_dir(folder)).ok();
}

/// Adds what a program that uses liboffload needs, and runs the compiler in the folder.
fn build_with_liboffload(cc: &mut Command, folder: impl AsRef<Path>) {
    cc.arg("-I").arg(libdir().join("include/offload")).arg("-I").arg(libdir().join("include"));
    run(cc.arg("-L").arg(libdir()).args(["-lLLVMOffload", "-o", "program"]).current_dir(folder))
        .ok();
}
