//! Each release of LLVM with each of davit's tools, and PyOMP.

use std::process::Command;

use davit_gpu_rig::Vendor;
use davit_testkit::{Release, repository, run, scratch, tool};

use crate::common::davit;
use crate::mistakes::rig::Built;

fn every_tool_works(release: Release, source: &str) {
    let source = repository("tests").join(source);
    let (built, folder) = (Built::new(release, &source, &[]), scratch());
    let tool = |words| run(built.command(words).current_dir(&folder)).ok();
    tool(&["profile"]).complained(&[source.file_name().unwrap().to_str().unwrap()]);
    tool(&["record", "-o", "saved"]);
    run(davit()
        .args(["replay", "saved"])
        .env("LD_LIBRARY_PATH", release.library_path())
        .current_dir(&folder))
    .ok();
    tool(&["check"]);
    tool(&["doctor"]);
}

fn a_race_is_found(release: Release) {
    let source = repository("tests/instrumented/mistakes/reduction_forgotten.c");
    let (_, findings) = Built::instrumented(release, &source, &[]).check(&[], &[]);
    assert!(findings.len() == 1 && findings[0]["kind"] == "data-race", "{release:?}: {findings:?}");
    let (finished, findings) = Built::instrumented(release, &source, &["-DFIXED"]).check(&[], &[]);
    assert!(finished.status.success() && findings.is_empty(), "{release:?}: {}", finished.stderr);
}

#[test]
#[ignore = "run `make test-compilers`"]
fn every_tool_works_with_every_release() {
    for release in [Release::Clang19, Release::Clang22]
        .into_iter()
        .chain([18, 20, 21, 23].map(Release::OnRequest))
    {
        println!("{release:?}");
        every_tool_works(release, "releases/sum.c");
        if release.has_flang() {
            every_tool_works(release, "releases/sum.f90");
        }
        if release != Release::Clang19 {
            a_race_is_found(release);
        }
    }
}

#[test]
#[ignore = "run `make test-compilers`"]
fn a_pyomp_program_runs() {
    let mut python = davit();
    python.arg("run").arg(tool("pyomp/bin/python")).arg(repository("tests/releases/triad.py"));
    run(python.env("OMP_TARGET_OFFLOAD", "mandatory")).ok();
}

#[test]
fn devices_are_described_in_the_rows_that_pyomp_reads() {
    let source = repository("tests/releases/device_info.c");
    let flags = [&format!("-L{}", crate::common::libdir().display())[..]];
    let described = |command: &mut Command| run(command).ok().stdout;
    let on_cpu = Built::new(Release::Clang22, &source, &flags);
    assert_eq!(described(&mut on_cpu.command(&["run"])), "Device Type  Generic-elf-64bit\n");
    let on_gpu = Built::for_gpu(Release::Clang22, &source, &flags);
    let text = described(Vendor::Cuda.attach(&mut on_gpu.command(&["run"]), &[]));
    assert!(
        text.starts_with("CUDA OpenMP Device Number  0\n")
            && text.ends_with("Compute Capabilities  sm_80\n"),
        "{text}"
    );
}

#[test]
fn older_and_vendors_runtimes_are_refused_by_name() {
    let folder = scratch();
    std::fs::write(folder.path().join("main.c"), "int main() {}").unwrap();
    for soname in [
        "libomptarget.so.17",
        "libomptarget.so.20.0git",
        "libomptarget.so",
        "libLLVMOffload.so.21.1",
    ] {
        let cc = |words: &[&str]| {
            run(Command::new("cc").arg("main.c").args(words).current_dir(&folder)).ok()
        };
        cc(&["-shared", &format!("-Wl,-soname,{soname}"), "-o", "stub.so"]);
        cc(&["-Wl,--no-as-needed", "stub.so"]);
        run(davit().args(["run", "./a.out"]).current_dir(&folder))
            .exited_with(1)
            .complained(&[&format!("needs {soname},")]);
    }
}

#[test]
fn an_image_that_was_linked_without_libomp_still_gets_the_device_runtime() {
    let source = repository("tests/releases/untyped_import.c");
    let (folder, libdir) = (scratch(), crate::common::libdir());
    let cc =
        |words: &[&str]| run(Command::new("cc").arg(&source).args(words).current_dir(&folder)).ok();
    cc(&["-DLIB", "-shared", "-fPIC", "-o", "image"]);
    let host = Built::new(
        Release::Clang22,
        &repository("tests/errors/other_abis.c"),
        &[&format!("-L{}", libdir.display())],
    );
    run(host.command(&["run"]).args(["image", "1", "3"]).current_dir(&folder)).ok();
}
