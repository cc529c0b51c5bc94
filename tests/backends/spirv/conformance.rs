//! Every SPIR-V driver passes the conformance suite, on the images that `davit selftest` embeds.

use davit_conformance::{Images, assert_conforms};
use davit_test_level_zero::Driver;

fn conforms(driver: Driver, unsupported: &[&str]) {
    driver.test(|| {
        let device = super::device();
        assert_conforms(device, Images::embedded_for(device), unsupported);
    });
}

#[test]
fn intel_opencl() {
    conforms(Driver::Intel, &[]);
}

#[test]
fn pocl() {
    conforms(Driver::Pocl, &["function addresses"]);
}

#[test]
fn level_zero() {
    conforms(Driver::LevelZero, &[]);
}

#[test]
fn level_zero_with_an_old_driver() {
    conforms(Driver::OldLevelZeroDriver, &["registered memory"]);
}

#[test]
fn level_zero_with_an_old_loader() {
    conforms(Driver::OldLevelZeroLoader, &[]);
}
