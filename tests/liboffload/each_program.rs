//! Each program of the C API, built against the headers of LLVM 22 and 23, and run on davit.

use std::path::{Path, PathBuf};

use davit_testkit::{Release, TempDir, run, sources};
use libtest_mimic::Trial;

use super::rig::{Interface, build, program};
use crate::{chosen, test_name, trial};

pub fn trials() -> Vec<Trial> {
    let passes = |interface: fn() -> Interface, release| {
        move |source: PathBuf| {
            let name = format!("{}::llvm{release}", test_name(&source));
            trial(name, move || _ = run(&mut program(&build(&source, &interface()))).ok())
        }
    };
    let of_23 =
        || if Release::are_on_request() { Interface::llvm_23() } else { Interface::ours(23) };
    let for_both = chosen(sources("tests/liboffload"));
    let for_23 = for_both.iter().cloned().chain(chosen(sources("tests/liboffload/only_23")));
    let mut trials: Vec<_> = for_23.map(passes(of_23, 23)).collect();
    trials.extend(for_both.into_iter().map(passes(Interface::llvm_22, 22)));
    trials
}

pub fn built(source: &Path) -> TempDir {
    build(source, &Interface::llvm_22())
}
