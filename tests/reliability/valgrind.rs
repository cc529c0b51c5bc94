//! The C programs of the other tests, under valgrind's memcheck.

use std::path::{Path, PathBuf};
use std::process::Command;

use davit_testkit::{Release, TempDir, build, openmp_programs, repository, run, scratch, sources};
use libtest_mimic::Trial;

use crate::common::{libdir, library_flags};
use crate::{liboffload, test_name, trial};

/// A little of everything, for `make test`.
const FEW: [&str; 2] = [
    "tests/reliability/openmp_under_failure.c",
    "tests/openmp/regions/region_after_host_hard_pause.c",
];

/// What these test is not so under valgrind.
const LEFT_OUT: [&str; 7] = [
    // They measure the process's memory.
    "base_pointer_matches_its_section.c",
    "teams_shaped_for_a_gpu_share_tiles.c",
    "teams_with_barriers_need_little_memory.c",
    "varied_sizes_do_not_grow_rss.c",
    // valgrind aligns a program's own variables only to a page.
    "device_copy_is_as_aligned_as_host.c",
    // davit gives valgrind the image as a file, and pools no memory.
    "image_leaves_no_file_behind.c",
    "freed_addresses_come_back.c",
];

/// The long run is listed only on request, so that it does not bury the skips of a usual run.
pub fn trials(with_long_run: bool) -> Vec<Trial> {
    let named = |prefix: &str, source: PathBuf| {
        trial(format!("{prefix}::{}", test_name(&source)), move || is_clean(&source))
    };
    let mut trials = Vec::from(FEW.map(|path| named("valgrind", repository(path))));
    if with_long_run {
        let mut programs = [openmp_programs(), sources("tests/liboffload")].concat();
        programs
            .retain(|it| it.extension().unwrap() == "c" && Release::Clang22.obstacle(it).is_none());
        programs.retain(|it| !LEFT_OUT.iter().any(|name| it.ends_with(name)));
        trials.extend(
            programs.into_iter().map(|it| named("valgrind::all", it).with_ignored_flag(true)),
        );
    }
    trials
}

fn built(source: &Path) -> TempDir {
    if source.starts_with(repository("tests/liboffload")) {
        return liboffload::each_program::built(source);
    }
    let (folder, cc) = (scratch(), || Release::Clang22.compiler(source, libdir()));
    // valgrind cannot read all of clang's DWARF 5.
    build(cc().args(["-gdwarf-4", "-o", "program"]).current_dir(&folder));
    if let Some(flags) = library_flags(source) {
        build(cc().arg("-gdwarf-4").args(flags).current_dir(&folder));
    }
    folder
}

fn is_clean(source: &Path) {
    let folder = built(source);
    let mut command = Command::new("timeout");
    command.args([
        "-s",
        "KILL",
        "600",
        "valgrind",
        "-q",
        "--error-exitcode=99",
        "--fair-sched=yes",
        "--num-callers=24",
    ]);
    command.args(["--leak-check=full", "--show-leak-kinds=definite"]);
    // A forked child loses what the other threads held, so only its other errors count.
    command.args(["--errors-for-leak-kinds=none", "--child-silent-after-fork=yes"]);
    // Otherwise a move to an unannounced stack is noticed only if that happens to lie nearby.
    command.arg("--max-stackframe=1000000000");
    // Some programs check that their memory does not grow, and one starts 1,024 threads.
    command.args(["--freelist-vol=1000000", "--max-threads=1100"]);
    command
        .arg(format!("--suppressions={}", repository("tests/reliability/valgrind.supp").display()));
    command.arg("./program").current_dir(&folder).env("LD_LIBRARY_PATH", libdir());
    let report = run(command.env("OMP_TARGET_OFFLOAD", "mandatory")).ok().stderr;
    assert!(!report.contains("definitely lost"), "{report}");
}
