//! Device-side OpenMP for CPU images.
//!
//! A CPU image calls the host's libomp, which knows nothing of devices. So [`bind`] points the
//! image's imports at this module, and [`run`] wraps each kernel. A kernel starts on the caller's
//! thread at no cost. Only when it first touches OpenMP state does it become an initial task, with
//! its device's control variables; and only if the caller is itself inside a parallel region or a
//! deferred task does it then move, stack and all, to a thread of its own.

pub(crate) mod companion;
mod imports;
pub(crate) mod indirect;
pub mod league;
mod region;
mod routines;
mod settings;
mod spare_stack;
mod x86_64;

pub use companion::prepare_for_hard_pause;
pub(crate) use imports::for_this_process;
pub use imports::{bind, leave_binding_to_the_device};
pub use indirect::IndirectCalls;
pub use region::{Request, run};
pub(crate) use settings::force_shape;

use std::ffi::c_int;

use crate::libomp::Function;

/// Like [`crate::libomp_functions`], for signatures that this module calls without `unsafe`.
macro_rules! libomp_functions {
    ($($visibility:vis $handle:ident = $name:literal: $signature:ty;)*) => {$(
        $visibility static $handle: $crate::libomp::Function<$signature> = {
            let name = $name;
            // SAFETY: the signature is the one in libomp's headers.
            unsafe { $crate::libomp::Function::named(name) }
        };
    )*};
}
use libomp_functions;

/// libomp's `ident_t`, for calls that come from no place in the source.
#[repr(C)]
struct Ident([u32; 4], &'static u8);

const ANYWHERE: &Ident = &Ident([0, 2, 0, 22], &b";unknown;unknown;0;0;;\0"[0]);

type Get = extern "C" fn() -> c_int;
type Set = extern "C" fn(c_int);
type ThreadCall = extern "C" fn(&Ident, c_int);

libomp_functions! {
    THREAD_NUMBER = c"__kmpc_global_thread_num": extern "C" fn(&Ident) -> c_int;
    THREAD_LIMIT = c"omp_get_thread_limit": Get;
}

impl<F: Copy> Function<F> {
    /// For code that runs only on behalf of an image that is linked with libomp.
    #[inline]
    fn linked(&self) -> F {
        self.get().unwrap_or_else(|| {
            let what = format!("the OpenMP runtime has no {}", self.name().to_string_lossy());
            crate::refuse(what, "run with the libomp of LLVM 19 or later", crate::Site::NONE)
        })
    }
}

/// The calling thread's number in libomp.
fn thread_number() -> c_int {
    THREAD_NUMBER.linked()(ANYWHERE)
}
