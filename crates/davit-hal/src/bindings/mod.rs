//! The kit with which every backend binds its driver: opening the library at run time, declaring the
//! few functions, structs and constants that are used, and holding those against the vendor's header.
//!
//! Handles and device addresses are declared as `usize`. Crates of ready-made bindings were passed
//! over: `opencl-sys` links libOpenCL, which every program would then need, and `cl3` and `cudarc`
//! each bring a loader of their own, which would leave the other drivers with a second one.

#[cfg(test)]
pub(crate) mod header;
mod library;
mod macros;

pub(crate) use library::Library;
pub(crate) use macros::{call, constants, failures, functions, structs};

/// The text in a buffer that a driver has filled, up to its terminator or its end.
pub(crate) fn text_in(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim().into()
}
