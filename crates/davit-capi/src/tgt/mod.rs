//! libomptarget's interface. Each release's layouts are converted here, and nowhere else.

mod constructs;
mod device_side;
mod list;
mod registration;
mod routines;
mod sections;
mod tasks;

/// Defines entry points of libomptarget, each exported as `davit_NAME` and run inside the guard.
macro_rules! entry_points {
    ($(fn $name:ident($($parameter:tt: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("davit_", stringify!($name)))]
        #[allow(non_snake_case, unused_unsafe, clippy::too_many_arguments)]
        unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps the contract of LLVM's function of this name.
            $crate::guard($crate::tgt::end_after_panic, || unsafe { $body })
        }
    )*};
}
pub(crate) use entry_points;

/// The mapping table may be half changed, so going on could give wrong results.
pub(crate) fn end_after_panic<T>() -> T {
    davit_omp::refuse_abi(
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
