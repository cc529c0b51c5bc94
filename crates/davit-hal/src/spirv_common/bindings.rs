//! Declaring the few functions, structs and constants that a backend uses of its driver.
//!
//! Each macro also states what it declares as C++ assertions, which a test compiles against the
//! vendor's header. Handles and device addresses are `usize`.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, ErrorKind, Result};

/// Opens a library for good, and gives the lookup of its functions.
pub(crate) fn open(library: &CStr) -> Result<impl Fn(&CStr) -> *mut c_void + use<>> {
    // SAFETY: a driver's loader is trusted code, and the message lasts until this thread's next
    // call of the system loader.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        if handle.is_null() {
            let cause = CStr::from_ptr(libc::dlerror()).to_string_lossy();
            return Err(Error::new(ErrorKind::Unavailable, cause));
        }
        Ok(move |name: &CStr| libc::dlsym(handle, name.as_ptr()))
    }
}

/// Whether a driver may have ended itself in an exit handler, after which calling it can crash.
pub(crate) struct Exit(AtomicBool);

impl Exit {
    pub(crate) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Call it once the driver has started.
    pub(crate) fn watch(&'static self) {
        davit_process::exit::at_exit(|| self.0.store(true, Ordering::Relaxed));
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) {
            let message = "the driver has shut down, since the process is exiting";
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(())
    }

    /// Runs a call that destroys something, unless the driver has done so already.
    pub(crate) fn release(&self, call: impl FnOnce() -> i32) {
        if !self.0.load(Ordering::Relaxed) {
            call();
        }
    }
}

/// A table of C functions, of which those under `optional` may be absent.
macro_rules! entry_points {
    ($(#[$doc:meta])* $table:ident {
        $($name:ident($($parameter:ty),*) -> $result:ty;)*
    } optional {
        $($extra:ident($($extra_parameter:ty),*) -> $extra_result:ty;)*
    }) => {
        $(#[$doc])*
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
            $(pub $extra: Option<unsafe extern "C" fn($($extra_parameter),*) -> $extra_result>,)*
        }

        impl $table {
            /// Fails with the name of a function that is missing.
            ///
            /// # Safety
            /// The lookup gives null or the driver's function of that name.
            #[allow(clippy::missing_transmute_annotations, reason = "the field gives the type")]
            pub unsafe fn load(
                lookup: impl Fn(&std::ffi::CStr) -> *mut std::ffi::c_void,
            ) -> Result<Self, &'static str> {
                use std::{ffi::CString, mem::transmute, ptr::NonNull};
                let find = |name: &str| NonNull::new(lookup(&CString::new(name).ok()?));
                // SAFETY: the caller's promise; a test checks the types against the header.
                unsafe {
                    Ok(Self {
                        $($name: transmute(find(stringify!($name)).ok_or(stringify!($name))?),)*
                        $($extra: transmute(find(stringify!($extra))),)*
                    })
                }
            }

            #[cfg(test)]
            fn assertions() -> Vec<String> {
                let functions: &[(&str, &[usize])] = &[
                    $((stringify!($name), &[size_of::<$result>(), $(size_of::<$parameter>()),*]),)*
                    $((
                        stringify!($extra),
                        &[size_of::<$extra_result>(), $(size_of::<$extra_parameter>()),*],
                    ),)*
                ];
                let assertion = |(name, sizes): &(&str, &[usize])| {
                    let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
                    format!("has_sizes<{}>(decltype(&{name})())", sizes.join(", "))
                };
                functions.iter().map(assertion).collect()
            }
        }
    };
}

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        #[cfg(test)]
        fn constant_assertions() -> Vec<String> {
            vec![$(format!("{} == {}", stringify!($name), $name)),*]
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

/// Calls a function of a table, and turns its status into a `Result` that names it. The backend
/// has an `EXIT` and a `check` in scope.
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match EXIT.check() {
            Ok(()) => check(stringify!($function), ($table.$function)($($argument),*)),
            ended => ended,
        }
    };
}

pub(crate) use {call, constants, entry_points, failures, structs};

/// Compiles the assertions after the given lines, but for those that mention an excepted name.
#[cfg(test)]
pub(crate) fn assert_header_agrees(prelude: &str, assertions: &[Vec<String>], excepted: &[&str]) {
    let mut source = format!(
        "{prelude}\n#include <stddef.h>\n\
         template <size_t Result, size_t... Sizes, class R, class... P>\n\
         constexpr bool has_sizes(R (*)(P...)) {{\n\
           return sizeof(R) == Result && ((sizeof(P) == Sizes) && ...);\n\
         }}\n"
    );
    let checked = assertions.iter().flatten().filter(|a| !excepted.iter().any(|e| a.contains(e)));
    source.extend(checked.map(|assertion| format!("static_assert({assertion});\n")));
    let folder = davit_testkit::scratch();
    let path = folder.path().join("bindings.cpp");
    std::fs::write(&path, source).unwrap();
    let mut compiler = davit_testkit::compiler(&path);
    let headers = davit_testkit::tool("intel/include");
    davit_testkit::run(compiler.args(["-std=c++17", "-fsyntax-only", "-I"]).arg(headers)).ok();
}
