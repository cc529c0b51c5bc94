//! The promises of the `davit check` command. `each_program.rs` has each mistake and its correction.

mod gating;
pub mod rig;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::common::davit;
use davit_testkit::{Release, TempDir, llvm, repository, run, scratch, sources};
use rig::Built;
use serde_json::{Value, json};

fn build(source: &Path, flags: &[&str]) -> Built {
    Built::new(Release::Clang22, source, flags)
}

fn mistake(name: &str, flags: &[&str]) -> Built {
    build(&repository("tests/mistakes").join(name), flags)
}

#[test]
fn a_variable_that_two_libraries_define_is_clean() {
    let name = "inline_variable_in_two_libraries";
    let source = repository(&format!("tests/openmp/modules/{name}.cpp"));
    let (library, built) = (build(&source, &["-DLIB", "-shared", "-fPIC"]), build(&source, &[]));
    fs::rename(library.program, built.folder.path().join(format!("lib{name}.so"))).unwrap();
    let mut command = davit();
    command.arg("check").arg(&built.program).current_dir(&built.folder);
    run(&mut command).ok().complained(&["no findings in 5 regions"]);
}

#[test]
fn fortrans_findings_are_at_directives_and_not_the_statements_beside_them() {
    let (finished, findings) = mistake("command/between_statements.f90", &[]).check(&[], &[]);
    let lines: Vec<_> = findings.iter().map(|it| json!([it["variable"], it["line"]])).collect();
    let expected = [json!(["b", 14]), json!(["c", 16]), json!(["d", 28]), json!(["a", 6])];
    assert_eq!(lines, expected, "{}", finished.stderr);
}

#[test]
fn every_kind_has_a_pair_and_is_documented() {
    let refusal = run(davit().args(["check", "--allow", "typo", "true"])).exited_with(2).stderr;
    let kinds = refusal.split_once("the kinds are ").unwrap().1.lines().next().unwrap();
    let pairs = ["tests/mistakes", "tests/emulator/mistakes", "tests/instrumented/mistakes"]
        .into_iter()
        .flat_map(sources);
    let pairs: String = pairs.map(|s| fs::read_to_string(s).unwrap()).collect();
    let manual = fs::read_to_string(repository("docs/check.md")).unwrap();
    for kind in kinds.split(", ") {
        assert!(
            pairs.contains(&format!(" {kind} ")) && manual.contains(&format!("`{kind}`")),
            "{kind}"
        );
    }
}

#[test]
fn one_element_is_enough_on_either_side_at_any_size_and_alignment() {
    let (finished, findings) = mistake("command/every_edge.c", &[]).check(&[], &[]);
    let places: Vec<_> = findings.iter().map(|f| (f["kind"].clone(), f["count"].clone())).collect();
    let cases: u64 = finished.stdout.trim().parse().unwrap();
    assert_eq!(places, vec![(json!("out-of-bounds"), json!(cases)); 4], "{}", finished.stderr);
}

#[test]
fn kinds_can_be_allowed_and_the_exit_status_chosen() {
    let built = mistake("section_too_short.c", &[]);
    built.check(&["--error-exitcode", "7"], &[]).0.exited_with(7);
    let (finished, findings) = built.check(&["--allow", "stale-read, Out_Of_Bounds"], &[]);
    assert_eq!(findings, [] as [Value; 0]);
    finished.ok().complained(&["apart from 1 allowed"]);
    run(davit().args(["check", "--json", "/no/such/folder.json"]).arg(&built.program))
        .exited_with(1)
        .complained(&["cannot write /no/such/folder.json"]);
    run(davit().args(["check", "./no-such-program"])).exited_with(127);
}

#[test]
fn reports_quote_an_awkward_path_as_text() {
    let folder = scratch();
    let source = folder.path().join("é \"x\" #1.c");
    fs::copy(repository("tests/mistakes/section_too_short.c"), &source).unwrap();
    let built = build(&source, &["-I", repository("tests/mistakes").to_str().unwrap()]);
    let path = folder.path().join("out.sarif");
    let (finished, findings) = built.check(&["--sarif", path.to_str().unwrap()], &[]);
    finished.complained(&["writes `data[60]`", "in this region", "map(tofrom: data[0:61])"]);
    assert_eq!(findings[0]["file"], source.to_str().unwrap());
    assert_eq!(findings[0]["history"][0]["event"], "mapped `tofrom`");

    let sarif: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!([&result["ruleId"], &result["level"]], ["out-of-bounds", "error"]);
    let place = &result["locations"][0]["physicalLocation"];
    assert!(
        place["artifactLocation"]["uri"].as_str().unwrap().ends_with("/%C3%A9%20%22x%22%20%231.c")
    );
    assert_eq!(place["region"]["startLine"], findings[0]["line"]);
}

#[test]
fn without_debug_information_it_says_what_that_would_add() {
    let (finished, findings) = mistake("section_too_short.c", &["-g0"]).check(&[], &[]);
    finished.exited_with(23).complained(&["build with -g", "the region at line 6 in `main`"]);
    assert_eq!(findings[0]["kind"], "out-of-bounds");
}

#[test]
fn the_program_behaves_as_it_would_alone() {
    let built = mistake("command/behaviours.c", &[]);
    assert_eq!(built.check(&[], &["print"]).0.ok().stdout, "0 1 2 3 4 5 ");
    built.check(&[], &["wait"]).0.ok();
    built.check(&[], &["exit"]).0.exited_with(9);
    let (finished, _) = built.check(&[], &["fork"]);
    assert!(
        !finished
            .complained(&["writes `pair[1]`", "1 error in 3 regions"])
            .stderr
            .contains("line ")
    );

    let (finished, findings) = built.check(&[], &["repeat-and-crash"]);
    assert_eq!(findings.iter().map(|f| &f["count"]).collect::<Vec<_>>(), [500]);
    assert_eq!(finished.complained(&["seen 500 times", "signal 11"]).status.signal(), Some(11));
}

#[test]
fn a_limit_on_file_size_does_not_kill_the_program() {
    let built = mistake("section_too_short.c", &[]);
    let mut command = davit();
    // It has room for the image, which any run needs.
    command.args(["check", "bash", "-c", "ulimit -f 24; exec \"$0\""]).arg(&built.program);
    run(&mut command).exited_with(23).complained(&["writes `data[60]`"]);
}

#[test]
fn fortran_gets_its_own_subscripts_and_the_line_where_a_data_region_ends() {
    let (finished, findings) = mistake("command/subscripts.f90", &[]).check(&[], &[]);
    finished.complained(&[
        "reads `fixed(4,2)`",
        "reads `grid(2,3)`",
        "writes `field(101)`, but the mapping has only `field(1)` to `field(100)`",
        "map(tofrom: field(1:101))",
    ]);
    let discarded = findings.iter().find(|it| it["kind"] == "results-discarded").unwrap();
    assert_eq!(discarded["line"], 16, "{discarded}");
}

#[test]
fn advice_names_nothing_that_a_clause_cannot() {
    let virtual_call = mistake("command/virtual_call.cpp", &["-O0"]).check(&[], &[]).0;
    let vector = mistake("unmapped_vector.cpp", &[]).check(&[], &[]).0;
    for (finished, advice) in
        [(virtual_call, "construct the object in a region"), (vector, ".data()")]
    {
        let report = finished.complained(&[advice]).stderr;
        assert!(!report.contains("_vptr") && !report.contains("_M_"), "{report}");
    }
}

#[test]
fn the_checker_outlives_whatever_the_heap_and_the_loader_do_meanwhile() {
    let (source, folder) = (repository("tests/mistakes/command/beside_the_checker.c"), scratch());
    let library = folder.path().join("library.so");
    run(Command::new("cc").args(["-DLIB", "-shared", "-fPIC", "-o"]).arg(&library).arg(&source))
        .ok();
    let built = build(&source, &[library.to_str().unwrap()]);
    for (task, status, kinds) in [
        ("loader", 0, &[][..]),
        ("realloc", 0, &["freed-while-mapped"]),
        ("mremap", 0, &["freed-while-mapped"]),
        ("heap", 23, &["device-crash"]),
    ] {
        let (finished, findings) = built.check(&[], &[task]);
        assert_eq!(Vec::from_iter(findings.iter().map(|it| &it["kind"])), kinds, "{finished:?}");
        finished.exited_with(status);
    }
}

#[test]
fn the_worker_dies_with_the_program() {
    let built = mistake("command/behaviours.c", &[]);
    // Only the worker keeps the pipe open once the program has been killed in a region.
    let mut command = davit();
    command.arg("check").arg(&built.program).arg("killed").stderr(Stdio::null());
    let output = command.output().unwrap();
    let worker = String::from_utf8(output.stdout).unwrap();
    assert!(worker.trim().parse::<u32>().is_ok(), "{worker:?}");
    let status = fs::read_to_string(format!("/proc/{}/status", worker.trim())).unwrap_or_default();
    assert!(!status.contains("(running)") && !status.contains("(sleeping)"), "{status}");
}

#[test]
fn the_processes_of_a_script_are_checked_and_folded() {
    let built = mistake("results_discarded.c", &[]);
    run(davit().args(["check", "sh", "-c", "\"$0\" && \"$0\""]).arg(&built.program))
        .ok()
        .complained(&["seen 2 times", "1 warning in 2 regions"]);
}

const SURROUNDINGS: &str = "command/surroundings.c";

/// Builds the part of `SURROUNDINGS` that a macro selects as `libpart.so`, for the host alone.
fn library_part(selector: &str) -> TempDir {
    let (folder, mut cc) = (scratch(), Command::new(llvm("bin/clang")));
    cc.args([selector, "-fopenmp", "-g", "-shared", "-fPIC", "-o", "libpart.so"]);
    run(cc.arg(repository("tests/mistakes").join(SURROUNDINGS)).current_dir(&folder)).ok();
    folder
}

#[test]
fn a_free_is_noticed_through_a_pointer_and_in_a_library_that_is_opened_late() {
    let folder = library_part("-DFREEING_LIB");
    let plugin = folder.path().join("libpart.so");
    for flags in [&["-Wl,-z,now"][..], &["-fno-pie", "-no-pie"]] {
        let built = mistake(SURROUNDINGS, flags);
        for task in ["free-by-pointer", "free-by-constant", "free-in-plugin"] {
            let (finished, findings) = built.check(&[], &[task, plugin.to_str().unwrap()]);
            let kinds = Vec::from_iter(findings.iter().map(|it| &it["kind"]));
            assert_eq!(kinds, ["freed-while-mapped"], "{flags:?} {task} {finished:?}");
        }
    }
}

#[test]
fn a_tight_limit_on_shared_memory_refuses_only_what_is_beyond_it() {
    let (finished, _) = mistake(SURROUNDINGS, &[]).check(&[], &["shared"]);
    finished.ok().complained(&["in 2 regions", "see `ipcs -lm`"]);
}

#[test]
fn an_images_library_is_found_by_the_programs_rpath_or_runpath() {
    let folder = library_part("-DDEVICE_LIB");
    let search = format!("-L{}", folder.path().display());
    for tags in ["--disable-new-dtags", "--enable-new-dtags"] {
        // clang gives the image the same path, but there `$ORIGIN` is another folder.
        let rpath = format!("-Wl,{tags},-rpath,$ORIGIN");
        let device = ["-Xoffload-linker", &search, "-Xoffload-linker", "-lpart"];
        let built = mistake(SURROUNDINGS, &[&["-DUSES_DEVICE_LIB", &rpath], &device[..]].concat());
        fs::copy(folder.path().join("libpart.so"), built.folder.path().join("libpart.so")).unwrap();
        built.check(&[], &[]).0.ok().complained(&["no findings in 1 region"]);
    }
}

#[test]
fn the_same_launches_are_watched_however_long_the_program_takes() {
    let built = mistake(SURROUNDINGS, &[]);
    let [quick, slow] =
        ["0", "30000"].map(|pause| built.check(&[], &["loop", pause]).0.ok().stderr);
    assert!(quick.contains("watched"), "all of them were: {quick}");
    assert_eq!(quick, slow);
}

#[test]
fn compressed_debug_information_gives_lines_and_types() {
    for format in ["zlib", "zstd"] {
        let compress = format!("--compress-debug-sections={format}");
        let flags = [&format!("-gz={format}"), "-Xoffload-linker", &compress];
        let built = mistake("section_too_short.c", &flags);
        let sections = run(Command::new("readelf").arg("-t").arg(&built.program)).ok().stdout;
        assert!(sections.contains(&format.to_uppercase()), "{sections}");
        built.check(&[], &[]).0.complained(&["writes `data[60]`", "written here"]);
    }
}
