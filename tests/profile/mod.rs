//! What the profile counts, and the files that it writes.

mod advice;
mod perfetto;
mod solvers;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use davit_testkit::{compiler, limited, repository, run};
use serde_json::{Value, json};

use crate::common::libdir;
use crate::common::tools::{Folder, assert_holds, build, line_of, list, program};

/// The spans on each track of a trace, which must not overlap.
pub fn tracks(trace: &Value) -> BTreeMap<&str, Vec<&Value>> {
    let events = list(&trace["traceEvents"]);
    let names = events.iter().filter(|event| event["name"] == "thread_name");
    let track = |name: &Value| {
        let is_on =
            |it: &&Value| it["ph"] == "X" && it["tid"] == name["tid"] && it["pid"] == name["pid"];
        let spans: Vec<_> = events.iter().filter(is_on).collect();
        let number = |span: &Value, field| span[field].as_f64().unwrap();
        for pair in spans.windows(2) {
            let gap = number(pair[1], "ts") - number(pair[0], "ts") - number(pair[0], "dur");
            assert!(gap > -0.0005, "{} overlaps {}", pair[0], pair[1]);
        }
        spans
    };
    names.map(|name| (name["args"]["name"].as_str().unwrap(), track(name))).collect()
}

#[test]
fn threads_are_added_up_and_get_tracks_of_their_own() {
    let folder = Folder::new();
    folder.profile("--trace trace.json", "threads").ok();
    let report = folder.json("report.json");
    let [construct] = list(&report["constructs"]) else { panic!("{report:#}") };
    assert_eq!(construct["line"], line_of("profile/habits.c", "target map(x)"));
    assert_eq!([&construct["function"], &construct["calls"]], [&json!("regions"), &json!(300)]);
    assert_eq!(report["kernels"][0]["launches"], 300);
    let variable = &report["variables"][0];
    assert_eq!([&variable["variable"], &variable["to_host"]["bytes"]], [&json!("x"), &json!(2400)]);

    let trace = folder.json("trace.json");
    let lengths = tracks(&trace).into_iter().map(|(name, spans)| (&name[..6], spans.len()));
    assert_eq!(Vec::from_iter(lengths), [[("device", 300); 3], [("thread", 100); 3]].concat());
}

#[test]
fn processes_are_merged() {
    let folder = Folder::new();
    let script = format!("'{0}' forks & '{0}' forks; wait", program("profile/habits.c").display());
    run(folder.davit("profile --json report.json --trace trace.json sh -c").arg(script)).ok();
    let report = folder.json("report.json");
    assert_eq!(list(&report["processes"]).len(), 4);
    assert_eq!(report["constructs"][0]["calls"], 24);
    assert_eq!(tracks(&folder.json("trace.json")).len(), 8);
}

#[test]
fn a_killed_program_keeps_its_profile_and_its_status() {
    let folder = Folder::new();
    folder.profile("", "killed").exited_with(137).complained(&["ended with signal: 9"]);
    assert_eq!(folder.json("report.json")["constructs"][0]["calls"], 5);
    folder.profile("", "no-such-habit").exited_with(3).complained(&["offloaded nothing"]);
}

#[test]
fn a_strided_update_counts_only_what_it_moves() {
    let folder = Folder::new();
    folder.profile("", "strided").ok();
    assert_eq!(folder.json("report.json")["total"]["to_device"]["bytes"], 800);
}

#[test]
fn memory_and_files_stay_bounded_over_ten_million_regions() {
    let folder = Folder::new();
    let finished = folder.profile("--trace trace.json", "endless").ok();
    let growth_kib: u64 = finished.complained(&["leaves out"]).stdout.trim().parse().unwrap();
    assert!(growth_kib < 4096, "{growth_kib} KiB");
    assert_eq!(folder.json("report.json")["constructs"][0]["calls"], 10_000_000);
    assert!(fs::metadata(folder.path("trace.json")).unwrap().len() < 64 << 20);
}

#[test]
fn without_debug_information_kernels_still_have_lines() {
    let folder = Folder::new();
    build("profile/solver.c", &["-g0"], &folder.path("solver"));
    let finished = run(&mut folder.davit("profile ./solver 64 10")).ok();
    let line = line_of("profile/solver.c", "map(u[0:n], next[0:n], source");
    finished.complained(&[&format!("main:{line}"), "sent again", "build with -g"]);
}

#[test]
fn a_path_that_cannot_be_written_is_refused_before_the_run() {
    let folder = Folder::new();
    fs::write(folder.path("old.json"), "kept").unwrap();
    let mut command = folder.davit("profile --json old.json --html missing/page.html touch ran");
    run(&mut command).exited_with(1).complained(&["cannot write missing/page.html"]);
    assert!(!folder.path("ran").exists());
    assert_eq!(fs::read(folder.path("old.json")).unwrap(), b"kept");
}

#[test]
fn libomptarget_profile_writes_a_trace() {
    let folder = Folder::new();
    let traced = |file: &str, habit| {
        let mut command = folder.davit("run");
        command.arg(program("profile/habits.c")).arg(habit).env("LIBOMPTARGET_PROFILE", file);
        command
    };
    let spans = |file| tracks(&folder.json(file)).values().map(Vec::len).sum::<usize>();
    run(&mut traced("a é.json", "hostile")).ok();
    assert_eq!(spans("a é.json"), 60);
    run(traced("few.json", "hostile").env("LIBOMPTARGET_PROFILE_GRANULARITY", " 60000000")).ok();
    assert_eq!(spans("few.json"), 0);
    run(&mut traced("%p.trace", "forks")).ok();
    assert_eq!(folder.files("", "trace").len(), 2);
    run(&mut traced("missing/x", "hostile"))
        .ok()
        .complained(&["cannot write LIBOMPTARGET_PROFILE"]);
}

#[test]
fn programs_of_the_c_api_are_profiled_with_a_track_for_each_queue() {
    let folder = Folder::new();
    let cc = |words: &[&str]| {
        let mut cc = compiler(&repository("tests/profile/queues.c"));
        cc.arg("-I").arg(libdir().join("include")).arg("-I").arg(libdir().join("include/offload"));
        run(cc.arg("-L").arg(libdir()).args(words).current_dir(folder.path(""))).ok();
    };
    cc(&["-lLLVMOffload", "-o", "queues"]);
    cc(&["-DLIB", "-shared", "-fPIC", "-o", "libqueues.so"]);
    run(&mut folder.davit("profile --json report.json --trace trace.json ./queues")).ok();

    let report = folder.json("report.json");
    let kernel = &report["kernels"][0];
    assert_eq!([&kernel["kernel"], &kernel["launches"]], [&json!("add"), &json!(10)]);
    assert_eq!(kernel["device"], 0);
    assert_eq!(report["total"]["to_device"]["bytes"], 10 << 16);
    assert_eq!(report["total"]["to_host"]["bytes"], 1 << 16);
    let [advice] = list(&report["advice"]) else { panic!("{report:#}") };
    assert_eq!([&advice["line"], &advice["findings"][0]["count"]], [1234, 9]);
    let trace = folder.json("trace.json");
    let queues = tracks(&trace).into_iter().filter(|(name, _)| name.contains("queue "));
    let queues = queues.filter(|(name, _)| !name.contains("thread")).map(|(_, spans)| spans.len());
    assert_eq!(Vec::from_iter(queues), [21, 1]);
}

fn browser(folder: &Folder) -> Command {
    let mut command = limited("chromium");
    command.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    if fs::metadata(folder.path("")).unwrap().uid() == 0 {
        command.arg("--no-sandbox");
    }
    command.arg(format!("--user-data-dir={}", folder.path("browser").display()));
    command
}

#[test]
fn the_page_draws_its_timeline_and_names_stay_text() {
    let folder = Folder::new();
    let finished = folder.profile("--html page.html --trace trace.json", "hostile").ok();
    assert!(!finished.stderr.contains('\x1b'));
    let file = "</script><script>document.title='run'</script><img src=x>\"\\\x1b[2J&é.c";
    assert_eq!(folder.json("report.json")["advice"][0]["file"], file);
    let trace = folder.json("trace.json");
    assert_eq!(list(&trace["traceEvents"]).last().unwrap()["args"]["source"], format!("{file}:3"));

    let page = format!("file://{}", folder.path("page.html").display());
    let document = run(browser(&folder).arg("--dump-dom").arg(page)).ok().stdout;
    assert_holds(
        &document,
        &["<title>davit profile: ", "60 spans on 2 tracks", "&lt;img src=x&gt;", "a[0:N &lt; 5"],
    );
    assert!(!document.contains("<img") && !document.contains("://"), "{document}");
}
