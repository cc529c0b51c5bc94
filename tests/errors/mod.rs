//! What an OpenMP program is told about bad input, and whether it then ends or falls back.

mod regions;

use std::fs;
use std::process::Command;

use crate::common::{Built, libdir, says_once};
use davit_testkit::{Finished, Release, compiler, repository, run, scratch};

#[test]
fn misuse_is_named_and_ends_the_program_or_falls_back() {
    let program = Built::from("misuse.c", &[]);
    let fatal: [(&str, &[&str]); 5] = [
        (
            "extend",
            &["`data[0:64]` (256 bytes", "misuse.c:10:1 in main", "`data[0:32]`", "misuse.c:9:1"],
        ),
        ("present", &["`data[0:8]`", "`present`", "misuse.c:14:1"]),
        ("null", &["`nothing[0:4]`", "null pointer"]),
        ("negative", &["`data[0:negative]` (-8 bytes", "impossible size"]),
        ("memory-with-data", &["out of memory for `data[0:huge]`"]),
    ];
    for (case, texts) in fatal {
        let finished = says_once(program.under("default", case).exited_with(1), texts);
        assert_eq!(finished.complained(&["davit: error: ", "help: "]).stdout, "started\n");
    }
    for (case, text) in [
        ("device", "device 17 does not exist: the devices are 0 to 3"),
        ("memory", "out of memory"),
    ] {
        says_once(program.under(" Mandatory ", case).exited_with(1), &["error: ", text]);
        let fallen_back =
            says_once(program.under("", case).ok(), &["warning: ", text, "on the host"]);
        assert!(fallen_back.stdout.contains("on_host=1"));
    }
    says_once(program.under("mandatory", "routines").exited_with(1), &["device 17"]);
    program.under("default", "routines").ok().complained(&[
        "device 17",
        "omp_target_free ignores",
        "omp_target_memcpy cannot copy 4 bytes",
        "dimension 1 of the destination",
        "omp_target_disassociate_ptr",
    ]);
}

#[test]
fn a_region_never_runs_the_kernel_of_another_lambda() {
    let finished = Built::from("lambdas.cpp", &[]).under("", "").exited_with(1);
    assert_eq!(says_once(finished, &["numbered the lambdas", "`inline`"]).stdout, "");
    assert_eq!(Built::from("lambdas.cpp", &["-DINLINE"]).under("", "").ok().stdout, "2\n");
}

#[test]
fn without_debug_information_the_advice_is_to_add_it() {
    says_once(
        Built::from("misuse.c", &["-g0"]).under("", "extend").exited_with(1),
        &["256 bytes", "-g"],
    );
}

#[test]
fn messages_give_fortran_names_and_lose_no_output() {
    for flag in ["-pie", "-no-pie"] {
        let program = Built::from("unmapped.f90", &[flag]);
        let finished = program.under("", "").exited_with(1);
        assert_eq!(says_once(finished, &["`pressure`", "unmapped.f90:8"]).stdout, "started\n");
        assert_eq!(program.log(), "logged\n");
    }
}

#[test]
fn an_error_writes_out_the_units_of_a_fortran_library() {
    let library = Built::from("unmapped.f90", &["-shared", "-fPIC"]);
    // The library brings `main`.
    let mut link = Release::Clang22.compiler(&library.0.path().join("program"), libdir());
    let program = Built(scratch());
    run(link.args(["-o", "program"]).current_dir(&program.0)).ok();
    assert_eq!(program.under("", "").exited_with(1).stdout, "started\n");
    assert_eq!(program.log(), "logged\n");
}

#[test]
fn an_error_writes_out_files_despite_a_held_stream_and_a_closed_pipe() {
    let program = Built::from("open_files.c", &[]);
    let (_, unread) = std::io::pipe().unwrap();
    says_once(run(program.command(&[]).stdout(unread)).exited_with(1), &["`present`"]);
    assert_eq!(program.log(), "logged");
}

#[test]
fn a_devices_setting_that_makes_no_sense_gives_way_to_the_next() {
    let settings = [
        ("OMP_NUM_THREADS_DEV_0", "abc"),
        ("OMP_NUM_THREADS_DEV", "3"),
        ("OMP_NUM_THREADS_DEV_1", " 5"),
    ];
    let finished = run(Built::from("misuse.c", &[]).command(&["threads"]).envs(settings)).ok();
    assert!(
        finished.stdout.contains("device 0 has 3 threads\ndevice 1 has 5 threads\n"),
        "{finished:?}"
    );
    says_once(finished, &["OMP_NUM_THREADS_DEV_0", "\"abc\""]);
}

#[test]
fn settings_choose_the_devices_and_what_is_reported() {
    let program = Built::from("misuse.c", &[]);
    let with = |name, value| run(program.command(&["none"]).env(name, value));
    let quietly = |finished: Finished, result| {
        assert_eq!(
            (&*finished.stdout, &*finished.stderr),
            (&*format!("started\nfinished {result}\n"), "")
        );
    };
    quietly(with("OMP_TARGET_OFFLOAD", "DISABLED"), "on_host=1 devices=0");
    quietly(with("OMP_DEFAULT_DEVICE", "4"), "on_host=1 devices=4");
    quietly(with("DAVIT_CPU_DEVICES", " 2"), "on_host=0 devices=2");
    says_once(with("DAVIT_CPU_DEVICES", "0").ok(), &["there is no device", "on the host"]);
    says_once(with("DAVIT_CPU_DEVICES", "two").exited_with(1), &["DAVIT_CPU_DEVICES", "\"two\""]);
    says_once(with("OMP_TARGET_OFFLOAD", "yes").ok(), &["OMP_TARGET_OFFLOAD", "\"yes\""]);
    says_once(with("LIBOMPTARGET_INFO", "all").ok(), &["LIBOMPTARGET_INFO", "-1"]);

    let reports = [
        ("1", "tofrom(on_host)[4]"),
        ("4", "Host-Device pointer mappings"),
        ("8", "Creating new map entry"),
        ("16", "Launching kernel __omp_offloading_"),
        ("32", "Copying data from device to host"),
    ];
    for (flag, _) in reports {
        let stderr = with("LIBOMPTARGET_INFO", flag).ok().stderr;
        assert!(stderr.lines().all(|line| line.starts_with("omptarget device 0 info: ")));
        for (other, text) in reports {
            assert_eq!(stderr.contains(text), other == flag, "{flag}: {text}");
        }
    }
    let report = |flags| run(program.command(&["no-address"]).env("LIBOMPTARGET_INFO", flags)).ok();
    report("-1").complained(&["Name=data[0:32]"]);
    let missing =
        "omptarget device 0 info: variable huge does not have a valid device counterpart\n";
    assert_eq!(report("64").stderr, missing);
}

#[test]
fn a_strided_update_is_right_or_stops_with_and_without_debug_information() {
    // Each case, and what is missing with and without `-g`.
    let cases = [
        ("literal-step", [None, Some("the start")]),
        ("named-step", [Some("the start"); 2]),
        ("only-step-that-fits", [None; 2]),
        ("from-row-zero", [None; 2]),
        ("member", [None; 2]),
        ("short-length", [None, Some("the number of dimensions")]),
        ("long-length", [None; 2]),
        ("after-member", [Some("the shape"); 2]),
    ];
    for (column, flag) in ["-g", "-g0"].into_iter().enumerate() {
        let program = Built::from("strided.c", &[flag]);
        for (case, missing) in cases {
            let finished = program.under("default", case);
            match missing[column] {
                Some(what) => _ = says_once(finished.exited_with(1), &["error: ", what]),
                None => assert_eq!(finished.ok().stderr, "", "{case} {flag}"),
            }
        }
        if flag == "-g" {
            says_once(program.under("", "index").exited_with(1), &["the first index of `m[1]"]);
        }
    }
}

#[test]
fn attachment_of_present_data_is_as_the_environment_says() {
    const NAME: &str = "LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS";
    let program = Built::from("attach_always.c", &[]);
    let with = |value| run(program.command(&[]).env(NAME, value));
    assert_eq!(with("0").ok().stdout, "0 0\n");
    assert_eq!(with("true").ok().stdout, "1 1\n");
    says_once(with("maybe").exited_with(1), &[NAME]);
}

#[test]
fn damaged_and_foreign_images_are_refused() {
    let program = Built::from("misuse.c", &[]);
    let path = program.0.path().join("program");
    let whole = fs::read(&path).unwrap();
    let image =
        1 + whole[1..].windows(7).position(|bytes| bytes == b"\x7fELF\x02\x01\x01").unwrap();
    let import = image + whole[image..].windows(9).position(|bytes| bytes == b"libc.so.6").unwrap();
    let damages: [(usize, &[u8], &str); 7] = [
        (image, b"junk", "in no known format"),
        (image, b"BC\xc0\xde", "JIT"),
        (image + 18, &[183, 0], "for AArch64"),
        (image + 32, &[0xff; 8], "damaged"),
        (image + 40, &[0xff; 4], "damaged"),
        (image + 64, &[0; 300], "damaged"),
        (import, b"libx", "libx.so.6"),
    ];
    for (at, bytes, text) in damages {
        let mut damaged = whole.clone();
        damaged[at..at + bytes.len()].copy_from_slice(bytes);
        // Written by another process: a test thread's fork must not inherit the open file.
        fs::write(program.0.path().join("damaged"), damaged).unwrap();
        run(Command::new("cp").args(["damaged", "program"]).current_dir(&program.0)).ok();
        says_once(
            program.under("mandatory", "none").exited_with(1),
            &["error: ", text, "misuse.c:"],
        );
        assert!(
            says_once(program.under("", "none").ok(), &["warning: ", text])
                .stdout
                .contains("on_host=1")
        );
    }
}

#[test]
fn abi_versions_that_no_supported_compiler_emits_are_refused_by_name() {
    let (program, source) = (Built(scratch()), repository("tests/errors/other_abis.c"));
    let build = |flags: &[&str]| {
        run(compiler(&source).args(flags).arg("-L").arg(libdir()).current_dir(&program.0)).ok()
    };
    build(&["-DLIB", "-shared", "-fPIC", "-o", "image"]);
    build(&["-lomptarget", "-o", "program"]);
    let launch = |version| run(&mut program.command(&["image", "1", version]));
    launch("2").ok();
    launch("3").ok();
    let help = "LLVM 18 to 23";
    for version in ["1", "4", "6"] {
        let cause = format!("kernel arguments of version {version}");
        says_once(launch(version).exited_with(1), &[&cause, help]);
    }
    says_once(launch("0").exited_with(1), &["only older compilers", help]);
    says_once(
        run(&mut program.command(&["image", "2", "3"])).exited_with(1),
        &["entries of version 2"],
    );
}
