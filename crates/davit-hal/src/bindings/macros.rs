//! The macros that declare a driver's interface. In tests, each also states what it declares as C++
//! assertions for [`header`](super::header).

/// A table of C functions, each as `cName(Type, ...) -> Result;`. Where CUDA and HIP share a
/// declaration it is `field ["cudaName", "hipName"] (Type, ...) -> Result;`. Those under `optional`
/// may be absent.
macro_rules! functions {
    (@names $field:ident) => { [stringify!($field)] };
    (@names $field:ident $($name:literal)+) => { [$($name),+] };
    ($(#[$doc:meta])* $table:ident {
        $($field:ident $([$($name:literal),+])? ($($parameter:ty),*) -> $result:ty;)*
    } $(optional {
        $($extra:ident($($extra_parameter:ty),*) -> $extra_result:ty;)*
    })?) => {
        $(#[$doc])*
        pub(super) struct $table {
            pub library: &'static $crate::bindings::Library,
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> $result,)*
            $($(pub $extra: Option<unsafe extern "C" fn($($extra_parameter),*) -> $extra_result>,)*)?
        }

        impl $table {
            /// Finds the functions among the library's exports.
            #[allow(dead_code, reason = "some tables are not exported")]
            pub fn bind(library: &'static $crate::bindings::Library) -> $crate::Result<Self> {
                // SAFETY: the lookup is the driver's own.
                unsafe { Self::load(library, |name| library.find(name)) }.map_err(|name| {
                    let message = format!("the driver is too old: it has no {name}; update it");
                    $crate::Error::new($crate::ErrorKind::Unavailable, message)
                })
            }

            /// Fails with the name of a function that is missing.
            ///
            /// # Safety
            /// The lookup gives null or the driver's function of that name.
            #[allow(clippy::missing_transmute_annotations, reason = "the field gives the type")]
            pub unsafe fn load(
                library: &'static $crate::bindings::Library,
                lookup: impl Fn(&std::ffi::CStr) -> *mut std::ffi::c_void,
            ) -> Result<Self, &'static str> {
                use std::{ffi::CString, mem::transmute, ptr::NonNull};
                let find = |names: &[&'static str]| {
                    let name = library.pick(names);
                    NonNull::new(lookup(&CString::new(name).unwrap_or_default())).ok_or(name)
                };
                // SAFETY: each address is the driver's function, whose declared type a test holds
                // against the header.
                unsafe {
                    Ok(Self {
                        library,
                        $($field: transmute(find(
                            &$crate::bindings::functions!(@names $field $($($name)+)?),
                        )?),)*
                        $($($extra: transmute(find(&[stringify!($extra)]).ok()),)*)?
                    })
                }
            }

            #[cfg(test)]
            pub fn assertions(header: &$crate::bindings::header::Header) -> Vec<String> {
                use $crate::bindings::header::CType;
                vec![
                    $(header.function(
                        &$crate::bindings::functions!(@names $field $($($name)+)?),
                        &[<$result>::spelling(), $(<$parameter>::spelling()),*],
                    ),)*
                    $($(header.function(
                        &[stringify!($extra)],
                        &[<$extra_result>::spelling(), $(<$extra_parameter>::spelling()),*],
                    ),)*)?
                ]
            }
        }
    };
}

/// Constants, each as `C_NAME: Type = value;` or `NAME: Type = value, ["CUDA_NAME", "hipName"];`.
macro_rules! constants {
    ($($constant:ident: $type:ty = $value:expr $(, [$($name:literal),+])?;)*) => {
        $(pub const $constant: $type = $value;)*

        #[cfg(test)]
        pub fn constant_assertions(header: &$crate::bindings::header::Header) -> Vec<String> {
            vec![$(format!(
                "{} == {}",
                header.pick(&$crate::bindings::functions!(@names $constant $($($name)+)?)),
                $constant,
            )),*]
        }
    };
}

/// Structs of integers, for which all zeros is a value.
macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $type,)* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: every field is made of integers.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*

        #[cfg(test)]
        fn struct_assertions() -> Vec<String> {
            vec![$(
                format!("sizeof({}) == {}", stringify!($name), size_of::<$name>()),
                $(format!(
                    "offsetof({0}, {1}) == {2} && sizeof({0}::{1}) == {3}",
                    stringify!($name),
                    stringify!($field).trim_start_matches("r#"),
                    std::mem::offset_of!($name, $field),
                    size_of::<$type>(),
                ),)*
            )*]
        }
    };
}

/// The codes that a driver fails with, and the kind of error that each is.
macro_rules! failures {
    ($prefix:literal $($name:ident = $code:literal => $kind:ident,)*) => {
        #[cold]
        pub fn failure(function: &str, code: i32) -> crate::Error {
            let (name, kind) = match code {
                $($code => (concat!($prefix, stringify!($name)), crate::ErrorKind::$kind),)*
                _ => ("an unknown error", crate::ErrorKind::Backend),
            };
            let number = if code < 0 { code.to_string() } else { format!("{code:#x}") };
            let message = format!("{function} failed with {name} ({number})");
            crate::Error::new(kind, message).with_vendor_code(code.into())
        }

        #[inline]
        pub fn check(function: &str, code: i32) -> crate::Result<()> {
            if code == 0 { Ok(()) } else { Err(failure(function, code)) }
        }

        #[cfg(test)]
        fn failure_assertions() -> Vec<String> {
            vec![$(format!("{}{} == {}", $prefix, stringify!($name), $code)),*]
        }
    };
}

/// Calls a function of a table, and turns its status into a `Result` that names it, by the `check`
/// that [`failures`] has put in scope.
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match $table.library.check_running() {
            Ok(()) => check(stringify!($function), ($table.$function)($($argument),*)),
            ended => ended,
        }
    };
}

pub(crate) use {call, constants, failures, functions, structs};
