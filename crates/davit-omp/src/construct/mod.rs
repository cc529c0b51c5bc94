//! The device constructs: `target`, `target data`, `enter data`, `exit data` and `update`.
//!
//! Each phase of a construct is planned by the mapping table, and then carried out by a `job::Job`.
//! A region is an entry, a launch and an exit, on a CPU or a GPU, at once or deferred: `region` is
//! the one driver for all of these. `fast_path` spares the commonest regions on a CPU the planner.

mod copies;
mod data;
mod default_device;
mod fast_path;
mod job;
mod kernel_language;
mod launch;
mod list;
mod nowait;
mod region;
mod replay;
mod scratch;
mod select;
mod target;

pub use data::{data_construct, simple_update};
pub use default_device::DataKey;
pub use kernel_language::launch_kernel;
pub use list::{List, Section, attaches_always, check_extent};
pub use nowait::resume_region;
pub use replay::StandaloneKernel;
pub use target::target_region;
