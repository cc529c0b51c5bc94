//! davit and its tools leave alone what is the program's, and programs that do not offload.

use std::fs;
use std::process::Command;

use crate::common::{davit, libdir};
use davit_testkit::{Release, TempDir, compiler, limited, llvm, repository, run, scratch};

const LAUNCHERS: [&str; 3] = ["run", "profile", "record -o saved"];

fn launched(launcher: &str, folder: &TempDir) -> Command {
    let mut command = davit();
    command.args(launcher.split(' ')).current_dir(folder);
    command
}

/// Builds `library` from the part of a source that `LIB` selects.
fn build_library(source: &str, library: &str, flags: &[&str], folder: &TempDir) {
    let mut cc = Release::Clang22.compiler(&repository(source), libdir());
    run(cc.args(["-DLIB", "-shared", "-fPIC", "-o", library]).args(flags).current_dir(folder)).ok();
}

/// A plugin whose RPATH names LLVM's runtime, and programs with and without OpenMP that open it.
fn plugin_and_hosts() -> TempDir {
    let (folder, source) = (scratch(), "tests/guest/plugin.c");
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", llvm("lib").display());
    build_library(source, "plugin.so", &[&rpath], &folder);
    for flags in [&["-o", "plain"][..], &["-fopenmp", "-o", "threaded"]] {
        run(compiler(&repository(source)).args(flags).current_dir(&folder)).ok();
    }
    folder
}

#[test]
fn programs_that_do_not_offload_see_no_difference() {
    let folder = scratch();
    let build = r#"for it in address thread; do gcc -fsanitize=$it "$0" -o $it; done
                   "$1" -fopenmp "$0" -o openmp
                   gcc -DLIB -shared -fPIC "$0" -o tls.so; gcc -DUSES_LIB "$0" ./tls.so -o tls
                   gcc -DSMALL_LIB -shared -fPIC "$0" -o small.so
                   gcc -DUSES_SMALL_LIB -fsanitize=address "$0" ./small.so -o leakless
                   ln -s tls alias
                   echo 'void _start(void) { exit(puts("32 bits") < 0); }' |
                       gcc -m32 -std=c89 -w -nostdlib -xc - -xnone /usr/lib32/libc.so.6 -o narrow"#;
    let mut sh = limited("sh");
    sh.args(["-ec", build]).arg(repository("tests/guest/bystander.c")).arg(llvm("bin/clang"));
    run(sh.current_dir(&folder)).ok();
    // Older sanitizers cannot live with the address randomization of newer kernels.
    let makefile = "check:\n\t@exec 2>&1; set -e; setarch -R ./address; setarch -R ./thread a '' b; \
                    LSAN_OPTIONS=exitcode=9 setarch -R ./leakless; \
                    ./openmp; ./narrow; GLIBC_TUNABLES=glibc.malloc.perturb=0 ./alias; \
                    /lib64/ld-linux-x86-64.so.2 --argv0 other ./tls; \
                    /lib/x86_64-linux-gnu/libc.so.6; echo done\n";
    fs::write(folder.path().join("Makefile"), makefile).unwrap();
    let make = ["make", "--silent", "-j1", "check"];
    let alone = run(limited("env").args(make).current_dir(&folder)).ok().stdout;
    assert!(alone.contains("\n0 devices\n") && alone.ends_with("done\n"), "{alone}");
    for launcher in LAUNCHERS.into_iter().chain(["check"]) {
        assert_eq!(run(launched(launcher, &folder).args(make)).stdout, alone, "{launcher}");
    }
}

#[test]
fn valgrind_finds_nothing_in_a_clean_program() {
    let folder = scratch();
    let mut cc = Command::new("cc");
    cc.args(["-DSMALL_LIB", "-shared", "-fPIC", "-o", "small.so"]).current_dir(&folder);
    run(cc.arg(repository("tests/guest/bystander.c"))).ok();
    let main = "long count_up(void); int main(void) { return count_up() != 1; }";
    fs::write(folder.path().join("main.c"), main).unwrap();
    run(Command::new("cc").args(["main.c", "./small.so"]).current_dir(&folder)).ok();
    for (cache, leaks) in [("cache", "all"), ("a b", "definite")] {
        let mut valgrind =
            launched("run valgrind -q --error-exitcode=9 --leak-check=full", &folder);
        valgrind.arg(format!("--errors-for-leak-kinds={leaks}")).arg("./a.out");
        assert_eq!(run(valgrind.env("DAVIT_CACHE_DIR", cache)).ok().stderr, "");
    }
}

#[test]
fn a_plugin_gets_only_the_library_that_it_names_and_despite_its_rpath() {
    let folder = plugin_and_hosts();
    let cache = folder.path().join("a b");
    let library = cache.join(libdir().file_name().unwrap()).join("libomptarget.so.22.1");
    let expected = format!("42 on one of 4 devices\n{}\n", library.display());
    for (launcher, host) in LAUNCHERS.into_iter().zip(["./threaded", "./plain", "./threaded"]) {
        // The inner command's libraries are the ones that count.
        let mut command = launched("run env", &folder);
        command.arg("DAVIT_CACHE_DIR=a b").arg(env!("CARGO_BIN_EXE_davit"));
        assert_eq!(run(command.args(launcher.split(' ')).arg(host)).ok().stdout, expected);
    }
}

#[test]
fn the_tools_keep_no_descriptor_and_outlive_the_main_thread() {
    for name in ["descriptors_are_the_programs_own", "region_after_main_thread_exits"] {
        let (folder, source) = (scratch(), format!("tests/openmp/process/{name}.c"));
        run(Release::Clang22.compiler(&repository(&source), libdir()).current_dir(&folder)).ok();
        build_library(&source, &format!("lib{name}.so"), &[], &folder);
        for launcher in ["check", "profile", "record -o saved --launches all"] {
            run(launched(launcher, &folder).arg("./a.out")).ok();
        }
    }
}

#[test]
fn a_debugger_reads_images() {
    let folder = plugin_and_hosts();
    let mut gdb = launched("run gdb -batch -nx", &folder);
    for command in ["set breakpoint pending on", "break on_device", "run", "backtrace"] {
        gdb.args(["-ex", command]);
    }
    let finished = run(gdb.arg("./plain")).ok();
    assert!(finished.stdout.contains("on_device (x=41) at "), "{finished:?}");
    assert!(finished.stdout.contains(" in offload ()"), "{finished:?}");
    assert!(!finished.stderr.contains("/proc/"), "{finished:?}");
}

#[test]
fn images_are_kept_as_files_only_on_request() {
    let folder = plugin_and_hosts();
    let images = |keep: &str| {
        let mut command = launched("run ./plain", &folder);
        run(command.env("DAVIT_CACHE_DIR", "cache").env("DAVIT_KEEP_IMAGES", keep)).ok();
        folder.path().join("cache/cpu-images").read_dir().map_or(0, Iterator::count)
    };
    assert_eq!(["0", "1", "on"].map(images), [0, 1, 1]);
}

#[test]
fn a_region_loads_no_library_that_the_program_does_not_use() {
    let folder = scratch();
    let source = repository("tests/guest/loaded_libraries.c");
    run(Release::Clang22.compiler(&source, libdir()).args(["-o", "app"]).current_dir(&folder)).ok();
    run(launched("run", &folder).arg("./app")).ok();
}
