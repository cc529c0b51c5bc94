//! `LIBOMPTARGET_RECORD`, and LLVM 22's own replay tool on davit.

use std::fs;
use std::path::Path;

use davit_testkit::{Finished, llvm, run};

use crate::common::tools::{Folder, assert_holds, program};

fn record(folder: &Folder, source: &'static str, case: &str) -> Finished {
    let mut command = folder.davit("run");
    command.env("LIBOMPTARGET_RECORD", " True").env("LIBOMPTARGET_RR_SAVE_OUTPUT", "1");
    run(command.arg(program(source)).arg(case)).ok()
}

fn replay(folder: &Folder, description: &Path) -> Finished {
    let mut command = folder.davit("run");
    command.arg(llvm("bin/llvm-omp-kernel-replay")).arg("--verify").arg(description);
    run(command.env("DRIFT", "1"))
}

/// Here every block moves, unlike in `davit replay` on a CPU.
#[test]
fn the_tool_verifies_what_davit_recorded() {
    let folder = Folder::new();
    record(&folder, "record/arrays.c", "");
    record(&folder, "record/deep_copy.cpp", "");
    let descriptions = folder.files("", "json");
    assert_eq!(descriptions.len(), 4);
    for description in &descriptions {
        assert_holds(&replay(&folder, description).ok().stdout, &["memory verified!"]);
    }
}

#[test]
fn the_tool_needs_only_llvms_files_if_there_are_no_globals() {
    let folder = Folder::new();
    record(&folder, "record/deep_copy.cpp", "");
    let description = &folder.files("", "json")[0];
    fs::remove_file(description.with_extension("layout")).unwrap();
    assert_holds(&replay(&folder, description).ok().stdout, &["memory verified!"]);
}

#[test]
fn the_tool_sees_a_difference_and_a_short_file_and_nothing_is_overwritten() {
    let folder = Folder::new();
    record(&folder, "record/unsteady.c", "drifts");
    let description = &folder.files("", "json")[0];
    assert_holds(&replay(&folder, description).ok().stdout, &["failed to verify!"]);
    fs::write(description.with_extension("memory"), "short").unwrap();
    record(&folder, "record/unsteady.c", "drifts").complained(&["is kept as it is"]);
    replay(&folder, description).exited_with(1).complained(&["truncated"]);
}
