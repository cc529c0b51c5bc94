//! A stand-in for both libcuda and libamdhip64 that is stricter than either.
//!
//! It loads real cubins, PTX and AMD code objects. NVIDIA's kernels run on the software GPU. For an AMD
//! kernel it calls the *twin*: a CPU build of the same source. Work on a stream does not start until
//! something waits for it, and the host cannot touch device memory. A breach of the vendors' rules ends
//! the process with [`VIOLATION`]. `docs/contributing/gpu-testing.md` lists the rules and the settings.
//!
//! It shares no declaration with the backends that it tests, and reads for itself what they are told
//! of an image.

#[macro_use]
mod machine;

mod engine;
mod exports;
mod faults;
mod image;
mod launch;
mod memory;
mod modules;
mod openmp;
mod properties;
mod settings;
mod streams;
mod twin;

/// The exit code of a process that broke a rule.
pub const VIOLATION: i32 = 97;
