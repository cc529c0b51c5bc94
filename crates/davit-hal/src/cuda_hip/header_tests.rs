//! Holds every declaration against the vendors' packaged headers, by compiling assertions.

use std::fmt::Write;
use std::mem::offset_of;
use std::process::Command;

use davit_testkit::{llvm, run, scratch, tool};

use super::{api, cuda, hip};

/// Two parameters are passed alike if they agree in size and in being floating-point. A pointer
/// that we declare must also point to something of the same size, unless that is `void`.
const PRELUDE: &str = r#"
#include <cstddef>
#include <cstdint>
#include <type_traits>
template <class T> constexpr size_t pointee() {
  if constexpr (std::is_void_v<T>) return 0; else return sizeof(T);
}
template <class Ours, class Theirs> constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours>) {
    using O = std::remove_pointer_t<Ours>;
    using T = std::remove_pointer_t<Theirs>;
    return std::is_pointer_v<Theirs> && pointee<O>() == pointee<T>() &&
           std::is_const_v<O> == std::is_const_v<T> &&
           std::is_floating_point_v<O> == std::is_floating_point_v<T>;
  } else {
    return sizeof(Ours) == sizeof(Theirs) && !std::is_floating_point_v<Theirs>;
  }
}
template <class... Ours, class Status, class... Theirs> constexpr bool declared(Status (*)(Theirs...)) {
  return sizeof(Status) == sizeof(int) && (alike<Ours, Theirs>() && ...);
}
template <size_t N> struct Bytes { char bytes[N]; };
"#;

/// ROCm added these after 5.2, which is the newest whose headers are packaged.
const AFTER_ROCM_5_2: [&str; 3] =
    ["hipDeviceSetLimit", "hipLimitStackSize", "hipDeviceAttributeWallClockRate"];

fn c_type(rust: &str) -> String {
    let rust = rust.replace(' ', "");
    if let Some(pointee) = rust.strip_prefix("*mut") {
        return format!("{}*", c_type(pointee));
    }
    if let Some(pointee) = rust.strip_prefix("*const") {
        return format!("const {}*", c_type(pointee));
    }
    let bytes = match &*rust {
        "c_void" => return "void".into(),
        "f32" => return "float".into(),
        "c_char" | "u8" => 1,
        "u16" => 2,
        "c_int" | "c_uint" | "u32" => 4,
        "usize" | "Handle" => size_of::<usize>(),
        "[u8;16]" => 16,
        "Rows" => size_of::<cuda::Rows>(),
        "Properties" => size_of::<hip::Properties>(),
        other => panic!("no C type is known for {other}"),
    };
    format!("Bytes<{bytes}>")
}

type Functions<'a> = &'a [(&'a [&'a str], &'a [&'a str])];
type Constants<'a> = &'a [(&'a [&'a str], i64)];

/// The assertions for the vendor whose name comes at `place` among each declaration's names.
fn assertions(place: usize, functions: &[Functions<'_>], constants: &[Constants<'_>]) -> String {
    let mut text = String::new();
    let mut require = |names: &[&str], condition: &dyn Fn(&str) -> String| {
        let name = names[place.min(names.len() - 1)];
        if !AFTER_ROCM_5_2.contains(&name) {
            writeln!(text, "static_assert({});", condition(name)).unwrap();
        }
    };
    for (names, types) in functions.concat() {
        let types: Vec<_> = types.iter().map(|rust| c_type(rust)).collect();
        require(names, &|name| format!("declared<{}>({name})", types.join(", ")));
        // A header may rename a function by a macro; the library has only the final name.
        require(names, &|name| format!("!__builtin_strcmp(EXPANDED({name}), \"{name}\")"));
    }
    for (names, value) in constants.concat() {
        require(names, &|name| format!("{name} == {value}"));
    }
    text
}

fn layout(name: &str, fields: &[(&str, usize)]) -> String {
    let line = |(field, offset): &(&str, usize)| {
        format!("static_assert(offsetof({name}, {field}) == {offset});\n")
    };
    fields.iter().map(line).collect()
}

fn compile(include: &str, header: &str, assertions: &str) -> davit_testkit::Finished {
    let folder = scratch();
    let source = folder.path().join("check.cpp");
    let quoting = "#define QUOTED(x) #x\n#define EXPANDED(x) QUOTED(x)";
    std::fs::write(&source, format!("{header}\n{PRELUDE}\n{quoting}\n{assertions}")).unwrap();
    let mut compiler = Command::new(llvm("bin/clang++"));
    run(compiler.args(["-std=c++20", "-w", "-fsyntax-only", "-I"]).arg(tool(include)).arg(source))
}

const CUDA_HEADER: &str = "#include <cuda.h>";

#[test]
fn declarations_match_nvidias_header() {
    use cuda::{Rows, Side};
    let functions = [
        api::Start::DECLARED,
        api::Api::DECLARED,
        cuda::Functions::DECLARED,
        cuda::Recent::DECLARED,
    ];
    let mut text =
        assertions(0, &functions, &[api::DECLARED, api::status::DECLARED, cuda::DECLARED]);
    text += &format!("static_assert(declared<Bytes<4>, Bytes<8>*>({}));\n", api::ERROR_STRING[0]);
    let (from, to) = (offset_of!(Rows, from), offset_of!(Rows, to));
    text += &layout(
        "CUDA_MEMCPY2D",
        &[
            ("srcMemoryType", from + offset_of!(Side, memory_type)),
            ("srcDevice", from + offset_of!(Side, address)),
            ("srcPitch", from + offset_of!(Side, pitch)),
            ("dstMemoryType", to + offset_of!(Side, memory_type)),
            ("dstDevice", to + offset_of!(Side, address)),
            ("dstPitch", to + offset_of!(Side, pitch)),
            ("WidthInBytes", offset_of!(Rows, row_bytes)),
            ("Height", offset_of!(Rows, rows)),
        ],
    );
    compile("cuda/include", CUDA_HEADER, &text).ok();
}

#[test]
fn declarations_match_amds_header() {
    use hip::Properties;
    let header = "#define __HIP_PLATFORM_AMD__\n#define __HIP_DISABLE_CPP_FUNCTIONS__\n\
                  #include <hip/hip_runtime_api.h>";
    let functions =
        [api::Start::DECLARED, api::Api::DECLARED, hip::Functions::DECLARED, hip::Recent::DECLARED];
    let mut text =
        assertions(1, &functions, &[api::DECLARED, api::status::DECLARED, hip::DECLARED]);
    text += &format!(
        "static_assert(std::is_same_v<decltype({}), const char *(hipError_t)>);\n",
        api::ERROR_STRING[1]
    );
    text += &layout(
        "hipDeviceProp_t",
        &[
            ("name", offset_of!(Properties, name)),
            ("totalGlobalMem", offset_of!(Properties, memory_bytes)),
            ("sharedMemPerBlock", offset_of!(Properties, shared_bytes)),
            ("warpSize", offset_of!(Properties, lanes)),
            ("maxThreadsPerBlock", offset_of!(Properties, max_group_items)),
            ("maxThreadsDim", offset_of!(Properties, max_group_size)),
            ("maxGridSize", offset_of!(Properties, max_groups)),
            ("clockRate", offset_of!(Properties, clock_khz)),
            ("memoryClockRate", offset_of!(Properties, memory_clock_khz)),
            ("multiProcessorCount", offset_of!(Properties, units)),
            ("maxThreadsPerMultiProcessor", offset_of!(Properties, items_per_unit)),
            ("pciDomainID", offset_of!(Properties, pci)),
            ("pciBusID", offset_of!(Properties, pci) + 4),
            ("pciDeviceID", offset_of!(Properties, pci) + 8),
            ("gcnArchName", offset_of!(Properties, architecture)),
            ("pageableMemoryAccess", offset_of!(Properties, reaches_host_memory)),
        ],
    );
    compile("hip-headers", header, &text).ok();
}

#[test]
fn a_wrong_declaration_fails_the_check() {
    let wrong: [(Functions<'_>, Constants<'_>); 4] = [
        (&[(&["cuMemAlloc_v2"], &["*mut usize", "c_uint"])], &[]),
        (&[(&["cuMemAlloc_v2"], &["*mut c_int", "usize"])], &[]),
        (&[(&["cuMemAlloc"], &["*mut usize", "usize"])], &[]),
        (&[], &[(&["CUDA_ERROR_NOT_READY"], 601)]),
    ];
    let text: String = wrong.iter().map(|(f, c)| assertions(0, &[f], &[c])).collect();
    let errors = compile("cuda/include", CUDA_HEADER, &text).exited_with(1).stderr;
    assert_eq!(errors.matches("error: static assertion failed").count(), wrong.len(), "{errors}");
}
