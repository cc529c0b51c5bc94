//! libomptarget's interface. Each release's layouts are converted here, and nowhere else.

mod captures;
mod constructs;
mod device_side;
mod entry_table;
mod extensions;
mod interop;
mod kernel_language;
mod list;
pub(crate) mod ompt;
mod registration;
mod replay;
mod routines;
mod sections;
mod shape;
mod subscripts;
mod tasks;

/// Defines entry points of libomptarget, each exported as `davit_NAME` and run inside the guard.
/// A caller keeps the contract of LLVM's function of that name; a body says where it relies on that.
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

/// The mapping table may be half changed, so going on could give wrong results.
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
/// Unless null, the pointer leads to `length` values.
unsafe fn array<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}

const NEWER_COMPILER: &str = "update davit, or build with LLVM 23 or older";
