//! OpenMP programs with real sm_80 and gfx90a images, on the test driver.

mod driver_calls;
mod driver_rules;
mod failures;
mod kit;
mod observed;
mod regions;
mod rig;
mod tools;

pub use rig::Program;
