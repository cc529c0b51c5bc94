//! Each mistake is found, its correction is clean, and so is each valid program.
//!
//! The first line of a mistake gives the finding's severity, kind and variable; the comment `AT`
//! marks its line; and `-DFIXED` corrects it.

use std::fs;
use std::path::Path;

use davit_testkit::{Release, repository, sources};
use libtest_mimic::Trial;

use super::rig::Built;
use crate::{chosen, compiler_name, test_name, trial};

/// These depend on how a compiler lists members, passes parameters and names globals.
const FOR_EVERY_RELEASE: [&str; 3] =
    ["unmapped_member.c", "unmapped_pointer.c", "global_changed.cpp"];

pub fn trials() -> Vec<Trial> {
    let mut builds = Vec::new();
    builds.extend(chosen(sources("tests/mistakes")).into_iter().map(|it| (it, Release::Clang22)));
    for source in chosen(FOR_EVERY_RELEASE.map(|it| repository("tests/mistakes").join(it)).into()) {
        let others = Release::under_test().into_iter().filter(|&it| it != Release::Clang22);
        builds.extend(others.map(|release| (source.clone(), release)));
    }
    let mut trials = Vec::new();
    for (source, release) in builds {
        let name = format!("{}::{}", test_name(&source), compiler_name(release, &source));
        let mistaken = source.clone();
        trials.push(trial(format!("{name}::found"), move || {
            is_found(&Built::new(release, &mistaken, &[]), &mistaken)
        }));
        trials.push(trial(format!("{name}::fixed"), move || {
            is_clean(&Built::new(release, &source, &["-DFIXED"]))
        }));
    }
    for source in chosen(sources("tests/mistakes/valid")) {
        for (level, flags) in [("O0", &["-O0"][..]), ("O3", &["-O3", "-march=native"])] {
            let (name, source) = (format!("{}::{level}", test_name(&source)), source.clone());
            trials
                .push(trial(name, move || is_clean(&Built::new(Release::Clang22, &source, flags))));
        }
    }
    trials
}

pub fn is_found(built: &Built, source: &Path) {
    let text = fs::read_to_string(source).unwrap();
    let expected: Vec<_> = text.lines().next().unwrap().split(' ').skip(1).collect();
    let (finished, findings) = built.check(&[], &[]);
    let report = &finished.stderr;
    let [finding] = &findings[..] else { panic!("not one finding in:\n{report}") };
    let found = ["severity", "kind", "variable"].map(|key| finding[key].as_str().unwrap_or("-"));
    assert_eq!(found[..], expected, "{report}");
    let line = text.lines().nth(finding["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert!(line.contains("// AT") || line.contains("! AT"), "{report}");
    assert_eq!(repository("").join(finding["file"].as_str().unwrap()), *source);
    assert!(report.contains(line.trim().get(..20).unwrap_or("AT")), "{report}");
    finished.exited_with(if expected[0] == "error" { 23 } else { 0 });
}

pub fn is_clean(built: &Built) {
    let (finished, findings) = built.check(&[], &[]);
    assert!(findings.is_empty(), "{}", finished.stderr);
    finished.ok();
}
