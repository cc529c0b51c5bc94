//! Other people's tools on device code: the sanitizers, Valgrind and llvm-cov.

use davit_testkit::{Finished, limited, llvm, repository, run};

use crate::common::tools::{Folder, line_of};

const SOURCE: &str = "sanitizers/faults.c";

fn built(flags: &str) -> Folder {
    let folder = Folder::new();
    run(folder.davit(&format!("cc -gdwarf-4 -O1 {flags}")).arg(repository("tests").join(SOURCE)))
        .ok();
    folder
}

/// Runs it under a launcher, whose words are split at spaces.
fn under(folder: &Folder, launcher: &str, fault: &str) -> Finished {
    let mut command = folder.davit(launcher);
    command.env("ASAN_SYMBOLIZER_PATH", llvm("bin/llvm-symbolizer"));
    command.env("TSAN_OPTIONS", "ignore_noninstrumented_modules=1");
    run(command.arg("./a.out").arg(fault).env("OMP_TARGET_OFFLOAD", "mandatory"))
}

fn place(comment: &str) -> String {
    format!("faults.c:{}", line_of(SOURCE, comment))
}

#[test]
fn address_sanitizer_sees_the_end_of_each_mapping() {
    let folder = built("-fsanitize=address");
    assert_eq!(under(&folder, "run", "").ok().stderr, "");
    under(&folder, "profile", "").ok();
    under(&folder, "check", "").exited_with(1).complained(&["built with -fsanitize"]);
    for size in ["small", "large"] {
        under(&folder, "run", size)
            .exited_with(1)
            .complained(&["heap-buffer-overflow", &place("// writes")]);
    }
}

#[test]
fn valgrind_sees_the_end_of_each_mapping() {
    let (folder, valgrind) = (built("-O0"), "run valgrind -q --error-exitcode=9");
    under(&folder, valgrind, "").ok();
    under(&folder, valgrind, "small")
        .exited_with(9)
        .complained(&["Invalid write", &place("// writes")]);
}

#[test]
fn undefined_behaviour_is_found_in_a_region() {
    let folder = built("-fsanitize=undefined");
    assert_eq!(under(&folder, "run", "").ok().stderr, "");
    under(&folder, "run", "overflow").complained(&["signed integer overflow", &place("// writes")]);
}

/// Whether it finds the race depends on which threads get a core, so that is not asserted.
#[test]
fn thread_sanitizer_knows_forks_barriers_locks_reductions_and_tasks() {
    let folder = built("-fsanitize=thread");
    (0..5).for_each(|_| assert_eq!(under(&folder, "run", "").ok().stderr, ""));
}

#[test]
fn lines_that_ran_on_the_device_are_counted() {
    let folder = built("-fprofile-instr-generate -fcoverage-mapping -fprofile-update=atomic");
    under(&folder, "run", "").ok();
    let tool = |name, words: &[&str]| {
        run(limited(llvm(name)).args(words).current_dir(folder.path(""))).ok().stdout
    };
    tool("bin/llvm-profdata", &["merge", "default.profraw", "-o", "counts"]);
    let listing = tool("bin/llvm-cov", &["show", "a.out", "-instr-profile=counts"]);
    let line = listing.lines().find(|line| line.contains("// counted")).unwrap();
    assert_eq!(line.split('|').nth(1).unwrap().trim(), "10", "{listing}");
}

/// perf itself needs permissions that not every machine gives.
#[test]
fn a_program_that_perf_starts_leaves_an_image_with_its_functions_names() {
    let folder = built("-fno-inline");
    run(folder
        .davit("run ./a.out")
        .env("PERF_BUILDID_DIR", "x")
        .env("DAVIT_CACHE_DIR", folder.path("cache")))
    .ok();
    let [image] = &folder.files("cache/cpu-images", "so")[..] else { panic!("not one image") };
    let code = run(limited(llvm("bin/llvm-objdump")).arg("-d").arg(image)).ok().stdout;
    assert!(
        code.lines().any(|line| line.contains("call") && line.contains("<is_positive")),
        "{code}"
    );
}
