//! OpenMP programs with real sm_80 and gfx90a images, on the test driver.

mod cases;
mod driver_calls;
mod failures;
mod regions;
mod tools;

use std::path::{Path, PathBuf};
use std::process::Command;

use davit_gpu_rig::{Vendor, fat_binary};
use davit_testkit::{Release, TempDir, limited, llvm, repository, run, scratch};

use crate::common;

/// A fat binary in a folder of its own.
struct Program {
    folder: TempDir,
    path: PathBuf,
    release: Release,
}

impl Program {
    /// A program of `tests/gpu`, for both vendors.
    fn named(name: &str) -> Self {
        Self::build(Release::Clang22, &repository("tests/gpu").join(name), &[])
    }

    /// A source with `#ifdef LIB` is also built as a library beside the program.
    fn build(release: Release, source: &Path, flags: &[&str]) -> Self {
        let (folder, stem) = (scratch(), source.file_stem().unwrap().to_str().unwrap());
        let build = |more: &[&str]| {
            run(fat_binary(release, source, common::libdir())
                .args(flags)
                .args(more)
                .current_dir(&folder))
            .ok()
        };
        build(&["-o", stem]);
        if std::fs::read_to_string(source).unwrap().contains("#ifdef LIB") {
            build(&["-DLIB", "-shared", "-fPIC", "-o", &format!("lib{stem}.so")]);
        }
        Self { path: folder.path().join(stem), folder, release }
    }

    fn on_runtime(&self, vendor: Vendor, libraries: &Path) -> Command {
        let (mut command, libomp) = (limited(&self.path), self.release.library_path());
        vendor
            .attach(&mut command, &[libraries, libomp.as_ref()])
            .env("OMP_TARGET_OFFLOAD", "mandatory")
            .current_dir(&self.folder);
        command
    }

    /// Runs it on davit. The CPU image is the GPUs' twin, so no CPU device gets it.
    fn on(&self, vendor: Vendor) -> Command {
        let mut command = self.on_runtime(vendor, common::libdir());
        command.env("DAVIT_CPU_DEVICES", "0");
        command
    }

    /// Runs it on LLVM's runtime and its CUDA plugin. It numbers its four CPU devices first.
    fn on_llvm(&self) -> Command {
        let mut command = self.on_runtime(Vendor::Cuda, &llvm("lib"));
        command.env("OMP_DEFAULT_DEVICE", "4");
        command
    }
}
