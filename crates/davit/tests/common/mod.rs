//! What the tests of the API share.
#![allow(dead_code, reason = "each test file uses a part")]

use davit::{Args, Backend, Device, Grid, Kernel, Program, Result};

pub fn cpu(index: usize) -> Device {
    let cpu = davit::platforms().iter().find(|platform| platform.backend() == Backend::Cpu);
    cpu.unwrap().devices().unwrap()[index]
}

/// Builds C source and loads it on the first CPU device.
pub fn load(source: &str) -> Program {
    // SAFETY: the tests' own code.
    unsafe { cpu(0).load(&davit_testkit::cpu_image(source)) }.unwrap()
}

pub fn run(kernel: &Kernel, grid: Grid, args: &Args) -> Result<()> {
    // SAFETY: each test passes what its kernel takes.
    unsafe { kernel.run(&grid, args.as_arguments()) }
}
