//! The rest of libomptarget's exports: interop, OMPT, LLVM's allocators and kernel languages.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::{davit, libdir};
use davit_gpu_rig::{VENDORS, kernel_image, twin};
use davit_test_level_zero::{Driver, spirv};
use davit_testkit::{
    OPENMP_FLAGS, TempDir, compiler, cpu_image, limited, llvm, repository, run, scratch, tool,
};

fn exports(folder: &Path) -> BTreeSet<String> {
    let mut nm = Command::new("nm");
    nm.args(["-D", "--defined-only", "--just-symbols"]).arg(folder.join("libomptarget.so.22.1"));
    run(&mut nm).ok().stdout.lines().map(String::from).collect()
}

#[test]
fn everything_that_llvm_exports_is_here() {
    let (theirs, ours) = (exports(&llvm("lib")), exports(libdir()));
    assert!(theirs.contains("__tgt_target_kernel@@VERS1.0"), "{theirs:?}");
    let missing: Vec<_> = theirs.difference(&ours).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn every_variable_that_llvm_reads_is_documented() {
    let library = fs::read(llvm("lib/libomptarget.so.22.1")).unwrap();
    let page = fs::read_to_string(repository("docs/environment.md")).unwrap();
    let is_variable = |text: &&str| {
        ["LIBOMPTARGET_", "OMPTARGET_", "OFFLOAD_", "OMPX_", "OMP_"]
            .iter()
            .any(|it| text.starts_with(it))
            && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let texts = library.split(|&byte| byte == 0).filter_map(|bytes| str::from_utf8(bytes).ok());
    let (documented, missing): (Vec<_>, Vec<_>) =
        texts.filter(is_variable).partition(|name| page.contains(&format!("`{name}`")));
    assert!(documented.len() > 30 && missing.is_empty(), "{missing:?}");
}

/// Builds ./program in a new folder.
fn built(source: &str, flags: &[&str]) -> TempDir {
    let folder = scratch();
    let mut cc = compiler(&repository(source));
    run(cc.args(OPENMP_FLAGS).args(flags).args(["-o", "program"]).current_dir(&folder)).ok();
    folder
}

/// Runs ./program with davit's libraries on the search path, and none preloaded.
fn program(folder: &TempDir) -> Command {
    let mut command = limited("./program");
    command.current_dir(folder).env("LD_LIBRARY_PATH", libdir());
    command
}

#[test]
fn libomp_reaches_the_queries_in_either_order_of_libraries() {
    let folder = built("tests/openmp/interop/interop_properties.c", &[]);
    run(&mut program(&folder)).ok();
    run(davit().args(["run", "./program"]).current_dir(&folder)).ok();
}

#[test]
fn misuse_is_explained() {
    run(&mut program(&built("tests/extensions/misuse.c", &[]))).ok().complained(&[
        "was destroyed or never initialized",
        "device 99 does not exist",
        "extend the 50 that are locked",
        "which is not locked on device 0",
    ]);
}

#[test]
fn a_forked_child_finds_no_lock_taken() {
    let folder = built("tests/extensions/fork_beside_routines.c", &["-g"]);
    for routine in ["uid", "pin", "warn", "interop"] {
        run(program(&folder).arg(routine)).ok();
    }
    run(program(&folder).arg("region").env("LIBOMPTARGET_INFO", "1")).ok();
    let record = ["record", "-o", "recording", "--launches", "all", "./program", "region"];
    run(davit().args(record).current_dir(&folder)).ok();
}

#[test]
fn a_tool_is_found_wherever_libomp_looks_and_only_a_tool_starts_libomp() {
    let tools = scratch();
    let [gnu, sysv] = ["gnu", "sysv"].map(|style| {
        let library = tools.path().join(format!("{style}.so")).to_str().unwrap().to_owned();
        let mut cc = compiler(&repository("tests/extensions/tool.c"));
        run(cc.args(["-shared", "-fPIC", &format!("-Wl,--hash-style={style}"), "-o", &library]))
            .ok();
        library
    });
    let (source, seen) = ("tests/extensions/one_region.c", "kernel\nstarted\n");
    let plain = built(source, &[]);
    let with = |settings: &[(&str, &str)], arguments: &[&str]| {
        run(program(&plain).envs(settings.iter().copied()).args(arguments)).ok().stdout
    };
    assert_eq!(with(&[], &[]), "asleep\n");
    assert_eq!(with(&[("OMP_TOOL_LIBRARIES", &gnu)], &[]), seen);
    assert_eq!(with(&[("OMP_TOOL_LIBRARIES", &gnu)], &["libomp first"]), seen);
    assert_eq!(with(&[("OMP_TOOL_LIBRARIES", "/no/such/tool.so")], &[]), "started\n");
    assert_eq!(with(&[("LD_PRELOAD", &sysv)], &[]), seen);
    assert_eq!(with(&[("LD_PRELOAD", &gnu), ("OMP_TOOL", "Disabled")], &[]), "asleep\n");

    let forking = built("tests/openmp/process/fork_beside_offloading_threads.c", &[]);
    assert!(run(program(&forking).env("OMP_TOOL_LIBRARIES", &gnu)).ok().stdout.contains("kernel"));

    let behind_libomp = built(source, &["-lomp", &gnu]);
    assert_eq!(run(&mut program(&behind_libomp)).ok().stdout, seen);
    assert_eq!(
        run(davit().args(["run", "./program"]).current_dir(&behind_libomp)).ok().stdout,
        seen
    );
}

/// Builds the host side of a CUDA program with each clang whose launches differ.
fn cuda_hosts() -> [TempDir; 2] {
    [llvm("bin/clang++"), tool("clang23/bin/clang++")].map(|clang| {
        let folder = scratch();
        let mut cc = Command::new(clang);
        cc.args(["--no-default-config", "--target=x86_64-pc-linux-gnu", "--sysroot=/", "-O1"]);
        cc.args(["-foffload-via-llvm", "--offload-arch=sm_80", "--offload-host-only", "-c"]);
        cc.args(["-nogpulib", "-nogpuinc", "--gcc-toolchain=/usr", "-fPIC"]);
        run(cc.arg(repository("tests/extensions/host.cu")).current_dir(&folder)).ok();
        let mut link = Command::new(llvm("bin/clang++"));
        link.args(["host.o", "-o", "program", "-lomptarget", "-L"]).arg(libdir());
        run(link.current_dir(&folder)).ok();
        folder
    })
}

#[test]
fn the_layout_of_a_launch_is_known_or_refused_but_never_guessed() {
    let image = cpu_image(&fs::read_to_string(repository("tests/extensions/kernels.c")).unwrap());
    for host in cuda_hosts() {
        fs::write(host.path().join("image"), &image).unwrap();
        let launch = || run(program(&host).args(["image", "ambiguous"]));
        assert_eq!(launch().ok().stdout, "ab b\n3 4\n");
        run(Command::new("strip").args(["-R", ".comment", "program"]).current_dir(&host)).ok();
        launch().exited_with(1).complained(&["keep its `.comment` section"]);
    }
}

#[test]
fn kernel_languages_memory_and_interop_work_on_every_backend() {
    let (source, hosts) = (repository("tests/extensions/kernels.c"), cuda_hosts());
    let prints = |host: &TempDir, image: &[u8], text: &str, set_up: &dyn Fn(&mut Command)| {
        fs::write(host.path().join("image"), image).unwrap();
        let mut command = program(host);
        set_up(&mut command);
        let finished = run(command.arg("image")).ok();
        let is_clean = !finished.stderr.contains("VIOLATION");
        assert!(is_clean && finished.stdout.contains(text), "{finished:?}");
    };
    let image = cpu_image(&fs::read_to_string(&source).unwrap());
    hosts.iter().for_each(|host| prints(host, &image, "CPU-0\n", &|_| {}));

    let gpus = [("sm_80", "runtime 2 cuda_driver of nvidia"), ("gfx90a", "runtime 5 hip of amd")];
    for (vendor, (processor, text)) in VENDORS.into_iter().zip(gpus) {
        let (image, twin) = (kernel_image(&source, processor), twin(&source, hosts[0].path()));
        let set_up =
            |it: &mut Command| _ = vendor.attach(it, &[libdir()]).env("TEST_GPU_TWINS", &twin);
        hosts.iter().for_each(|host| prints(host, &image, text, &set_up));
    }

    let image = spirv(&source, &[]);
    for (driver, text) in
        [(Driver::Intel, "runtime 3 opencl"), (Driver::LevelZero, "runtime 6 level_zero")]
    {
        prints(&hosts[0], &image, text, &|it| _ = driver.configure(it));
    }
}
