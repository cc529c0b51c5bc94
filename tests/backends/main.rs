//! The GPU backends through the Rust API, on test drivers and on drivers that run on the CPU.

mod cuda_hip;
mod spirv;
