//! `davit cc`, `c++`, `fortran` and `flags`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use crate::common::davit;
use davit_testkit::{TempDir, limited, llvm, repository, run, scratch, tool};

/// Fails on LLVM's runtime, where it destroys an object that is not there.
const SOURCE: &str = "tests/openmp/interop/interop_meets_dependences.c";

fn davit_in(folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = davit();
    command.args(arguments).current_dir(folder).env_remove("CC").env_remove("CXX").env_remove("FC");
    command
}

fn quietly(command: &mut Command) -> String {
    let finished = run(command).ok();
    // No flag stops flang from saying this.
    let unavoidable = "warning: OpenMP support for version 52 in flang is still incomplete\n";
    assert_eq!(finished.stderr.replace(unavoidable, ""), "");
    finished.stdout
}

/// Runs ./a.out with no help from the environment.
fn runs_on_davit(folder: &TempDir) {
    let mut command = limited("./a.out");
    command.current_dir(folder).env_remove("LD_LIBRARY_PATH").env("LD_DEBUG", "files");
    run(command.env("OMP_TARGET_OFFLOAD", "mandatory")).ok().complained(&["libdavit_core.so"]);
}

#[test]
fn each_language_compiles_and_links_in_steps_without_a_warning() {
    let sources = [
        ("cc", SOURCE),
        ("c++", "tests/openmp/modules/declare_target_constructor_per_device.cpp"),
        ("fortran", "tests/openmp/fortran/fortran_target_loop.f90"),
    ];
    for (language, source) in sources {
        let folder = scratch();
        fs::write(folder.path().join("words"), "-c -o a.o").unwrap();
        quietly(davit_in(&folder, &[language, "@words"]).arg(repository(source)));
        quietly(&mut davit_in(&folder, &[language, "a.o"]));
        runs_on_davit(&folder);
    }
}

#[test]
fn the_variable_chooses_the_compiler() {
    let (folder, old) = (scratch(), tool("clang19/usr/lib/llvm-19"));
    let mut command = davit_in(&folder, &["cc"]);
    command.env("CC", format!(" env 'A=b c' \"{}\" -O1", old.join("bin/clang").display()));
    quietly(command.env("LD_LIBRARY_PATH", old.join("lib")).arg(repository(SOURCE)));
    runs_on_davit(&folder);

    let mut command = davit_in(&folder, &["cc", "-v"]);
    command.env("CC", format!("{} cc", env!("CARGO_BIN_EXE_davit")));
    run(&mut command).ok().complained(&["clang version"]);

    let warning = "CC is \"gcc\", which is not LLVM's clang; using ";
    run(davit_in(&folder, &["cc", "--version"]).env("CC", "gcc")).ok().complained(&[warning]);
}

#[test]
fn a_shell_can_use_the_printed_flags_from_any_folder() {
    let folder = scratch();
    let mut command = davit_in(&folder, &["flags"]);
    let flags = quietly(command.env("DAVIT_CACHE_DIR", folder.path().join("l'été 2")));
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" \"$1\" {flags}")]).arg(llvm("bin/clang"));
    quietly(shell.arg(repository(SOURCE)).current_dir(&folder));
    runs_on_davit(&folder);

    let flags = quietly(&mut davit_in(&folder, &["flags", "c++", "--compile"]));
    assert_eq!(flags, "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu\n");
}

/// A script that reports a release, and otherwise prints that and its arguments.
fn pretend(folder: &Path, name: &str, release: u32) {
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] || {{ echo {release} \"$@\"; exit; }}\n\
         printf 'clang version {release}.1.0\\nTarget: x86_64-linux\\nInstalledDir: /nowhere/bin\\n'\n"
    );
    fs::write(folder.join(name), script).unwrap();
    fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_newest_known_release_on_the_path_is_used() {
    let folder = scratch();
    symlink("/usr/bin/timeout", folder.path().join("timeout")).unwrap();
    let with = |arguments: &[&str]| {
        let mut command = davit_in(&folder, arguments);
        command.env("PATH", folder.path());
        command
    };
    run(&mut with(&["fortran", "a.f90"]))
        .exited_with(1)
        .complained(&["no flang on PATH", "set FC"]);
    run(with(&["cc"]).env("CC", "gcc"))
        .exited_with(1)
        .complained(&["\"gcc\", which cannot be run"]);

    for (name, release) in
        [("clang-9", 9), ("clang", 21), ("clang-20", 20), ("clang-99", 99), ("clang-tidy", 22)]
    {
        pretend(folder.path(), name, release);
    }
    let printed = quietly(&mut with(&["cc", "-c", "a.c"]));
    assert!(
        printed.starts_with("21 -fopenmp -fopenmp-targets=x86_64-linux ")
            && printed.ends_with(" -c a.c\n")
    );
    let printed = quietly(&mut with(&["cc", "-E", "--offload-arch=sm_80", "a.c"]));
    assert_eq!(printed, "21 -fopenmp -E --offload-arch=sm_80 a.c\n");
}
