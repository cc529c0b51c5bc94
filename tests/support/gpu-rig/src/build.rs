//! The compiler commands for GPU images, their twins, and OpenMP programs that hold both.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use davit_testkit::{Release, build, llvm, repository, run, scratch, tool};

use crate::{VENDORS, Vendor};

const TRIPLES: [&str; 3] = ["nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa", "x86_64-pc-linux-gnu"];
const PROCESSORS: [&str; 2] = ["sm_80", "gfx90a"];

fn clang_for(triple: &str, processor: &str) -> Command {
    let mut clang = Command::new(llvm("bin/clang"));
    clang
        .args(["-O1", "-std=gnu23", "-ffreestanding", "-nogpulib", "-I"])
        .arg(repository("include"));
    clang.arg(format!("--target={triple}"));
    match processor.starts_with("sm_") {
        true => clang.arg(format!("-march={processor}")).arg("--cuda-feature=+ptx80"),
        false => clang.arg(format!("-mcpu={processor}")),
    };
    clang
}

/// The cubin or the code object of a C file, for a processor such as `sm_80` or `gfx90a`. A cubin
/// carries its PTX.
pub fn kernel_image(source: &Path, processor: &str) -> Vec<u8> {
    let folder = scratch();
    if processor.starts_with("sm_") {
        let mut clang = clang_for(TRIPLES[0], processor);
        run(clang
            .args(["-S", "-gline-directives-only", "-o", "k.ptx"])
            .arg(source)
            .current_dir(&folder))
        .ok();
        let steps = [
            ("ptxas", &["-c", "-lineinfo", "k.ptx", "-o", "k.cubin"][..]),
            ("nvlink", &["-w", "k.cubin", "-o", "image"]),
        ];
        for (name, arguments) in steps {
            let mut step = Command::new(tool("cuda/bin").join(name));
            run(step.args(["-arch", processor]).args(arguments).current_dir(&folder)).ok();
        }
    } else {
        run(clang_for(TRIPLES[1], processor)
            .args(["-o", "image"])
            .arg(source)
            .current_dir(&folder))
        .ok();
    }
    std::fs::read(folder.path().join("image")).expect("the compiler wrote it")
}

/// Builds the CPU twin of a C file into a folder, with as many RPC lanes as AMD's GPUs.
pub fn twin(source: &Path, folder: &Path) -> PathBuf {
    let output = folder.join(source.file_name().expect("a file")).with_extension("so");
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-shared", "-fPIC", "-I"]).arg(repository("include"));
    cc.arg("-DDAVIT_PORT_LANES=64");
    build(cc.arg(source).arg("-o").arg(&output));
    output
}

fn runtime(mut compiler: Command, flags: &[&str], source: &str, name: &str) -> PathBuf {
    let (source, object) =
        (repository("tests/gpu/runtime").join(source), crate::libraries().join(name));
    build(compiler.args(flags).args(["-w", "-c", "-o"]).arg(&object).arg(source));
    object
}

/// For each of the triples, the object that stands in for the device runtime.
static RUNTIMES: LazyLock<[PathBuf; 3]> = LazyLock::new(|| {
    let stubs = |gpu: usize, name| {
        runtime(clang_for(TRIPLES[gpu], PROCESSORS[gpu]), &["-flto"], "stubs.c", name)
    };
    [
        stubs(0, "nvptx.o"),
        stubs(1, "amdgcn.o"),
        runtime(Command::new("cc"), &["-fPIC"], "twin.c", "twin.o"),
    ]
});

/// The bitcode that clang 23 compiles into each NVIDIA image.
static FUNCTIONS: LazyLock<PathBuf> = LazyLock::new(|| {
    // It asks for this library all the same.
    std::fs::write(crate::libraries().join("libompdevice.a"), "!<arch>\n")
        .expect("a writable folder");
    runtime(
        clang_for(TRIPLES[0], PROCESSORS[0]),
        &["-flto", "-DFUNCTIONS_ONLY"],
        "stubs.c",
        "nvptx.bc",
    )
});

/// The vendors for whose GPUs a release can build here. Clang 23 borrows 22's linkers, which cannot
/// read the bitcode that it makes for AMD.
pub fn vendors_of(release: Release) -> &'static [Vendor] {
    &VENDORS[..if release == Release::Clang23 { 1 } else { 2 }]
}

/// The command that builds an OpenMP program with images for those GPUs, and with their twin.
///
/// Images whose twins run link stubs for the device runtime: AMD's of 22, and 23's, which has no
/// packaged runtime.
pub fn fat_binary(release: Release, source: &Path, libdir: &Path) -> Command {
    let mut command = release.compiler(source, libdir);
    let link = |command: &mut Command, target: usize| {
        command.arg(format!("-Xoffload-linker-{}", TRIPLES[target])).arg(&RUNTIMES[target]);
    };
    let gpus = vendors_of(release).len();
    for (triple, processor) in TRIPLES.iter().zip(&PROCESSORS[..gpus]) {
        command.args([format!("-Xopenmp-target={triple}"), format!("-march={processor}")]);
    }
    command.arg(format!("-fopenmp-targets={},{}", TRIPLES[..gpus].join(","), TRIPLES[2]));
    command.arg(format!("--cuda-path={}", tool("cuda").display())).arg("-nogpuinc");
    link(&mut command, 2);
    match release {
        Release::Clang19 => command.args(["-foffload-lto", "-nogpulib", "-lomptarget.devicertl"]),
        Release::Clang22 => {
            link(&mut command, 1);
            command.arg(format!("-Xoffload-linker-{}", TRIPLES[0]));
            command.arg(tool("device-runtime/libomptarget-nvptx.bc"));
            command.args(["-foffload-lto", "-nogpulib"])
        }
        Release::Clang23 | Release::OnRequest(_) => {
            // Clang makes all that is in the bitcode private, so the device environment comes apart.
            link(&mut command, 0);
            let folder = crate::libraries();
            command.arg(format!("--libomptarget-nvptx-bc-path={}", FUNCTIONS.display()));
            command.arg("-Xoffload-linker").arg(format!("-L{}", folder.display()))
        }
    };
    command
}

/// The command that builds an OpenMP program for `sm_80` alone, as a user would, over the release's
/// real device runtime. Its cubin carries all of its PTX.
pub fn nvidia_program(release: Release, source: &Path, libdir: &Path) -> Command {
    let mut command = release.host_compiler(source, libdir);
    command.args([
        "-fopenmp",
        "-fopenmp-version=52",
        "--offload-arch=sm_80",
        "-foffload-lto",
        "-lm",
        "-latomic",
    ]);
    // At the usual -O1, clang 19 writes calls into its runtime that `ptxas` refuses.
    command.args((release.number() <= 19).then_some("-O2"));
    let runtime = match release.number() {
        ..=19 => release.path("lib"),
        21 => release.path("lib/nvptx64-nvidia-cuda/libomptarget-nvptx.bc"),
        _ => tool("device-runtime"),
    };
    command.arg(format!("--cuda-path={}", tool("cuda").display()));
    command.arg(format!("--libomptarget-nvptx-bc-path={}", runtime.display()));
    if release == Release::Clang22 {
        command
            .arg("-Xoffload-linker")
            .arg(format!("-L{}", tool("device-runtime/nvptx").display()));
    }
    command
}
