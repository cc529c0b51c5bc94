//! The system loader: the objects that it has loaded, their symbols, and opening libraries.
//!
//! glibc has two locks here. `dlopen`, `dlsym`, `dladdr` and `dlclose` take the one that it also holds
//! while constructors run, which is [`Rank::Loader`]; of this module, only [`Library`] needs it.
//! Everything else walks the list of objects, under the short [`Rank::LoaderList`], and so may be used
//! while another thread offloads from a constructor.
//!
//! [`Rank::Loader`]: crate::lock::Rank::Loader
//! [`Rank::LoaderList`]: crate::lock::Rank::LoaderList

mod imports;
mod library;
mod list;
mod objects;
mod symbols;

pub use imports::{Redirect, Redirects};
pub use library::Library;
pub use objects::{
    Object, WritableData, copy_if_initialized, libraries, object_at, string_at, with_string_at,
    word_at,
};
pub use symbols::{Exports, bound_variable, find_exports};
