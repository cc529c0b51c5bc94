//! Explicit tasks as data: their memory, their dependences, their groups and a team's queues.
//! Running them is up to `construct`.

mod block;
mod dependences;
mod group;
mod queues;
mod task;

pub use block::{Block, RawTask, Routine};
pub use dependences::{Dependence, Dependences};
pub use group::{Reduction, ReductionInput, TaskGroup};
pub use queues::Queues;
pub use task::{Explicit, Task};
