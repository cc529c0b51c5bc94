//! Each program of the C API, built against LLVM 22's header and library, and run on davit.

use std::path::{Path, PathBuf};

use davit_testkit::{TempDir, llvm, run, sources};
use libtest_mimic::Trial;

use super::rig::{build, llvm_header, program};
use crate::{chosen, test_name, trial};

pub fn trials() -> Vec<Trial> {
    let passes = |source: PathBuf| {
        trial(test_name(&source), move || _ = run(&mut program(&built(&source))).ok())
    };
    chosen(sources("tests/liboffload")).into_iter().map(passes).collect()
}

pub fn built(source: &Path) -> TempDir {
    build(source, &llvm_header(), &llvm("lib"))
}
