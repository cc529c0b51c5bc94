//! The binary layouts that LLVM's compilers emit for offloading, and that its device runtime reads.
//!
//! They change from one release of LLVM to the next, and one process may hold modules (executables
//! and shared libraries) of several releases. So every layout is declared here and nowhere else, and
//! one table in [`dialect`] says which release has which. Supporting another release is a row in that
//! table, its version in [`dialect::convention`], and a variant for each layout that is new.
//!
//! This crate is an implementation detail of davit and promises no stable interface.
//!
//! # Invariants
//!
//! - All of it is safe code over bytes, and bad input is an error, never a panic. Following the
//!   pointers in a `repr(C)` structure is left to the caller, at the C boundary.
//! - A module's [`Dialect`] is decided once, when it registers, from what the compiler and the
//!   linker wrote into it. No other code compares release numbers.
//! - Nothing is guessed. A structure that states its own version or size is read by that. For the
//!   others the dialect answers, or says that it cannot, and the caller then stops with a message.
//!
//! # Modules
//!
//! Each uses only those above it.
//!
//! | Module | Layouts |
//! |---|---|
//! | [`elf`] | The sections and dynamic entries of programs and images. |
//! | [`container`] | The offload binary around each image, with its triple and architecture. |
//! | [`source`] | `ident_t`, the names of list items, and the names of kernels. |
//! | [`entries`] | The descriptor that a module registers, and its table of offload entries. |
//! | [`map`] | A construct's arrays of list items, and the map-type bits. |
//! | [`strided`] | The descriptors of a non-contiguous `target update`. |
//! | [`launch`] | The argument blocks of a launch, and how a kernel takes its parameters. |
//! | [`environment`] | The kernel, launch and device environments of the device runtime. |
//! | [`interop`] | The arguments of the `interop` construct. |
//! | [`rpc`] | The objects and the buffer through which a kernel calls the host. |
//! | [`dialect`] | The table of releases, and which of them may have built a module. |
#![forbid(unsafe_code)]

mod bytes;
pub mod container;
pub mod dialect;
pub mod elf;
pub mod entries;
pub mod environment;
pub mod interop;
pub mod launch;
pub mod map;
pub mod rpc;
pub mod source;
pub mod strided;

pub use dialect::Dialect;
