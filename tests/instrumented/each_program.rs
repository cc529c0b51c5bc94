//! Instrumented builds: each mistake is found, and its correction and each valid program are clean.

use std::path::Path;

use davit_testkit::{Release, repository, run, sources};
use libtest_mimic::Trial;

use crate::mistakes::each_program::{is_clean, is_found};
use crate::mistakes::rig::Built;
use crate::{chosen, test_name, trial};

/// Mistakes that a plain build shows too, and that take another path in this one.
const ALSO_PLAIN: [&str; 8] = [
    "alloc_then_read.c",
    "alloc_then_read.f90",
    "host_changed.c",
    "host_function_pointer.c",
    "mapping_ends_before_taskwait.c",
    "read_one_before.c",
    "section_too_short.c",
    "unmapped_member.c",
];

fn built(source: &Path, flags: &[&str]) -> Built {
    Built::instrumented(Release::Clang22, source, flags)
}

pub fn trials() -> Vec<Trial> {
    let (mut trials, mut mistakes) = (Vec::new(), sources("tests/instrumented/mistakes"));
    mistakes.extend(ALSO_PLAIN.map(|name| repository("tests/mistakes").join(name)));
    for source in chosen(mistakes) {
        let name = format!("instrumented::mistakes::{}", source.file_name().unwrap().display());
        let fixed = source.clone();
        trials
            .push(trial(format!("{name}::found"), move || is_found(&built(&source, &[]), &source)));
        trials
            .push(trial(format!("{name}::fixed"), move || is_clean(&built(&fixed, &["-DFIXED"]))));
    }
    for source in chosen(sources("tests/instrumented/valid")) {
        for (level, flags) in [("O0", &["-O0"][..]), ("O3", &["-O3", "-march=native"])] {
            let (name, source) = (format!("{}::{level}", test_name(&source)), source.clone());
            trials.push(trial(name, move || {
                let built = built(&source, flags);
                is_clean(&built);
                run(&mut built.command(&["run"])).ok();
            }));
        }
    }
    trials
}
