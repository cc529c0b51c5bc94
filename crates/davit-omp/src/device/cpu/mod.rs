//! OpenMP images on the CPU device: the glue between this crate and the device runtime, `davit-teams`.
//!
//! An image imports the host's libomp, which a region must never enter. So [`bind`] points its imports
//! at the device runtime before it is loaded, [`attach`] tells the runtime of it once it is, and [`run`]
//! runs each kernel as a region.

mod host;
mod imports;
pub(crate) mod indirect;
mod region;
mod settings;
mod x86_64;

pub use davit_teams::LoadedImage;
pub use imports::{attach, bind, leave_binding_to_the_device};
pub(crate) use imports::{attach_in_this_process, for_this_process};
pub use indirect::IndirectCalls;
pub(crate) use region::force_shape;
pub use region::{Request, run};
