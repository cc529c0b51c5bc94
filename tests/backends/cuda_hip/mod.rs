//! The CUDA and HIP backends through the public API, on the test driver.

mod bad_input;
mod conformance;
mod driver;
mod driver_rules;
mod fatbins;
mod interop;
mod strictness;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use davit::{Backend, Device, Platform, Program};
use davit_gpu_rig::{Vendor, kernel_image, twin};
use davit_testkit::repository;

const PROCESSORS: [&str; 2] = ["sm_80", "gfx90a"];

fn platform(vendor: Vendor) -> &'static Platform {
    let backend = [Backend::Cuda, Backend::Hip][vendor as usize];
    davit::platforms().iter().find(|platform| platform.backend() == backend).unwrap()
}

fn gpus(vendor: Vendor) -> &'static [Device] {
    platform(vendor).devices().unwrap()
}

/// Empties the pools. The RPC server lets go of a channel's memory a moment after the last launch.
fn give_back_memory(vendor: Vendor) {
    for _ in 0..1000 {
        let devices = platform(vendor).devices().unwrap_or_default();
        devices.iter().for_each(|device| device.release_cached_memory());
        if driver::call(vendor, ["testGpuAllocations"; 2], []) == 0 {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

/// Where a parent leaves what it builds for its children.
fn built(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("gpu-backends").join(name)
}

/// Builds the images of the suite's kernels and of ours, and lets a child find their twins.
fn with_kernels(_: Vendor, command: &mut Command) {
    static TWINS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        std::fs::create_dir_all(built("")).unwrap();
        let suite = ["compute", "symbols", "rpc"]
            .map(|name| format!("crates/davit-conformance/kernels/{name}.c"));
        let sources: Vec<_> = suite
            .iter()
            .map(|path| &**path)
            .chain(["tests/gpu/kernels/extra.c"])
            .map(repository)
            .collect();
        let build = |source: &PathBuf| {
            for processor in PROCESSORS {
                let name = format!("{}.{processor}", source.file_stem().unwrap().display());
                std::fs::write(built(&name), kernel_image(source, processor)).unwrap();
            }
            twin(source, &built(""))
        };
        sources.iter().map(build).collect()
    });
    command.env("TEST_GPU_TWINS", std::env::join_paths(&*TWINS).unwrap());
}

/// A cubin or a code object that `with_kernels` built.
fn image(vendor: Vendor, name: &str) -> &'static [u8] {
    std::fs::read(built(&format!("{name}.{}", PROCESSORS[vendor as usize]))).unwrap().leak()
}

fn load(device: Device, image: &[u8]) -> davit::Result<Program> {
    // SAFETY: the images are built from the tests' own kernels.
    unsafe { device.load(image) }
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(
    outcome: davit::Result<T>,
    kind: davit::ErrorKind,
    texts: &[&str],
) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == kind && texts.iter().all(|text| error.to_string().contains(text)),
        "{error:?}"
    );
}
