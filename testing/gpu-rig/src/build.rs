//! The compiler commands for GPU images, their twins, and OpenMP programs that hold both.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use davit_testkit::{compiler, llvm, repository, run, scratch, tool};

use crate::Vendor;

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

/// The cubin or the code object of a C file, for a processor such as `sm_80` or `gfx90a`.
pub fn kernel_image(source: &Path, processor: &str) -> Vec<u8> {
    let folder = scratch();
    if processor.starts_with("sm_") {
        let mut clang = clang_for(TRIPLES[0], processor);
        run(clang.args(["-S", "-o", "k.ptx"]).arg(source).current_dir(&folder)).ok();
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

/// A compiler that builds fat binaries.
#[derive(Clone, Copy)]
pub struct Release {
    /// The command that compiles a source for the host.
    pub compiler: fn(&Path) -> Command,
    /// Without LLVM's GPU device runtime the images link stubs, which serves since only their twins
    /// run.
    pub has_device_runtime: bool,
}

/// LLVM 22, whose device runtime is not packaged.
pub const LLVM_22: Release = Release { compiler, has_device_runtime: false };

/// For each of the triples, the object that stands in for the device runtime.
static RUNTIMES: LazyLock<[PathBuf; 3]> = LazyLock::new(|| {
    std::array::from_fn(|index| {
        let object = crate::libraries().join(format!("{}.o", TRIPLES[index]));
        let (mut command, flag, source) = match PROCESSORS.get(index) {
            Some(processor) => (clang_for(TRIPLES[index], processor), "-flto", "stubs.c"),
            None => (Command::new("cc"), "-fPIC", "twin.c"),
        };
        run(command
            .args([flag, "-w", "-c", "-o"])
            .arg(&object)
            .arg(repository("tests/gpu/runtime").join(source)))
        .ok();
        object
    })
});

/// The command that builds an OpenMP program with images for the vendors' GPUs and with their twin.
pub fn fat_binary(release: Release, source: &Path, vendors: &[Vendor]) -> Command {
    let mut command = (release.compiler)(source);
    let targets: Vec<_> = vendors.iter().map(|&vendor| vendor as usize).chain([2]).collect();
    for &target in &targets {
        let (triple, processor) = (TRIPLES[target], PROCESSORS.get(target));
        if let Some(processor) = processor {
            command.args([format!("-Xopenmp-target={triple}"), format!("-march={processor}")]);
        }
        if processor.is_none() || !release.has_device_runtime {
            command.arg(format!("-Xoffload-linker-{triple}")).arg(&RUNTIMES[target]);
        }
    }
    let triples: Vec<_> = targets.iter().map(|&target| TRIPLES[target]).collect();
    command.args(["-fopenmp", "-fopenmp-version=52", "-foffload-lto", "-nogpuinc", "-nogpulib"]);
    command.arg(format!("-fopenmp-targets={}", triples.join(",")));
    command.arg(format!("--cuda-path={}", tool("cuda").display()));
    command
}
