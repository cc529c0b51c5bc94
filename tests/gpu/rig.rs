//! Builds an OpenMP program with real GPU images, and runs it on the test driver.

use std::path::{Path, PathBuf};
use std::process::Command;

use davit_gpu_rig::{Vendor, fat_binary};
use davit_testkit::{Release, TempDir, build, limited, llvm, repository, scratch};

use crate::common::{libdir, library_flags};

/// A fat binary in a folder of its own.
pub struct Program {
    pub folder: TempDir,
    pub path: PathBuf,
    pub release: Release,
}

impl Program {
    /// A program of `tests/gpu`, for both vendors.
    #[allow(dead_code, reason = "only one of the two test binaries calls it")]
    pub fn named(name: &str) -> Self {
        Self::build(Release::Clang22, &repository("tests/gpu").join(name), &[])
    }

    /// A source with `#ifdef LIB` is also built as a library beside the program.
    pub fn build(release: Release, source: &Path, flags: &[&str]) -> Self {
        let (folder, compiler) = (scratch(), || fat_binary(release, source, libdir()));
        let path = folder.path().join(source.file_stem().unwrap());
        build(compiler().args(flags).arg("-o").arg(&path).current_dir(&folder));
        if let Some(library) = library_flags(source) {
            build(compiler().args(flags).args(library).current_dir(&folder));
        }
        Self { folder, path, release }
    }

    /// Runs it on the offload runtime in a folder.
    pub fn on_runtime(&self, vendor: Vendor, libraries: &Path) -> Command {
        let (mut command, libomp) = (limited(&self.path), self.release.library_path());
        vendor
            .attach(&mut command, &[libraries, libomp.as_ref()])
            .env("OMP_TARGET_OFFLOAD", "mandatory")
            .current_dir(&self.folder);
        command
    }

    /// Runs it on davit. The CPU image is the GPUs' twin, so no CPU device gets it.
    pub fn on(&self, vendor: Vendor) -> Command {
        let mut command = self.on_runtime(vendor, libdir());
        command.env("DAVIT_CPU_DEVICES", "0");
        command
    }

    /// Runs it on LLVM's runtime and its CUDA plugin. It numbers its four CPU devices first.
    pub fn on_llvm(&self) -> Command {
        let mut command = self.on_runtime(Vendor::Cuda, &llvm("lib"));
        command.env("OMP_DEFAULT_DEVICE", "4");
        command
    }
}
