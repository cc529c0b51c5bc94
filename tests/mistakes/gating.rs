//! What makes `davit check` fail, and how a project tells it what to accept.

use std::fs;

use davit_testkit::{run, scratch};
use serde_json::json;

use super::mistake;
use crate::common::davit;

#[test]
fn checking_nothing_fails_unless_that_is_allowed() {
    let finished = run(davit().args(["check", "sh", "-c", "exit 3"])).exited_with(3);
    assert!(!finished.complained(&["never offloaded"]).stderr.contains("no findings"));
    let built = mistake("section_too_short.c", &["-DFIXED"]);
    for setting in [("OMP_TARGET_OFFLOAD", "disabled"), ("DAVIT_CPU_DEVICES", "0")] {
        let check = |flags: &[&str]| {
            run(davit().arg("check").args(flags).arg(&built.program).envs([setting]))
        };
        check(&[]).exited_with(23).complained(&["never offloaded", "--allow-unchecked"]);
        check(&["--allow-unchecked"]).ok();
    }
}

#[test]
fn warnings_fail_if_they_are_denied() {
    let built = mistake("results_discarded.c", &[]);
    built.check(&["--deny", "stale-read"], &[]).0.ok().complained(&["davit cc --instrument"]);
    for denied in ["Warnings", "stale-read, results_discarded"] {
        built.check(&["--deny", denied], &[]).0.exited_with(23).complained(&["1 denied"]);
    }
    built.check(&["--deny", "warnings", "--allow", "results-discarded"], &[]).0.ok();
}

#[test]
fn the_findings_of_a_directive_are_grouped_and_have_a_stack() {
    let (finished, findings) = mistake("command/two_of_a_kind.c", &[]).check(&[], &[]);
    finished.complained(&[
        "likewise, the device's changes to `",
        "called from ",
        "two_of_a_kind.c:9",
        "1 warning in",
    ]);
    let lines =
        Vec::from_iter(findings[1]["stack"].as_array().unwrap().iter().map(|it| &it["line"]));
    assert_eq!(lines, [&json!(4), &json!(9)]);
}

#[test]
fn suppressions_leave_out_what_they_match_and_are_listed_if_that_is_nothing() {
    let (built, folder) = (mistake("command/two_of_a_kind.c", &[]), scratch());
    let path = folder.path().join("known é.txt");
    let options = ["--deny", "warnings", "--suppressions", path.to_str().unwrap()];
    fs::write(&path, "Results_Discarded left command/*.c # on purpose\r\n* right other.c\r\n")
        .unwrap();
    let (finished, findings) = built.check(&options, &[]);
    finished.exited_with(23).complained(&["line 2, matched nothing", "apart from 1 allowed"]);
    assert_eq!(Vec::from_iter(findings.iter().map(|it| &it["variable"])), ["right"]);

    let check =
        |more: &[&str]| run(davit().arg("check").args(options).args(more).arg(&built.program));
    check(&["--json", options[3]]).exited_with(1).complained(&["names it too"]);
    fs::write(&path, "\nresult-discarded").unwrap();
    check(&[]).exited_with(1).complained(&["known é.txt:2: `result-discarded` is no kind"]);
}
