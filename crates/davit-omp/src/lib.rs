//! OpenMP offloading on the host, as a client of the public `davit` API: the data environment of
//! each device, the modules that hold device code, and the constructs and routines that use them.
//!
//! This crate is an implementation detail of davit's libomptarget and promises no stable interface.
//!
//! # Invariants
//!
//! - A construct's mappings are planned first, by code that needs no device, and then carried out.
//!   The steady state allocates nothing, and threads on unrelated data do not contend.
//! - Nothing starts before it is needed: a device gets a number, and an image is loaded, on first use.
//! - Tools learn what happens from one stream of typed [`events`].
//! - Every lock has a rank in [`davit_process::lock::Rank`], which states the order and why.
//!
//! # Modules
//!
//! Each uses only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `host` | The program's libomp. |
//! | `symbols` | Reading and editing the symbol tables of ELF images. |
//! | `setting` | `OMP_TARGET_OFFLOAD`. |
//! | `source` | Names and places in the user's source. |
//! | `mapping` | A device's table of mappings, and the planner over it. |
//! | `parameters` | Which of a kernel's parameters an item belongs to. |
//! | `events` | The event stream, and the constructs and launches that it describes. |
//! | `diagnostics` | Errors and warnings, and whether the program goes on. |
//! | `requires` | The program's `requires` directives. |
//! | `device` | A device's state, and copying and launching on it: `cpu` and `gpu`. |
//! | `info_log` | `LIBOMPTARGET_INFO`. |
//! | `module` | The registered executables and libraries, their images, kernels and variables. |
//! | `startup` | Numbering devices, getting one ready for use, and `fork`. |
//! | `construct` | `target`, the data constructs, and launches from CUDA or HIP source. |
//! | `routines` | `omp_target_*`, interop, and queries about devices. |

mod construct;
mod device;
mod diagnostics;
pub mod events;
mod host;
mod info_log;
mod mapping;
mod module;
pub mod parameters;
mod requires;
pub mod routines;
mod setting;
mod source;
mod startup;
pub mod symbols;

pub use construct::{
    DataKey, List, Section, StandaloneKernel, attaches_always, check_extent, data_construct,
    launch_kernel, resume_region, simple_update, target_region,
};
pub use device::{MAX_DEVICES, cpu as cpu_device};
pub use diagnostics::refuse;
pub use events::{Construct, ConstructKind, Convention, Entry, EntryKind, Launch};
pub use host::libomp;
pub use host::signature::comment_section;
pub use info_log::{dump_tables, set_info_flags};
pub use mapping::{Change, ChangeKind, Item, Lifetime, MapType, Mapping, RawList, Role};
pub use module::registry::{dialect_at, register, unregister};
pub use requires::{is_unified, require, require_separate_memory};
pub use source::{Label, Location, Site, is_fortran_file};
pub use startup::device_count;
