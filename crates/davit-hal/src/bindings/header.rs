//! Holds declarations against a vendor's header, by compiling assertions about them as C++.

use std::any::type_name;
use std::ffi::c_void;
use std::process::Command;

use davit_testkit::{Finished, llvm, run, scratch, tool};

/// Two values are passed alike if they agree in size and in being floating-point. A pointer that we
/// declare must also point to something of the same size, and be writable if the driver's is,
/// unless the driver's is a plain `void *` or an array of handles.
const PRELUDE: &str = r#"
#include <cstddef>
#include <type_traits>
#define QUOTED(x) #x
#define EXPANDED(x) QUOTED(x)
template <size_t N> struct Bytes { char bytes[N]; };
template <class Ours, class Theirs> constexpr bool alike() {
  using O = std::remove_pointer_t<Ours>;
  using T = std::remove_pointer_t<Theirs>;
  if constexpr (!std::is_pointer_v<Ours>)
    return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs>;
  else if constexpr (!std::is_pointer_v<Theirs>)
    return false;
  else if constexpr (std::is_void_v<T> || std::is_void_v<O>)
    return std::is_void_v<T>;
  else
    return sizeof(O) == sizeof(T) && std::is_floating_point_v<O> == std::is_floating_point_v<T> &&
           (std::is_const_v<O> == std::is_const_v<T> || std::is_const_v<O> && std::is_pointer_v<T>);
}
template <class Result, class... Ours, class R, class... Theirs>
constexpr bool declared(R (*)(Theirs...)) {
  return alike<Result, R>() && (alike<Ours, Theirs>() && ...);
}
"#;

/// A type in a declaration, and how the assertions spell it.
pub(crate) trait CType: Sized {
    fn spelling() -> String {
        by_size::<Self>()
    }
}

fn by_size<T>() -> String {
    match type_name::<T>() {
        "f32" => "float".into(),
        name if name == type_name::<c_void>() => "void".into(),
        _ => format!("Bytes<{}>", size_of::<T>()),
    }
}

impl CType for u8 {}
impl CType for u16 {}
impl CType for u32 {}
impl CType for i32 {}
impl CType for u64 {}
impl CType for usize {}

impl<T> CType for *mut T {
    fn spelling() -> String {
        format!("{} *", by_size::<T>())
    }
}

impl<T> CType for *const T {
    fn spelling() -> String {
        format!("const {} *", by_size::<T>())
    }
}

/// A vendor's header.
pub(crate) struct Header<'a> {
    /// Its folder among the test tools.
    pub folder: &'a str,
    /// The lines that include it.
    pub include: &'a str,
    /// Whether it has the second of two names, as HIP's does.
    pub has_second_names: bool,
    /// Assertions that mention one of these are left out, since the packaged header lacks them.
    pub lacks: &'a [&'a str],
}

impl Header<'_> {
    pub fn pick<'n>(&self, names: &[&'n str]) -> &'n str {
        names[if self.has_second_names { names.len() - 1 } else { 0 }]
    }

    /// That a function has these types, its result's first.
    pub fn function(&self, names: &[&str], types: &[String]) -> String {
        let (name, types) = (self.pick(names), types.join(", "));
        // A header may rename a function by a macro; the library has only the final name.
        format!("declared<{types}>({name}) && !__builtin_strcmp(EXPANDED({name}), \"{name}\")")
    }

    pub fn compile(&self, assertions: &[Vec<String>]) -> Finished {
        let is_known = |it: &&String| !self.lacks.iter().any(|name| it.contains(name));
        let known = assertions.iter().flatten().filter(is_known);
        let text: String = known.map(|it| format!("static_assert({it});\n")).collect();
        let folder = scratch();
        let source = folder.path().join("bindings.cpp");
        std::fs::write(&source, format!("{}\n{PRELUDE}\n{text}", self.include)).unwrap();
        let mut compiler = Command::new(llvm("bin/clang++"));
        compiler.args(["-std=c++20", "-w", "-fsyntax-only", "-I"]).arg(tool(self.folder));
        run(compiler.arg(source))
    }
}
