//! `davit doctor`.

use std::fs;
use std::path::Path;
use std::process::Command;

use davit_gpu_rig::{Vendor, fat_binary};
use davit_testkit::{Release, limited, llvm, repository, run, scratch, tool};
use serde_json::{Value, json};

use super::{DAVIT, REGION, build, shell};
use crate::common::libdir;

/// With an empty environment, and so no compiler to ask.
fn doctor(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("/usr/bin/timeout");
    command.args(["60", DAVIT, "doctor", "--json"]).arg(program.as_ref());
    command.env_clear().env("PATH", "/dev/null").env("DAVIT_CACHE_DIR", libdir().parent().unwrap());
    command
}

/// Also asserts that the status tells whether there is an error, and that each has a way out.
#[track_caller]
fn report(command: &mut Command) -> Value {
    let finished = run(command);
    let report = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"));
    finished.exited_with(i32::from(!problems(&report, "error").is_empty()));
    report
}

fn problems(report: &Value, severity: &str) -> String {
    let all = report["problems"].as_array().unwrap().iter();
    let lines = all.filter(|problem| problem["severity"] == severity).map(|problem| {
        let [message, help] = ["message", "help"].map(|field| problem[field].as_str().unwrap());
        assert!(help.len() > 8 && help != "correct that", "{problem}");
        format!("{message}: {help}\n")
    });
    lines.collect()
}

#[track_caller]
fn assert_says(report: &Value, severity: &str, texts: &[&str]) {
    for text in texts {
        assert!(
            problems(report, severity).contains(text),
            "no {severity} says {text:?}: {report:#}"
        );
    }
}

#[test]
fn a_sound_machine_has_no_problem_and_every_compiler_is_tried() {
    let folder = scratch();
    let mut command = shell(r#"unset CC CXX FC; "$0" doctor"#, &folder);
    let text = run(command.env("LIBOMPTARGET_PROFILE", "trace.json")).ok().stdout;
    assert_eq!(text.matches("(LLVM 22, builds a working program)").count(), 3, "{text}");
    for fact in ["libomp.so.5 is /", "  cpu  ", "cuda", "davit doctor: 0 errors"] {
        assert!(text.contains(fact), "{text}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_broken_compiler_and_bad_folders_are_named() {
    let mut command = limited(DAVIT);
    command.args(["doctor", "--json"]).env("DAVIT_CACHE_DIR", libdir().parent().unwrap());
    let broken = format!("{} -nostdinc", llvm("bin/clang").display());
    let found = report(command.env("CC", broken).env("CXX", "g++"));
    assert_says(&found, "warning", &["`davit cc` cannot build", "omp.h", "CXX is \"g++\""]);
    assert_eq!(found["compilers"][0]["works"], false);

    let folder = scratch();
    let noexec = r#"unshare -rm sh -c 'mount -t tmpfs -o noexec none "$PWD"; TMPDIR=$PWD "$0" doctor --json' "$0""#;
    let found = report(&mut shell(noexec, &folder));
    assert_says(&found, "warning", &["no compiler was tried", "set TMPDIR"]);
    assert_eq!(found["compilers"][0]["works"], Value::Null);

    let with_cache =
        |name: &str| report(doctor(DAVIT).env("DAVIT_CACHE_DIR", folder.path().join(name)));
    assert_says(&with_cache("a;b"), "error", &["`;`", "set DAVIT_CACHE_DIR"]);
    fs::write(folder.path().join("file"), "").unwrap();
    assert_says(&with_cache("file"), "error", &["file is a file", "set DAVIT_CACHE_DIR"]);
    let core = Path::new(with_cache("c")["libraries"]["folder"].as_str().unwrap())
        .join("libdavit_core.so");
    fs::write(&core, vec![0; core.metadata().unwrap().len() as usize]).unwrap();
    assert_eq!(with_cache("c")["libraries"]["folder"], core.parent().unwrap().to_str().unwrap());
    assert!(fs::read(&core).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn the_runtime_that_it_names_is_the_one_that_the_program_gets() {
    let folder = scratch();
    let (theirs, ours) = (llvm("lib"), libdir());
    for (tags, expected, list) in
        [("disable", "llvm", "the RPATH of"), ("enable", "davit", "LD_LIBRARY_PATH")]
    {
        let flag = format!("-Wl,--{tags}-new-dtags,-rpath,{}", theirs.display());
        let program = build(&folder.path().join("mon été"), &[&flag]);
        let found = report(doctor(&program).env("LD_LIBRARY_PATH", ours));
        let (alone, launched) =
            (&found["program"]["as_it_is"], &found["program"]["under_davit_run"]);
        assert_eq!([&alone["runtime"], &launched["runtime"]], [expected, "davit"], "{found:#}");
        assert!(alone["libraries"][0]["found_by"].as_str().unwrap().starts_with(list), "{found:#}");
        assert_eq!(problems(&found, "error"), "");
        run(limited(&program).env("LD_LIBRARY_PATH", ours))
            .exited_with(i32::from(expected == "llvm"));
    }
}

#[test]
fn device_code_is_found_through_libraries_and_nothing_is_run() {
    let folder = scratch();
    build(&folder.path().join("libregion.so"), &["-shared", "-fPIC", "-Dmain=region", "-g0"]);
    let script = r#"echo '#include <stdio.h>
        __attribute__((constructor)) static void mark(void) { fopen("ran", "w"); }
        unsigned la_version(unsigned version) { return version; }' >mark.c
        echo 'int region(void); int main(void) { return region(); }' >main.c
        cc -shared -fPIC mark.c -o libmark.so
        link() { cc main.c mark.c -L. -Wl,--no-as-needed,--allow-shlib-undefined,-rpath,'$ORIGIN' -lregion -lmark "$@"; }
        link -o app; link -Wl,--audit,./libmark.so -o audited
        echo 'int main(void) {}' | cc -static -xc - mark.c -o static
        mkdir elsewhere; ln -s ../app elsewhere"#;
    run(&mut shell(script, &folder)).ok();
    let examine = |name| report(doctor(name).current_dir(&folder));

    let found = examine("elsewhere/app");
    let module = &found["program"]["modules"][0];
    assert!(module["path"].as_str().unwrap().ends_with("/libregion.so"), "{found:#}");
    assert_eq!(module["images"][0]["triple"], "x86_64-pc-linux-gnu");
    assert_eq!(module["images"][0]["devices"].as_array().unwrap().len(), 4);
    assert_eq!(problems(&found, "error"), "");
    assert_says(&found, "warning", &["libregion.so has no debug information", "-g"]);
    assert_eq!(examine("libregion.so")["program"]["under_davit_run"]["runtime"], "davit");
    assert_says(&examine("audited"), "error", &["audit library ./libmark.so"]);
    assert_says(&examine("static"), "error", &["it is static"]);

    fs::remove_file(folder.path().join("libregion.so")).unwrap();
    assert_says(&examine("app"), "error", &["app needs libregion.so, which"]);
    assert!(!folder.path().join("ran").exists());
}

#[test]
fn each_image_is_matched_with_the_devices_that_can_run_it() {
    let folder = scratch();
    run(fat_binary(Release::Clang22, &repository(REGION), libdir()).current_dir(&folder)).ok();
    let program = folder.path().join("a.out");
    let found = report(Vendor::Cuda.attach(doctor(&program).env("DAVIT_CPU_DEVICES", "0"), &[]));
    let module = &found["program"]["modules"][0];
    let image = |name| {
        module["images"].as_array().unwrap().iter().find(|it| it["architecture"] == name).unwrap()
    };
    assert_eq!(image("sm_80")["devices"][0], 0, "{found:#}");
    assert_eq!(image("gfx90a")["devices"], json!([]));
    assert!(image("gfx90a")["reason"].as_str().unwrap().starts_with("hip "), "{found:#}");
    assert!(module["debug_info"] == true && problems(&found, "error").is_empty(), "{found:#}");

    let mut command = doctor(&program);
    command.envs([
        ("DAVIT_CPU_DEVICES", "0"),
        ("CUDA_VISIBLE_DEVICES", ""),
        ("HIP_VISIBLE_DEVICES", ""),
    ]);
    assert_says(
        &report(&mut command),
        "error",
        &["no device here can run", "--emulate", "and cuda "],
    );
}

#[test]
fn programs_of_other_releases_are_read() {
    let folder = scratch();
    for release in [Release::Clang19, Release::Clang23] {
        run(release.compiler(&repository(REGION), libdir()).current_dir(&folder)).ok();
        let found = report(
            doctor(folder.path().join("a.out")).env("LD_LIBRARY_PATH", release.library_path()),
        );
        assert_eq!(found["program"]["modules"][0]["images"][0]["triple"], "x86_64-pc-linux-gnu");
        assert_eq!(problems(&found, "error"), "");
    }
    let mut command = doctor(folder.path().join("a.out"));
    command.env("LD_LIBRARY_PATH", tool("clang23/lib")).env("LD_PRELOAD", "libomp.so.5 absent.so");
    assert_says(&report(&mut command), "warning", &["more than one libomp", "absent.so"]);
}

#[test]
fn a_program_that_davit_cannot_serve_is_told_why() {
    let folder = scratch();
    let script = r#"echo 'int main(void) {}' >main.c; cc() { command cc -Wl,--no-as-needed "$@"; }
        cc main.c -o plain; cc main.c -fopenmp -o gnu; head -c 2000 plain >cut; mkfifo pipe
        cc main.c -shared -Wl,-soname,libomptarget.so.17 -o libomptarget.so.17
        cc main.c -shared libomptarget.so.17 -Wl,-rpath,'$ORIGIN' -o libold.so
        cc main.c ./libold.so -o old
        echo 'void __tgt_new(void); void f(void) { __tgt_new(); }' | cc -shared -fPIC -xc - -o newer -L"$1" -lomptarget
        cp newer privileged; chmod u+s privileged"#;
    run(shell(script, &folder).arg(libdir())).ok();
    let cases = [
        ("plain", "use no offload runtime"),
        ("gnu", "GCC's OpenMP runtime"),
        ("old", "libold.so needs libomptarget.so.17, but davit provides"),
        ("newer", "calls __tgt_new, which neither"),
        ("privileged", "set-user-ID"),
        ("main.c", "it is a script"),
        ("cut", "it is damaged"),
        ("pipe", "it is not a file"),
        ("absent", "No such file"),
    ];
    for (name, cause) in cases {
        assert_says(&report(doctor(name).current_dir(&folder)), "error", &[cause]);
    }
}

#[test]
fn settings_are_judged_as_the_runtime_judges_them() {
    let folder = scratch();
    let source = repository("tests/extensions/one_region.c");
    run(fat_binary(Release::Clang22, &source, libdir()).current_dir(&folder)).ok();
    let program = folder.path().join("a.out");
    let cases = [
        ("DAVIT_CPU_DEVICES", " 2", "many"),
        ("LIBOMPTARGET_DEVICE_RTL_DEBUG", "0", "0x1"),
        ("LIBOMPTARGET_HEAP_SIZE", "1m", "99999999999g"),
        ("LIBOMPTARGET_INFO", "0x0", "all"),
        ("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", "8", "-8"),
        ("LIBOMPTARGET_RECORD", "No", "2"),
        ("LIBOMPTARGET_SHARED_MEMORY_SIZE", "1K", "4G"),
        ("LIBOMPTARGET_STACK_SIZE", "64 KiB", "1.5m"),
        ("OMP_DEFAULT_DEVICE", "1", "99"),
        ("OMP_TARGET_OFFLOAD", " MANDATORY ", "always"),
    ];
    let good = cases.map(|(name, good, _)| (name, good));
    let said = |settings: &[(&str, &str)]| {
        run(Vendor::Cuda.attach(&mut limited(&program), &[libdir()]).envs(settings.to_vec())).stderr
    };
    assert!(!said(&good).contains("davit: "), "{}", said(&good));
    assert_eq!(problems(&report(doctor(&program).envs(good)), "error"), "");
    let no_rank = [("DAVIT_BIND_DEVICE", "1"), ("SLURM_LOCALID", "x")];
    assert!(problems(&report(doctor(&program).envs(no_rank)), "error").contains("SLURM_LOCALID"));
    for (name, _, bad) in cases {
        assert!(said(&[(name, bad)]).contains(bad), "{name}");
        assert_says(&report(doctor(&program).env(name, bad)), "error", &[name, bad]);
    }

    let odd =
        [("OMP_TARGET_OFFLOAD", "Disabled"), ("omp_num_teams", "2"), ("DAVIT_CPU_DEVICE", "1")];
    let found = report(doctor(&program).envs(odd));
    let warnings = ["runs on the host", "write it OMP_NUM_TEAMS", "DAVIT_CPU_DEVICE has no effect"];
    assert_says(&found, "warning", &warnings);
    assert_eq!(problems(&found, "error"), "");
}

#[test]
fn the_variables_that_it_calls_ignored_are_those_that_the_manual_does() {
    let manual = fs::read_to_string(repository("docs/environment.md")).unwrap();
    let (heeded, ignored) = manual.split_once("## LLVM's, ignored").unwrap();
    let names = |part: &str| -> Vec<String> {
        let cells = part.lines().filter_map(|line| line.strip_prefix("| `")?.split_once(" |"));
        cells
            .flat_map(|(cell, _)| cell.split('`').step_by(2))
            .filter(|it| !it.is_empty())
            .map(Into::into)
            .collect()
    };
    let (heeded, ignored) = (names(heeded), names(ignored));
    let mut command = doctor(DAVIT);
    command.envs(
        heeded.iter().chain(&ignored).filter(|it| *it != "DAVIT_CACHE_DIR").map(|it| (it, "")),
    );
    let warnings = problems(&report(&mut command), "warning");
    let mut flagged: Vec<_> =
        warnings.lines().filter_map(|it| Some(it.split_once(" has no effect")?.0)).collect();
    flagged.sort_by_key(|name| ignored.iter().position(|it| it == name));
    assert_eq!(flagged, ignored);
}
