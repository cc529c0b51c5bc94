//! What the profile calls waste, and what it does not.

use davit_testkit::run;
use serde_json::Value;

use crate::common::tools::{Folder, assert_holds, build, line_of, list};

fn advice_on(habit: &str) -> Vec<Value> {
    let folder = Folder::new();
    folder.profile("", habit).ok();
    list(&folder.json("report.json")["advice"]).to_vec()
}

fn findings(advice: &Value) -> Vec<(&str, u64)> {
    let findings = list(&advice["findings"]).iter();
    findings.map(|it| (it["kind"].as_str().unwrap(), it["count"].as_u64().unwrap())).collect()
}

#[test]
fn each_kind_of_waste_is_named_with_its_line_and_directive() {
    for (habit, variable, finding, directive) in [
        ("resent", "a", ("repeated_transfer", 20), "update to(a)"),
        ("unchanged", "a", ("unchanged_return", 1), "map(to: a)"),
        ("scratch", "a", ("repeated_allocation", 4999), "data map(alloc: a)"),
        ("pieces", "a[i:1]", ("tiny_transfers", 5000), "update to(a[0:length])"),
    ] {
        let [advice] = &advice_on(habit)[..] else { panic!("{habit}: {:#?}", advice_on(habit)) };
        assert_eq!(advice["variable"], variable);
        assert_eq!(advice["line"], line_of("profile/habits.c", &format!("// {habit}")));
        assert_eq!(findings(advice), [finding]);
        assert_eq!(advice["directive"], format!("#pragma omp target {directive}"));
    }
}

#[test]
fn a_routine_that_resends_is_named() {
    let all = advice_on("routines");
    let advice = all.iter().find(|it| it["directive"] == "omp_target_memcpy").unwrap();
    assert_eq!(advice["variable"], "524288-byte buffer");
    assert_eq!(findings(advice), [("repeated_transfer", 19)]);
}

#[test]
fn fortran_arrays_are_named_and_get_fortran_directives() {
    let folder = Folder::new();
    build("profile/solver.f90", &[], &folder.path("solver"));
    let line = |text| format!("solver.f90:{}", line_of("profile/solver.f90", text));
    run(&mut folder.davit("profile ./solver")).ok().complained(&[
        "!$omp target data map(tofrom: u)",
        "!$omp target data map(to: source)",
        "!$omp target update to(table)",
        &line("teams distribute"),
        &line("update to"),
    ]);
}

#[test]
fn small_regions_are_judged_like_large_ones() {
    let all = advice_on("small");
    let of = |name| findings(all.iter().find(|it| it["variable"] == name).unwrap());
    assert_eq!(of("table"), [("repeated_transfer", 4999), ("repeated_allocation", 4999)]);
    assert!(of("work").iter().all(|(kind, _)| *kind != "repeated_transfer"), "{all:#?}");
}

#[test]
fn copies_that_are_needed_are_not_called_waste() {
    assert_eq!(advice_on("exchanges"), [] as [Value; 0]);
    for advice in advice_on("resets") {
        assert_eq!(findings(&advice), [("repeated_allocation", 19)]);
    }
}

/// Times are compared by `bench/profile.py`; the bytes and the counts must be exact.
#[test]
fn following_the_advice_saves_the_copies_that_it_predicted() {
    let folder = Folder::new();
    let [(said, naive), (_, advised)] = ["-DNAIVE", "-DADVISED"].map(|flag| {
        build("profile/solver.c", &[flag], &folder.path("solver"));
        let finished = run(&mut folder.davit("profile --json report.json ./solver 128 30")).ok();
        (finished, folder.json("report.json"))
    });
    let place =
        format!("solver.c:{}", line_of("profile/solver.c", "map(u[0:n], next[0:n], source"));
    assert_holds(
        &said.stderr,
        &[
            &place,
            "data map(tofrom: u[0:n])",
            "data map(tofrom: next[0:n])",
            "map(to: source[0:n])",
        ],
    );
    assert_eq!(said.stdout.lines().count(), 1);

    let savings =
        list(&naive["advice"]).iter().map(|it| it["estimated_saving_seconds"].as_f64().unwrap());
    assert!(savings.rev().is_sorted());
    let predicted = |is_allocation: bool| {
        let all = list(&naive["advice"]).iter().flat_map(|advice| list(&advice["findings"]));
        let chosen = all.filter(|it| (it["kind"] == "repeated_allocation") == is_allocation);
        chosen.map(|it| it["bytes"].as_u64().unwrap()).sum::<u64>()
    };
    let saved = |what| {
        let [before, after] = [&naive, &advised].map(|it| it["total"][what]["bytes"].as_u64());
        before.unwrap() - after.unwrap()
    };
    assert_eq!(predicted(false), saved("to_device") + saved("to_host"));
    assert_eq!(predicted(true), saved("allocations"));
    assert_eq!(list(&advised["advice"]), [] as [Value; 0]);
}

#[test]
fn transfers_are_projected_onto_a_link() {
    let folder = Folder::new();
    folder.profile("", "resent").ok().complained(&["Estimate: over PCIe 4 x16", "25 GB/s"]);
    folder.profile("--link 1,0,1000000", "resent").ok();
    let report = folder.json("report.json");
    let number = |value: &Value| value.as_f64().unwrap();
    let bytes = number(&report["total"]["to_device"]["bytes"])
        + number(&report["total"]["to_host"]["bytes"]);
    assert_eq!(number(&report["estimate"]["transfer_seconds"]), bytes / 1e9);
    let advice = &report["advice"][0];
    assert_eq!(
        number(&advice["estimated_saving_seconds"]),
        number(&advice["findings"][0]["bytes"]) / 1e9
    );
    folder.profile("--link isa", "resent").exited_with(2).complained(&["pcie4, pcie5 or nvlink"]);
}

#[test]
fn no_directive_is_given_that_could_change_the_answer() {
    let [advice] = &advice_on("travels")[..] else { panic!("{:#?}", advice_on("travels")) };
    assert_eq!(advice["directive"], Value::Null);
    assert!(advice["remedy"].as_str().unwrap().contains("several devices"), "{advice:#}");
}
