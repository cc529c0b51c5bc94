//! The OpenCL and Level Zero backends, on drivers that really run the kernels.

mod cache;
mod conformance;
mod failures;
mod kernels;
mod level_zero;

use davit::{Args, Device, Error, ErrorKind, Grid, Kernel, MemoryKind, Program, Result};
use davit_test_level_zero::{Driver, spirv};
use davit_testkit::repository;

/// The one SPIR-V device of a test's process.
fn device() -> Device {
    let found = davit::devices().find(|device| device.info().architecture == "spirv64");
    found.unwrap_or_else(|| {
        let reasons: Vec<_> = davit::platforms().iter().map(|p| p.devices().err()).collect();
        panic!("there is no SPIR-V device: {reasons:?}")
    })
}

fn on_each_driver(body: impl Fn()) {
    Driver::ALL.iter().for_each(|driver| driver.test(&body));
}

fn image(name: &str) -> Vec<u8> {
    spirv(&repository("tests/spirv").join(name), &[])
}

fn load(image: &[u8]) -> Result<Program> {
    // SAFETY: the images are the tests' own.
    unsafe { device().load(image) }
}

fn run(kernel: &Kernel, grid: Grid, args: Args) -> Result<()> {
    // SAFETY: each test passes what its kernel takes, or what must be refused.
    unsafe { kernel.run(&grid, args.as_arguments()) }
}

/// What the kernel `bump` of `kernels.cl` gives: 13 on its first run.
fn bump(program: &Program) -> Result<i32> {
    let mut out = device().buffer::<i32>(MemoryKind::Host, 1)?;
    run(&program.kernel("bump")?, Grid::SINGLE, Args::new().buffer(&out))?;
    Ok(out.host_slice()?[0])
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, text: &str) {
    let error: Error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}
