//! The device runtime of the CPU device: OpenMP inside a target region, for C, C++ and Fortran.
//!
//! A CPU image imports the host runtime's entry points, but a region must not enter libomp, just as
//! one on a GPU does not: libomp caps a league at the number of cores, and would share its threads
//! and ICVs between host and device. So the code that loads an image asks [`Imports`] which
//! function each of its imports should be bound to, and runs each kernel with [`run`].
//!
//! Teams and threads are *logical*, so a kernel gets the shape that it asks for on any machine. The
//! system threads of `davit_process::pool` carry them, under these invariants:
//!
//! - A logical thread stays on one system thread, and keeps its `errno`, floating-point modes and
//!   C++ exceptions when it is switched out.
//! - It runs on the stack that its predecessor has finished with. The next one needs a new stack only
//!   if this one has to wait.
//! - It is switched out only in a call of this crate, or preempted by a timer while it is in an image's
//!   own code and holds no pthread or stdio lock. So no Rust lock or `RefCell` may be held across a call
//!   into an image.
//! - Every wait is a condition that the thread polls, and whoever makes one true then calls
//!   `pool::WAITERS.notify_all()`. If all threads of a launch sleep with no notification in
//!   between, none can ever go on. That detects a deadlock without a time-out.
//! - Most regions are serial or run one loop on one thread. So a region starts *unformed*, and its
//!   `Team` and `Thread` are built only when its code first needs them. See `team::Unformed`.
//!
//! Each module uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `settings`, `host`, `image`, `trace` | What the embedder supplies: ICVs, messages, loaded images, a race detector |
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
pub mod trace;

pub use host::{Awaited, Host, Origin, Problem, set_host};
pub use image::LoadedImage;
pub use imports::{Binding, Imports};
pub use region::{give_way, run};
pub use routines::affinity_format::{Field, expand_affinity_format};
pub use settings::{Icvs, MAX_THREADS, Schedule, ScheduleKind, Settings, StackSizes};
pub use team::Request;
