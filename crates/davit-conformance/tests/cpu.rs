//! The CPU device passes the whole suite.

use davit::Backend;
use davit_conformance::{Images, assert_conforms};

#[test]
fn cpu_device_conforms() {
    let cpu = davit::platforms().iter().find(|platform| platform.backend() == Backend::Cpu);
    let device = cpu.unwrap().devices().unwrap()[0];
    assert_conforms(device, Images::embedded_for(device), &[]);
}
