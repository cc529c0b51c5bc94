//! Runs hand-written PTX, which `ptxas` must accept too, and PTX that clang makes.

mod arithmetic;
mod checking;
mod compiled;
mod control;
mod loading;
mod memory;
mod rig;
mod rounding;
mod synchronization;
