//! A named test for each self-checking program and each way of building or running it.
//!
//! The tests are listed at run time from the files in the folders, which `#[test]` cannot do. A
//! test that cannot apply is reported as ignored, with its reason.

mod common;

mod emulator {
    pub mod each_program;
}
mod gpu {
    pub mod each_program;
    pub mod hardware;
    mod rig;
}
mod instrumented {
    pub mod each_program;
}
mod liboffload {
    pub mod each_program;
    mod rig;
}
mod mistakes {
    pub mod each_program;
    pub mod rig;
}
mod openmp {
    pub mod each_program;
}
mod reliability {
    pub mod valgrind;
}
mod spirv {
    pub mod each_program;
    mod rig;
}

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use davit_testkit::{Release, repository};
use libtest_mimic::{Arguments, Completion, Trial};

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let mut trials = openmp::each_program::trials();
    trials.extend(mistakes::each_program::trials());
    trials.extend(liboffload::each_program::trials());
    trials.extend(emulator::each_program::trials());
    if Release::are_on_request() {
        let names = ["lang18", "lang20", "lang21", "lang23", "llvm23"];
        trials.retain(|trial| names.iter().any(|name| trial.name().contains(name)));
        return libtest_mimic::run(&arguments, trials).exit_code();
    }
    trials.extend(instrumented::each_program::trials());
    trials.extend(gpu::each_program::trials());
    trials.extend(spirv::each_program::trials());
    trials.extend(gpu::hardware::trials());
    trials.extend(reliability::valgrind::trials(arguments.ignored || arguments.include_ignored));
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// A test that fails by panicking, as one under `#[test]` does.
fn trial(name: String, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        body();
        Ok(())
    })
}

/// A test that is counted as ignored, and says why.
fn skipped(name: String, reason: impl ToString + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || Ok(Completion::ignored_with(reason)))
}

/// `openmp::mapping::x` for `tests/openmp/mapping/x.c`.
fn test_name(source: &Path) -> String {
    let path = source.strip_prefix(repository("tests")).unwrap().with_extension("");
    path.to_str().unwrap().replace('/', "::")
}

/// `clang22` or `flang22`.
fn compiler_name(release: Release, source: &Path) -> String {
    let family = if common::is_fortran(source) { "flang" } else { "clang" };
    format!("{family}{}", release.number())
}

/// All the programs; or with `TEST_SAMPLE` set, the first of each folder and language.
fn chosen(mut sources: Vec<PathBuf>) -> Vec<PathBuf> {
    if std::env::var_os("TEST_SAMPLE").is_some() {
        let mut kinds = BTreeSet::new();
        sources.retain(|it| kinds.insert(it.with_file_name(it.extension().unwrap())));
    }
    sources
}
