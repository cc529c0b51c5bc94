//! `libLLVMOffload`, its headers, and `davit selftest`.

mod rig;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::common::{davit, example, libdir};
use davit_gpu_rig::Vendor;
use davit_testkit::{Finished, compiler, llvm, repository, run, scratch};
use rig::{Interface, build, program};

fn run_newer(name: &str) -> Finished {
    let source = repository("tests/liboffload/newer").join(name);
    run(&mut program(&build(&source, &Interface::ours(22)))).ok()
}

#[test]
fn newer_queries_and_rpc_callbacks_work() {
    assert_eq!(run_newer("queries_and_callbacks.c").stderr, "");
}

#[test]
fn a_failure_that_no_one_waits_for_is_printed() {
    run_newer("unwatched_failure.c").complained(&["failed: destroyed\n", "failed: shut down\n"]);
}

#[test]
fn memory_is_unpinned_at_once() {
    let source = repository("tests/liboffload/newer/unregister_at_once.c");
    let folder = build(&source, &Interface::ours(22));
    let mut command = program(&folder);
    Vendor::Cuda.attach(&mut command, &[libdir()]).env("TEST_GPU_TRACE", "calls");
    let trace = run(&mut command).ok().stderr;
    assert_eq!(trace.matches("cuMemHostUnregister").count(), 2, "{trace}");
}

#[test]
fn calls_are_traced_on_request() {
    let folder = build(&repository("tests/liboffload/use_outside_init.c"), &Interface::ours(22));
    run(program(&folder).env("OFFLOAD_TRACE", "1")).ok().complained(&[
        "---> olInit()-> OL_SUCCESS\n",
        "---> olShutDown()-> OL_ERRC_UNINITIALIZED\n     *Error Details* olInit has not",
        ", .PropName = 0, .PropSize = 4, ",
    ]);
    assert_eq!(run(program(&folder).env("OFFLOAD_TRACE", " Off")).ok().stderr, "");
}

/// The identifiers with a prefix in a preprocessed header.
fn names(interface: &Interface, prefix: &str) -> BTreeSet<String> {
    let text =
        run(Command::new("cc").args(["-E", "-P", &interface.choice()]).arg(&interface.header))
            .ok()
            .stdout;
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with(prefix)).map(str::to_owned).collect()
}

/// LLVM's names of functions, and of types but for those that only its own tracing uses.
fn functions_and_types(interface: &Interface) -> (BTreeSet<String>, BTreeSet<String>) {
    let is_public = |name: &String| !name.ends_with("_params_t") && !name.ends_with("_impl_t");
    names(interface, "ol").into_iter().filter(is_public).partition(|name| !name.starts_with("ol_"))
}

#[test]
fn our_header_has_llvm_22s_values_layouts_and_signatures() {
    assert_same_interface(&Interface::llvm_22(), 35, &[]);
}

#[test]
#[ignore = "needs LLVM 23's header: run `make test-compilers`"]
fn our_header_has_llvm_23s_values_layouts_and_signatures() {
    assert_same_interface(&Interface::llvm_23(), 41, &["init_args", "kernel_launch_prop"]);
}

fn assert_same_interface(llvms: &Interface, function_count: usize, more_structs: &[&str]) {
    let (functions, types) = functions_and_types(llvms);
    assert_eq!(functions.len(), 2 * function_count);
    let mut body = String::new();
    for constant in names(llvms, "OL_").iter().map(String::as_str).chain(["OL_VERSION_PATCH"]) {
        body += &format!("printf(\"{constant} %ld\\n\", (long){constant});\n");
    }
    for name in functions.iter().chain(&types) {
        body += &format!("printf(\"{name} %s\\n\", typeid({name}).name());\n");
    }
    for name in &types {
        body += &format!("printf(\"{name} %zu %zu\\n\", sizeof({name}), alignof({name}));\n");
    }
    for name in ["code_location", "dimensions", "error_struct", "kernel_launch_size_args"]
        .iter()
        .chain(more_structs)
    {
        body += &format!("describe<ol_{name}_t>();\n");
    }
    let folder = scratch();
    let source = folder.path().join("describe.cpp");
    let prelude =
        "#include <OffloadAPI.h>\n#include <stdio.h>\n#include <string.h>\n#include <typeinfo>
        template <typename T> void describe() {
          T value;
          for (size_t at = 0; at < sizeof value; at++) ((char *)&value)[at] = at;
          __builtin_dump_struct(&value, [](const char *format, auto... parts) {
            // Strings are shown by address, which spells the field's offset.
            printf(strstr(format, \"%.32s\") ? \"%s%s %s = %p\\n\" : format, parts...);
          });
        }";
    fs::write(&source, format!("{prelude}\nint main() {{\n{body}}}\n")).unwrap();
    let [theirs, ours] = [llvms, &Interface::ours(llvms.release)]
        .map(|interface| run(&mut program(&build(&source, interface))).ok().stdout);
    assert!(theirs.contains("DynSharedMemory") && theirs.contains("OL_ERRC_SYMBOL_KIND 24"));
    assert_eq!(theirs, ours);
}

#[test]
fn the_library_exports_exactly_what_our_header_declares() {
    for interface in [22, 23].map(Interface::ours) {
        let mut nm = Command::new(llvm("bin/llvm-nm"));
        let listing =
            run(nm.args(["-Dj", "--defined-only"]).arg(libdir().join(interface.soname())))
                .ok()
                .stdout;
        let exports = listing.lines().filter(|line| !line.starts_with("VERS1.0"));
        let exports: BTreeSet<_> =
            exports.map(|line| line.strip_suffix("@@VERS1.0").unwrap().to_owned()).collect();
        assert_eq!(exports, functions_and_types(&interface).0);
    }
}

#[test]
fn each_program_of_a_run_gets_its_own_release_and_one_process_cannot_have_both() {
    let source = repository("tests/liboffload/every_property.c");
    let [old, new] = [Interface::llvm_22(), Interface::ours(23)].map(|it| build(&source, &it));
    let mut both = davit();
    both.args(["run", "sh", "-c", "\"$0\"/program && \"$1\"/program"])
        .args([old.path(), new.path()]);
    run(&mut both).ok();
    let mixed = run(program(&new)
        .env("LD_PRELOAD", libdir().join("libLLVMOffload.so"))
        .env("OFFLOAD_TRACE", "1"));
    let mixed = mixed
        .exited_with(1)
        .complained(&["both libLLVMOffload.so.22.1 and libLLVMOffload.so.23.1"]);
    assert!(!mixed.stderr.contains("olInit"));
}

#[test]
fn plugins_have_their_own_releases_until_one_is_global() {
    let source = repository("tests/liboffload/newer/plugins.c");
    let (folder, include) = (scratch(), libdir().join("include/offload"));
    davit_testkit::build(compiler(&source).args(["-o", "program"]).current_dir(&folder));
    for interface in [22, 23].map(Interface::ours) {
        let mut cc = compiler(&source);
        cc.args(["-DLIB", "-shared", "-fPIC", "-Wl,-z,lazy", &interface.choice()]);
        cc.arg("-I").arg(&include).arg(libdir().join(interface.soname()));
        cc.arg("-o").arg(format!("{}.so", interface.release));
        davit_testkit::build(cc.current_dir(&folder));
    }
    for plugins in [["./22.so", "./23.so"], ["./23.so", "./22.so"]] {
        run(program(&folder).args(plugins)).ok();
        run(program(&folder).args(plugins).arg("global"))
            .exited_with(1)
            .complained(&["needs both libLLVMOffload"]);
    }
}

fn assert_lists_everything(lister: &Path, last_property: &str) {
    let listing = run(davit().arg("run").arg(lister)).ok().stdout;
    assert!(
        listing.contains("CPU-3")
            && listing.matches(last_property).count() == listing.matches("UID").count(),
        "{listing}"
    );
}

#[test]
fn llvm_22s_device_lister_runs_on_it() {
    assert_lists_everything(&llvm("bin/llvm-offload-device-info"), "Native Vector Width For Half");
}

#[test]
#[ignore = "needs LLVM 23's programs: run `make test-compilers`"]
fn llvm_23s_device_lister_runs_on_it() {
    let lister = davit_testkit::Release::OnRequest(23).path("bin/llvm-offload-device-info");
    assert_lists_everything(&lister, "Half Precision Floating Point Support");
}

fn assert_squares(finished: Finished) {
    let printed = finished.ok().stdout;
    assert!(printed.contains("work-item 3 of group 1 heard 9\n"), "{printed}");
    assert!(
        printed.ends_with("\nsquares: [0, 1, 4, 9]\n") && printed.lines().count() == 5,
        "{printed}"
    );
}

#[test]
fn the_examples_run() {
    let folder = build(&repository("examples/host.c"), &Interface::ours(22));
    let image = folder.path().join("squares.so");
    let source = fs::read_to_string(repository("examples/squares.c")).unwrap();
    fs::write(&image, davit_testkit::cpu_image(&source)).unwrap();
    assert_squares(run(program(&folder).arg(&image)));

    assert_squares(run(example("rpc").arg(&image)));
    assert!(run(&mut example("overlap")).ok().stdout.contains("ended with 7 after"));
}

#[test]
fn selftest_prints_a_table() {
    let table = run(davit().arg("selftest")).ok().stdout;
    let row = table.lines().find(|line| line.starts_with("rpc callbacks")).unwrap();
    assert!(
        row.ends_with("ok       ok       ok       ok") && table.ends_with(", 0 failed\n"),
        "{table}"
    );
    let one = run(davit().args(["selftest", "--device", "2"])).ok().stdout;
    assert!(one.starts_with("device 2: ") && !one.contains("device 1"), "{one}");
    run(davit().args(["selftest", "--device", "999"]))
        .exited_with(1)
        .complained(&["no device 999"]);
}
