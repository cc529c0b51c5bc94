//! The device runtime of the CPU device: OpenMP inside a target region, for C, C++ and Fortran.
//!
//! A CPU image imports the host runtime's entry points, but a region must not enter libomp, just as
//! one on a GPU does not: libomp caps a league at the number of cores, and would share its threads
//! and ICVs between host and device. So the loader's client asks [`Imports`] where each import goes,
//! and runs each kernel with [`run`].
//!
//! Teams and threads are *logical*, so a kernel gets the shape that it asks for on any machine. The
//! system threads of `davit_process::pool` carry them, under these invariants:
//!
//! - A logical thread stays on one system thread, and keeps its `errno`, floating-point modes and
//!   C++ exceptions when it is switched out.
//! - It runs to its end on the stack that it finds. Only if it waits does the next one need another.
//! - It is switched out only in a call of this crate, or by a timer while it is in an image's own
//!   code and holds no lock of the system's. So no Rust lock or `RefCell` may be held across a call
//!   into an image.
//! - Whatever a thread waits for is a condition that it polls, and whoever makes one true rings the
//!   pool's bell. That is how a wait that can never end is told from a long one.
//!
//! Each module uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `settings`, `host`, `image` | What the embedder supplies: ICVs, messages, loaded images |
//! | `scheduler` | Logical threads on system threads; knows nothing of OpenMP |
//! | `sync`, `schedule`, `tasking` | Barriers and locks, loop schedules, the graph of tasks |
//! | `team` | Leagues, teams and threads |
//! | `region`, `construct`, `routines` | One launch; what compilers call; what users call |
//! | `imports` | The table from names to those functions |
//!
//! An entry point is `extern "C"`, so a panic in it aborts. Its contract is that of libomp's function
//! of the same name. This crate promises no stable interface.

mod construct;
mod host;
mod image;
mod imports;
mod region;
mod routines;
mod schedule;
mod scheduler;
mod settings;
mod sync;
mod tasking;
mod team;

pub use host::{Awaited, Host, Origin, Problem, set_host};
pub use image::LoadedImage;
pub use imports::{Binding, Imports};
pub use region::run;
pub use routines::affinity_format::{Field, expand_affinity_format};
pub use settings::{Icvs, MAX_THREADS, Schedule, ScheduleKind, Settings, StackSizes};
pub use team::Request;
