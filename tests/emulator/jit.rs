//! Images of bitcode: their compiler, their cache and LLVM's settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use davit_gpu_rig::{Vendor, counted};
use davit_testkit::{Release, TempDir, for_each_in_parallel, llvm, repository, run, scratch, tool};

use super::{EMULATE, OUTPUT, behaviours};
use crate::common::{libdir, says_once};
use crate::gpu::Program;
use crate::mistakes::rig::Built;

const JIT: &str = "-fopenmp-target-jit";

/// A program, with a cache of its own and a compiler that counts its runs.
struct Watched {
    built: Built,
    folder: TempDir,
}

impl Watched {
    fn new() -> Self {
        let (built, folder) = (behaviours(&[JIT]), scratch());
        let script = format!("#!/bin/sh\necho >>\"$0.log\"\nexec {:?} \"$@\"\n", llvm("bin/clang"));
        let draft = folder.path().join("draft");
        fs::write(&draft, script).unwrap();
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        // A file that this process had open could be busy in a child that another test forks.
        run(Command::new("cp").arg(draft).arg(folder.path().join("my clang"))).ok();
        Self { built, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self) -> Command {
        let mut command = davit_testkit::limited(&self.built.program);
        command
            .env("LD_LIBRARY_PATH", libdir())
            .env("OMP_TARGET_OFFLOAD", "mandatory")
            .env("DAVIT_EMULATE", "1");
        command
            .env("DAVIT_CACHE_DIR", self.path("cache"))
            .env("DAVIT_JIT_CLANG", self.path("my clang"));
        command
    }

    fn runs(&self) -> usize {
        fs::read(self.path("my clang.log")).unwrap_or_default().len()
    }
}

#[test]
fn many_ranks_compile_once_and_later_runs_need_no_compiler() {
    let watched = Watched::new();
    for_each_in_parallel(&[(); 6], |()| {
        assert_eq!(run(&mut watched.command()).ok().stdout, OUTPUT)
    });
    assert_eq!(watched.runs(), 1);
    run(watched.command().env("DAVIT_JIT_CLANG", "/absent")).ok();
    run(watched.command().env("LIBOMPTARGET_JIT_OPT_LEVEL", "1")).ok();
    run(watched.command().env("LIBOMPTARGET_JIT_SKIP_OPT", "true")).ok();
    assert_eq!(watched.runs(), 3);
}

#[test]
fn the_module_can_be_written_out_and_replaced() {
    let watched = Watched::new();
    let [before, after, edited, ptx] =
        ["before.ll", "après.ll", "edited.ll", "k.ptx"].map(|it| watched.path(it));
    let mut dumping = watched.command();
    dumping.env("LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE", &before);
    run(dumping.env("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE", &after)).ok();
    assert!(fs::read_to_string(after).unwrap().contains("define "));
    let text = fs::read_to_string(before).unwrap();
    fs::write(&edited, text.replace("on the device", "in the editor")).unwrap();
    run(Command::new(llvm("bin/llc")).arg("-mcpu=sm_80").arg(&edited).arg("-o").arg(&ptx)).ok();
    for (name, file) in [("MODULE", edited), ("OBJECT", ptx)] {
        let name = format!("LIBOMPTARGET_JIT_REPLACEMENT_{name}");
        assert!(run(watched.command().env(&name, file)).ok().stdout.contains("in the editor 1"));
        says_once(run(watched.command().env(&name, "/absent")).exited_with(1), &[&name, "/absent"]);
    }
    let mut garbled = watched.command();
    garbled.env("LIBOMPTARGET_JIT_REPLACEMENT_MODULE", repository("README.md"));
    says_once(run(&mut garbled).exited_with(1), &["cannot compile the bitcode", "error"]);
}

#[test]
fn the_compiler_is_that_of_the_bitcodes_release() {
    let built =
        Built::for_gpu(Release::Clang19, &repository("tests/emulator/behaviours.c"), &[JIT]);
    let (cache, folder) = (scratch(), tool("clang19/usr/lib/llvm-19/bin"));
    let with = |name: &str, value: &std::ffi::OsStr| {
        run(built.command(&EMULATE).env("DAVIT_CACHE_DIR", cache.path()).env(name, value))
    };
    says_once(with("DAVIT_JIT_CLANG", "/absent/clang".as_ref()).exited_with(1), &["/absent/clang"]);
    // Debian's own place for it is searched too.
    if !fs::exists("/usr/lib/llvm-19/bin/clang").unwrap() {
        let missing = with("PATH", "/usr/bin:/bin".as_ref()).exited_with(1);
        says_once(missing, &["bitcode of LLVM 19", "clang-19 on PATH", "DAVIT_JIT_CLANG"]);
    }
    let path = std::env::join_paths([llvm("bin"), folder, "/usr/bin".into()]).unwrap();
    assert_eq!(with("PATH", &path).ok().stdout, OUTPUT);
}

#[test]
fn the_drivers_get_ptx_for_their_own_architecture_and_a_code_object() {
    let (source, cache) = (repository("tests/gpu/failures.c"), scratch());
    let Built { folder, program: path, .. } = Built::for_gpu(Release::Clang22, &source, &[JIT]);
    let for_nvidia = Program { folder, path, release: Release::Clang22 };
    let (folder, mut clang) = (scratch(), davit_testkit::compiler(&source));
    clang.args([
        "-fopenmp",
        "--offload-arch=gfx90a",
        "--no-offloadlib",
        "-nogpuinc",
        JIT,
        "-Xoffload-linker",
    ]);
    let path = folder.path().join("program");
    davit_testkit::build(
        clang.arg(tool("device-runtime/libomptarget-amdgpu.bc")).arg("-o").arg(&path),
    );
    let programs = [for_nvidia, Program { folder, path, release: Release::Clang22 }];
    // AMD's twin is taken from another build.
    let (twin, mut record) = (Program::named("failures.c"), crate::common::davit());
    run(record.args(["record", "-o", "saved"]).arg(&twin.path).current_dir(&twin.folder)).ok();
    let recorded =
        fs::read_dir(twin.folder.path().join("saved")).unwrap().map(|it| it.unwrap().path());
    let twin = { recorded }.find(|it| it.extension() == Some("code".as_ref())).unwrap();
    let on = |vendor: Vendor, architecture| {
        let mut command = programs[vendor as usize].on(vendor);
        command.env("DAVIT_CACHE_DIR", cache.path()).env("TEST_GPU_TWINS", &twin);
        run(command.env("TEST_GPU_ARCHITECTURE", architecture))
    };
    assert_eq!(counted(&on(Vendor::Cuda, "sm_90").ok(), "launches"), 2);
    assert_eq!(counted(&on(Vendor::Hip, "gfx90a:sramecc+:xnack-").ok(), "launches"), 2);
    on(Vendor::Hip, "gfx1100")
        .exited_with(1)
        .complained(&["is for gfx90a and the device is gfx1100"]);
    let entries = fs::read_dir(cache.path().join("programs")).unwrap();
    let texts = entries
        .map(|it| String::from_utf8_lossy(&fs::read(it.unwrap().path()).unwrap()).into_owned());
    assert_eq!(texts.filter(|text| text.contains(".target sm_90")).count(), 1);
}
