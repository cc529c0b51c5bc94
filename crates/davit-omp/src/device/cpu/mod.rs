//! OpenMP images on the CPU device: the glue between this crate and the device runtime, `davit-teams`.
//!
//! An image imports the host's libomp, which a region must never enter. So [`bind`] points its imports
//! at the device runtime before it is loaded, [`attach`] tells the runtime of it once it is, and [`run`]
//! runs each kernel as a region.

mod call;
mod host;
mod imports;
pub(crate) mod indirect;
mod region;
mod settings;
mod x86_64;

pub use call::{RegionLaunch, arguments};
pub use davit_teams::{LoadedImage, give_way, trace};
pub(crate) use imports::for_device;
pub use imports::{attach, bind, bind_others, imported_functions};
pub use indirect::IndirectCalls;
pub(crate) use region::force_shape;
pub use region::{Request, run};
