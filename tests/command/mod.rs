//! `davit run`, `davit libdir` and `davit devices`.

mod compile;
mod outputs;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::common::{davit, libdir};
use davit_testkit::{Release, for_each_in_parallel, llvm, repository, run, scratch};
use serde_json::Value;

#[test]
fn arguments_streams_signals_and_status_pass_through() {
    let script = r#"printf '[%s]' "$@"; cat; echo oops >&2; exit 7"#;
    let input = fs::File::open(repository("rustfmt.toml")).unwrap();
    let finished = run(davit()
        .args(["run", "sh", "-c", script, "sh", "--help", "a b", "--", ""])
        .stdin(input));
    let expected =
        format!("[--help][a b][--][]{}", fs::read_to_string(repository("rustfmt.toml")).unwrap());
    assert_eq!(finished.exited_with(7).complained(&["oops"]).stdout, expected);

    for (name, number) in [("TERM", 15), ("PIPE", 13)] {
        let killed = run(davit().args(["run", "sh", "-c", &format!("kill -{name} $$; sleep 5")]));
        assert_eq!(killed.status.signal(), Some(number));
    }
    let ignoring = r#"trap '' PIPE; exec "$0" run sh -c 'kill -PIPE $$'"#;
    let cache = libdir().parent().unwrap();
    run(Command::new("sh")
        .args(["-c", ignoring, env!("CARGO_BIN_EXE_davit")])
        .env("DAVIT_CACHE_DIR", cache))
    .ok();
}

#[test]
fn a_program_that_cannot_start_is_named() {
    run(davit().args(["run", "./absent"])).exited_with(127).complained(&["cannot run ./absent"]);
    let mut beside = davit();
    beside.args(["run", "Makefile"]).current_dir(repository(""));
    run(&mut beside).exited_with(127).complained(&["write ./Makefile"]);
    for (path, cause) in [("Makefile", "not marked as executable"), ("docs", "is a folder")] {
        run(davit().arg("run").arg(repository(path))).exited_with(126).complained(&[cause]);
    }
}

#[test]
fn davit_wins_over_an_rpath_from_any_cache_folder() {
    // LLVM's runtime fails this program.
    let (folder, source) =
        (scratch(), repository("tests/openmp/mapping/strided_update_with_offset.c"));
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", llvm("lib").display());
    run(Release::Clang22.compiler(&source, libdir()).arg(rpath).current_dir(&folder)).ok();
    run(Command::new("./a.out").env("LD_LIBRARY_PATH", libdir()).current_dir(&folder))
        .exited_with(1);

    let with_cache = |cache: &str| {
        run(davit()
            .args(["run", "env", "./a.out"])
            .env("DAVIT_CACHE_DIR", cache)
            .current_dir(&folder))
    };
    // Several at once, as the ranks of a job find a cold cache.
    let caches = ["plain", "plain", "mes données/a b", "mes données/a b"];
    for_each_in_parallel(&caches, |cache| assert_eq!(with_cache(cache).ok().stderr, ""));
    with_cache("a:b").exited_with(1).complained(&["DAVIT_CACHE_DIR"]);
    with_cache(&"long/".repeat(50)).exited_with(1).complained(&["longer than", "DAVIT_CACHE_DIR"]);
    with_cache("a.out/cache").exited_with(1).complained(&["cannot unpack", "DAVIT_CACHE_DIR"]);

    let unpacked = folder.path().join("plain").join(libdir().file_name().unwrap());
    fs::remove_file(unpacked.join("libdavit_core.so")).unwrap();
    with_cache("plain").ok();
}

#[test]
fn a_runtime_version_that_davit_lacks_is_named() {
    let folder = scratch();
    fs::write(folder.path().join("main.c"), "int main(void) { return 0; }").unwrap();
    let cc = |arguments: &str| {
        run(Command::new("cc").args(arguments.split(' ')).current_dir(&folder)).ok()
    };
    cc("main.c -shared -Wl,-soname,libomptarget.so.17 -o old.so");
    cc("main.c -Wl,--no-as-needed old.so");
    let refused = run(davit().args(["run", "./a.out"]).current_dir(&folder));
    refused.exited_with(1).complained(&["needs libomptarget.so.17", "libomptarget.so.22.1"]);
}

#[test]
fn libdir_holds_versioned_libraries_that_export_only_the_c_interface() {
    let symbols = run(Command::new("nm")
        .args(["-D", "--defined-only"])
        .arg(libdir().join("libomptarget.so")));
    let symbols = symbols.ok().stdout;
    assert!(symbols.contains(" __tgt_target_kernel@@VERS1.0\n"));
    assert!(
        symbols.lines().all(|line| line.ends_with("VERS1.0") && !line.contains(" davit_")),
        "{symbols}"
    );
}

#[test]
fn devices_are_listed_as_text_and_json() {
    let list = |flags: &[&str], count| {
        run(davit().arg("devices").args(flags).env("DAVIT_CPU_DEVICES", count))
    };
    let json: Value = serde_json::from_str(&list(&["--json"], "3").ok().stdout).unwrap();
    let cpus: Vec<_> =
        json["devices"].as_array().unwrap().iter().filter(|d| d["platform"] == "cpu").collect();
    assert_eq!(cpus.len(), 3);
    assert!(cpus[2]["uid"] == "CPU-2" && cpus[2]["memory_bytes"].as_u64().unwrap() > 0);
    assert_eq!(list(&[], "").ok().stdout.matches("  cpu  ").count(), 4);
    assert!(list(&[], "0").ok().stdout.contains("cpu is unavailable"));
    list(&[], "many").exited_with(1).complained(&["DAVIT_CPU_DEVICES", "many"]);
}

#[test]
fn a_broken_driver_is_told_from_an_absent_one() {
    let folder = scratch();
    let build = "echo 'no library' > libze_loader.so.1
                 echo 'int x;' > x.c; cc -shared x.c -o libgone.so
                 cc -shared x.c -Wl,--no-as-needed -L. -lgone -o libcuda.so.1; rm libgone.so";
    run(Command::new("sh").args(["-ec", build]).current_dir(&folder)).ok();
    let mut devices = davit();
    devices.arg("devices").env("LD_LIBRARY_PATH", folder.path()).env("ROCM_PATH", folder.path());
    let said = run(&mut devices).ok().stdout;
    let garbled = format!("{}/libze_loader.so.1: ", folder.path().display());
    assert!(said.contains("libgone.so: ") && said.contains(&garbled), "{said}");
    assert!(!said.contains("libcuda.so.1 is not installed"), "{said}");
}
