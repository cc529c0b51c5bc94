//! Programs whose device code is spread over several shared libraries.
//!
//! Each source is built once for each part, with `PART` defined: 0 is the program, and the rest are
//! libraries, each linked with those after it.

use std::process::Command;

use crate::common::{davit, libdir};
use davit_gpu_rig::{VENDORS, fat_binary};
use davit_testkit::{
    Finished, Release, TempDir, for_each_in_parallel, limited, repository, run, scratch,
};

struct Built {
    folder: TempDir,
    release: Release,
}

impl Built {
    fn new(release: Release, name: &str, parts: usize, flags: &[&str]) -> Self {
        Self::with(release, parts, flags, || compiler(release, name))
    }

    /// A program that exports its symbols, and one library that only its `dlopen` loads.
    fn with_plugin(name: &str) -> Self {
        let built = Self::new(Release::Clang22, name, 1, &["-rdynamic"]);
        let flags = ["-DPART=1", "-shared", "-fPIC", "-o", "lib1.so"];
        run(compiler(built.release, name).args(flags).current_dir(&built.folder)).ok();
        built
    }

    fn with(
        release: Release,
        parts: usize,
        flags: &[&str],
        compiler: impl Fn() -> Command,
    ) -> Self {
        let folder = scratch();
        for part in (0..parts).rev() {
            let mut build = compiler();
            build.args([&format!("-DPART={part}"), "-L.", "-Wl,-rpath,$ORIGIN", "-o"]);
            match part {
                0 => build.arg("program"),
                _ => build.args([&format!("lib{part}.so"), "-shared", "-fPIC"]),
            };
            let later = (part + 1..parts).map(|later| format!("-l{later}"));
            run(build.args(later).args(flags).current_dir(&folder)).ok();
        }
        Self { folder, release }
    }

    /// Runs it under `davit run` or `davit check`.
    fn under(&self, tool: &str) -> Finished {
        let mut command = davit();
        command.env("LD_LIBRARY_PATH", self.release.library_path());
        run(command.args([tool, "./program"]).current_dir(&self.folder))
    }

    #[track_caller]
    fn passes(&self) {
        assert_eq!(self.under("run").ok().stderr, "");
        self.under("check").ok();
    }

    #[track_caller]
    fn stops(&self, texts: &[&str]) {
        self.under("run").exited_with(1).complained(&["davit: error: "]).complained(texts);
    }
}

fn compiler(release: Release, name: &str) -> Command {
    release.compiler(&repository("tests/libraries").join(name), libdir())
}

#[test]
fn regions_use_the_device_code_of_other_libraries() {
    let builds: [(_, &[&str]); 3] = [
        (Release::Clang19, &["-no-pie"]),
        (Release::Clang22, &["-fuse-ld=lld"]),
        (Release::Clang23, &[]),
    ];
    for_each_in_parallel(&builds, |&(release, flags)| {
        Built::new(release, "imports.c", 4, flags).passes();
    });
}

#[test]
fn a_fortran_loop_orders_a_region_in_another_library() {
    Built::new(Release::Clang22, "ordered.f90", 2, &["-cpp"]).passes();
}

#[test]
fn a_plugin_is_linked_again_each_time_that_it_is_opened() {
    let built = Built::new(Release::Clang22, "imports.c", 4, &["-shared", "-fPIC"]);
    let folder = built.folder.path();
    std::fs::rename(folder.join("program"), folder.join("lib0.so")).unwrap();
    run(compiler(built.release, "open_twice.c").args(["-o", "program"]).current_dir(folder)).ok();
    assert_eq!(built.under("run").ok().stderr, "");
}

#[test]
fn libraries_may_use_each_other_but_not_before_both_are_there() {
    let built = |case| {
        let flags = [case, "-Xoffload-linker", "--unresolved-symbols=ignore-all"];
        Built::new(Release::Clang22, "mutual.cpp", 2, &flags)
    };
    built("-DPLAIN").passes();
    built("-DCONSTRUCTOR").stops(&["depend on each other", "constructor"]);
    built("-DEARLY").stops(&["lib1.so uses `", "before the program had registered"]);
}

#[test]
fn a_function_that_a_library_has_only_for_the_host_is_refused() {
    Built::new(Release::Clang22, "host_only.c", 2, &[])
        .stops(&["uses `level`", "lib1.so defines for the host but not for device 0"]);
}

#[test]
fn a_variable_that_several_libraries_define_is_one() {
    Built::new(Release::Clang22, "shared.cpp", 3, &[]).passes();
}

#[test]
fn a_variable_that_several_libraries_define_is_one_on_gpus() {
    let source = repository("tests/libraries/shared.cpp");
    let built = Built::with(Release::Clang22, 3, &[], || {
        // So that here the program's `dlopen` is what loads the libraries.
        let mut compiler = fat_binary(Release::Clang22, &source, libdir());
        compiler.arg("-Wl,--as-needed");
        compiler
    });
    for vendor in VENDORS {
        let mut program = limited(built.folder.path().join("program"));
        vendor.attach(&mut program, &[libdir()]).env("OMP_TARGET_OFFLOAD", "mandatory");
        run(program.env("DAVIT_CPU_DEVICES", "0")).ok();
    }
}

#[test]
fn a_library_that_comes_to_share_a_variable_waits_for_running_regions() {
    let built = Built::with_plugin("late.c");
    assert_eq!(built.under("run").ok().stderr, "");
}

#[test]
fn an_image_that_takes_long_to_load_is_loaded_once() {
    let built = Built::with_plugin("slow.cpp");
    for arguments in [&[][..], &["from a constructor"]] {
        let mut command = davit();
        command.args(["run", "./program"]).args(arguments).current_dir(&built.folder);
        let finished = run(&mut command).ok();
        assert_eq!((&*finished.stdout, &*finished.stderr), ("constructed\n", ""));
    }
}

#[test]
fn the_devices_copy_of_a_constant_can_be_written() {
    let builds: [(_, &[&str]); 2] =
        [(Release::Clang19, &[]), (Release::Clang22, &["-fuse-ld=lld"])];
    for (release, flags) in builds {
        Built::new(release, "constants.c", 1, flags).passes();
    }
}

#[test]
fn copies_that_cannot_act_as_one_stop_the_program() {
    let cases = [
        ("-DSELF_POINTER", "`top` holds the address of one of them"),
        ("-DDESTRUCTOR", "lib1.so has constructors or destructors"),
        ("-DSTORED_POINTER", "written to another's copy through a pointer"),
        ("-DSTORED_READ", "its data holds the address of the other"),
        ("-DATTACHED_POINTER", "a pointer is attached to one"),
        ("-DDEVICE_POINTER", "is passed a device pointer or a function"),
        ("-DFUNCTION_POINTER", "is passed a device pointer or a function"),
        ("-DCALL", "device code calls that of the other"),
    ];
    for_each_in_parallel(&cases, |&(case, why)| {
        Built::new(Release::Clang22, "unshareable.cpp", 2, &[case])
            .stops(&["a device copy of `stack`", why]);
    });
}

#[test]
fn a_variable_that_the_image_lacks_is_present_unless_it_is_only_hidden() {
    let folder = scratch();
    let script = folder.path().join("kernels.map");
    std::fs::write(&script, "{ global: __omp_offloading_*; local: *; };").unwrap();
    let hide = format!("--version-script={}", script.display());
    let built = |case| {
        let flags = [
            case,
            "-fdata-sections",
            "-Xoffload-linker",
            &hide,
            "-Xoffload-linker",
            "--gc-sections",
        ];
        Built::new(Release::Clang22, "dropped.c", 1, &flags)
    };
    built("-DUNUSED").passes();
    built("-DUSED").stops(&["`initialized` but does not export it"]);
}

#[test]
fn libraries_must_agree_on_unified_shared_memory() {
    for_each_in_parallel(&["-DUNIFIED=0", "-DUNIFIED=1"], |&case| {
        Built::new(Release::Clang22, "requires.c", 2, &[case, "-Wl,--no-as-needed"])
            .stops(&["`requires unified_shared_memory` and others do not"]);
    });
}

#[test]
fn files_must_agree_on_the_other_requirements() {
    let built = |case| Built::new(Release::Clang22, "requires_by_entry.c", 1, &[case]);
    built("-DSECOND=0x12").passes();
    built("-DSECOND=1").stops(&["`requires reverse_offload`"]);
    built("-DSECOND=6").stops(&["`requires unified_address`"]);
}
