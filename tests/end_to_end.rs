//! Tests of the whole product, as users run it. Each module lies beside the programs that it builds.

mod command;
mod common;
mod emulator;
mod errors;
mod extensions;
mod gpu;
mod guest;
mod install;
mod instrumented;
mod liboffload;
mod libraries;
mod limits;
mod manual;
mod mistakes;
mod mpi;
mod openmp;
mod profile;
mod promises;
mod record;
mod releases;
mod reliability;
mod sanitizers;
mod spirv;
mod tutorial;
