//! The compiler commands for GPU images, their twins, and OpenMP programs that hold both.

use std::path::{Path, PathBuf};
use std::process::Command;

use davit_testkit::{compiler, llvm, repository, run, scratch, tool};

use crate::Vendor;

const TRIPLES: [&str; 3] = ["nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa", "x86_64-pc-linux-gnu"];
const PROCESSORS: [&str; 2] = ["sm_80", "gfx90a"];

fn clang_for(triple: &str, processor: &str) -> Command {
    let mut clang = Command::new(llvm("bin/clang"));
    clang
        .args(["-O1", "-std=gnu23", "-ffreestanding", "-nogpulib", "-I"])
        .arg(repository("include"));
    let flag = if processor.starts_with("sm_") { "-march" } else { "-mcpu" };
    clang.args([format!("--target={triple}"), format!("{flag}={processor}")]);
    clang
}

/// The cubin or the code object of a C file, for a processor such as `sm_80` or `gfx90a`.
pub fn kernel_image(source: &Path, processor: &str) -> Vec<u8> {
    let folder = scratch();
    if processor.starts_with("sm_") {
        let mut clang = clang_for(TRIPLES[0], processor);
        run(clang
            .args(["--cuda-feature=+ptx80", "-S", "-o", "k.ptx"])
            .arg(source)
            .current_dir(&folder))
        .ok();
        let steps = [
            ("ptxas", ["-c", "k.ptx", "-o", "k.cubin"]),
            ("nvlink", ["-w", "k.cubin", "-o", "image"]),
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

/// Builds the CPU twin of a C file into a folder, with as many RPC lanes as the vendor's GPUs.
pub fn twin(source: &Path, vendor: Vendor, folder: &Path) -> PathBuf {
    let output =
        folder.join(source.file_name().expect("a file")).with_extension(format!("{vendor:?}.so"));
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-shared", "-fPIC", "-I"]).arg(repository("include"));
    run(cc
        .arg(format!("-DDAVIT_PORT_LANES={}", [32, 64][vendor as usize]))
        .arg(source)
        .arg("-o")
        .arg(&output))
    .ok();
    output
}

/// A compiler, with the device runtime that its GPU images link.
pub struct Release {
    compiler: Box<dyn Fn(&Path) -> Command + Sync>,
    /// An object for each of the triples.
    runtimes: Vec<(&'static str, PathBuf)>,
    folder: davit_testkit::TempDir,
}

impl Release {
    /// LLVM 22. Its GPU device runtime is not packaged, so the images link stubs: they are loaded
    /// and inspected, but only their twins run.
    pub fn llvm_22() -> Self {
        Self::with_stubs(|source| {
            let mut command = compiler(source);
            command.arg("--no-offloadlib");
            command
        })
    }

    /// A compiler whose GPU images link the stubs.
    pub fn with_stubs(compiler: impl Fn(&Path) -> Command + Sync + 'static) -> Self {
        let mut release = Self::with_own_runtime(compiler);
        for (triple, processor) in TRIPLES.into_iter().zip(PROCESSORS) {
            let object = release.folder.path().join(format!("{processor}.o"));
            let mut clang = clang_for(triple, processor);
            run(clang
                .args(["-w", "-flto", "-c", "-o"])
                .arg(&object)
                .arg(repository("tests/gpu/runtime/stubs.c")))
            .ok();
            release.runtimes.push((triple, object));
        }
        release
    }

    /// A compiler that brings LLVM's real device runtime.
    pub fn with_own_runtime(compiler: impl Fn(&Path) -> Command + Sync + 'static) -> Self {
        let folder = scratch();
        let object = folder.path().join("twin.o");
        let mut cc = Command::new("cc");
        run(cc
            .args(["-O1", "-fPIC", "-c", "-o"])
            .arg(&object)
            .arg(repository("tests/gpu/runtime/twin.c")))
        .ok();
        Self { compiler: Box::new(compiler), runtimes: vec![(TRIPLES[2], object)], folder }
    }
}

/// The command that builds an OpenMP program with images for the vendors' GPUs and with their twin.
pub fn fat_binary(release: &Release, source: &Path, vendors: &[Vendor]) -> Command {
    let mut command = (release.compiler)(source);
    let mut triples: Vec<_> = vendors.iter().map(|&vendor| TRIPLES[vendor as usize]).collect();
    for &vendor in vendors {
        let (triple, processor) = (TRIPLES[vendor as usize], PROCESSORS[vendor as usize]);
        command.args([format!("-Xopenmp-target={triple}"), format!("-march={processor}")]);
    }
    triples.push(TRIPLES[2]);
    command.args(["-fopenmp", "-fopenmp-version=52", "-nogpuinc"]);
    command.arg(format!("-fopenmp-targets={}", triples.join(",")));
    command.arg(format!("--cuda-path={}", tool("cuda").display()));
    for (triple, object) in release.runtimes.iter().filter(|(triple, _)| triples.contains(triple)) {
        command.arg(format!("-Xoffload-linker-{triple}")).arg(object);
    }
    command
}
