//! libomptarget's interface. It follows the pointers that the compiler passes, in the layouts that
//! `davit-llvm` declares, and calls `davit-omp`.

mod arrays;
mod captures;
mod constructs;
mod device_side;
mod extensions;
mod flang;
mod interop;
mod items;
mod kernel_language;
mod list;
mod mappers;
pub(crate) mod ompt;
mod registration;
mod replay;
mod routines;
mod sections;
mod tasks;

/// Defines entry points of libomptarget, each exported as `davit_NAME` and run inside the guard.
///
/// # Safety
/// The caller of each keeps the contract of LLVM's function of that name. A body says where it relies
/// on that.
macro_rules! entry_points {
    ($(fn $name:ident($($parameter:tt: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("davit_", stringify!($name)))]
        #[allow(non_snake_case, clippy::too_many_arguments)]
        unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            $crate::guard($crate::tgt::end_after_panic, || $body)
        }
    )*};
}
pub(crate) use entry_points;

/// Exports entry points under plain names too. libomp defines these itself and passes each call to
/// the next library that has the name; preloaded thin libraries come before it, but this one after.
macro_rules! behind_libomp {
    ($($plain:ident = $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {$(
        const _: () = {
            #[unsafe(export_name = stringify!($plain))]
            unsafe extern "C" fn forward($($parameter: $type),*) -> $result {
                // SAFETY: the two have one contract.
                unsafe { $name($($parameter),*) }
            }
        };
    )*};
}
use behind_libomp;

/// Ends the program after a panic. The mapping table may be half changed, so going on could give
/// wrong results.
pub(crate) fn end_after_panic<T>() -> T {
    davit_omp::refuse(
        "davit has a bug".into(),
        "please report it with the message above",
        davit_omp::Site::NONE,
    )
}

/// A C array, which may be null if it is empty.
///
/// # Safety
/// Unless null, `start` points to `length` values, which stay valid and unchanged for `'a`.
unsafe fn array<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: it is not null, and the caller vouches for the rest.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}

/// The help for a program from a compiler that davit does not support.
fn supported() -> String {
    format!("build it with {}, or update davit", davit_llvm::Dialect::UNKNOWN)
}
