//! Each OpenMP program, built by each release of LLVM and run under `davit run`.

use std::path::Path;

use davit_testkit::{Finished, Release, TempDir, openmp_programs, run, scratch, try_build};
use libtest_mimic::{Completion, Failed, Trial};

use crate::common::{davit, is_fortran, libdir, library_flags};
use crate::{chosen, compiler_name, test_name};

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for source in chosen(openmp_programs()) {
        for release in
            Release::under_test().into_iter().filter(|it| it.has_flang() || !is_fortran(&source))
        {
            let name = format!("{}::{}", test_name(&source), compiler_name(release, &source));
            let source = source.clone();
            trials.push(Trial::ignorable_test(name, move || judge(&source, release)));
        }
    }
    trials
}

fn judge(source: &Path, release: Release) -> Result<Completion, Failed> {
    let built = built(source, release);
    let Some(reason) = release.obstacle(source) else {
        let folder = built.map_err(|refusal| refusal.stderr)?;
        // Runs are cheap, and a race shows more often in several.
        let runs = if release == Release::Clang22 { 3 } else { 1 };
        (0..runs).for_each(|_| assert_eq!(run_once(&folder, source, release).ok().stderr, ""));
        return Ok(Completion::Completed);
    };
    match built.map(|folder| run_once(&folder, source, release).status.success()) {
        Err(_) => Ok(Completion::ignored_with(format!("cannot be built: {reason}"))),
        Ok(false) => Ok(Completion::ignored_with(format!("known failure: {reason}"))),
        Ok(true) => Err("it passes, so add this release to its `Compilers:` line".into()),
    }
}

fn built(source: &Path, release: Release) -> Result<TempDir, Finished> {
    let (folder, compiler) = (scratch(), || release.compiler(source, libdir()));
    try_build(compiler().arg("-o").arg(source.file_stem().unwrap()).current_dir(&folder))?;
    if let Some(flags) = library_flags(source) {
        try_build(compiler().args(flags).current_dir(&folder))?;
    }
    Ok(folder)
}

fn run_once(folder: &TempDir, source: &Path, release: Release) -> Finished {
    let mut command = davit();
    command.arg("run").arg(Path::new(".").join(source.file_stem().unwrap())).current_dir(folder);
    run(command
        .env("LD_LIBRARY_PATH", release.library_path())
        .env("OMP_TARGET_OFFLOAD", "mandatory"))
}
