//! `davit install`, and building against what it lays out.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use davit_testkit::{TempDir, limited, llvm, repository, run, scratch};

use super::{AS_A_USER, REGION, build, shell};
use crate::common::libdir;

/// A prefix that was staged, and then moved away from where it was meant to be.
fn moved_install() -> (TempDir, PathBuf) {
    let folder = scratch();
    let script = r#"DESTDIR="the stage" "$0" install --prefix "$PWD/meant"
                    mv "the stage$PWD/meant" "l'été 2"; test ! -e meant"#;
    run(&mut shell(script, &folder)).ok();
    let prefix = folder.path().join("l'été 2");
    (folder, prefix)
}

/// Asserts that the command succeeds, with the runtime from the prefix and no cache.
#[track_caller]
fn runs_from(prefix: &Path, command: &mut Command) -> String {
    command.env("LD_DEBUG", "libs").env("OMP_TARGET_OFFLOAD", "mandatory");
    let finished = run(command.env("DAVIT_CACHE_DIR", "/dev/null/cache")).ok();
    let mut started = finished.stderr.lines().filter_map(|line| line.split_once("calling init: "));
    let core = started.find(|(_, path)| path.ends_with("/libdavit_core.so")).expect("davit").1;
    assert!(Path::new(core).starts_with(prefix), "{core}");
    finished.stdout
}

/// Every file's name, permissions, identity and age.
fn listing(folder: &Path) -> String {
    let script = r"find . -mindepth 1 ! -type d -printf '%p %m %i %T@ %l\n' | sort";
    run(&mut shell(script, folder)).ok().stdout
}

#[test]
fn an_unchanged_program_needs_only_the_library_path() {
    let (folder, prefix) = moved_install();
    let program = build(&folder.path().join("app"), &[]);
    run(limited(&program).env("LD_LIBRARY_PATH", llvm("lib"))).exited_with(1);
    runs_from(&prefix, limited(&program).env("LD_LIBRARY_PATH", prefix.join("lib")));
}

#[test]
fn the_installed_command_uses_its_prefix_and_no_cache() {
    let (folder, prefix) = moved_install();
    symlink(prefix.join("bin/davit"), folder.path().join("davit")).unwrap();
    let davit = |arguments: &[&str]| {
        let mut command = limited("./davit");
        command.args(arguments).current_dir(&folder).env("DAVIT_CACHE_DIR", "/dev/null/cache");
        command.env_remove("CC");
        command
    };
    assert_eq!(run(&mut davit(&["libdir"])).path(), prefix.join("lib/davit/current"));
    run(davit(&["cc", "-g", "-fopenmp-version=52"]).arg(repository(REGION))).ok();
    runs_from(&prefix, limited("./a.out").current_dir(&folder));
    runs_from(&prefix, &mut davit(&["run", "./a.out"]));
    run(&mut davit(&["check", "./a.out"])).ok().complained(&["davit check: "]);
    let report = run(&mut davit(&["doctor", "a.out"])).ok().stdout;
    assert!(report.contains("(installed)") && report.contains("warning: the cache"), "{report}");
}

fn cmake(project: &str, compiler: &Path, prefix: &Path, folder: &Path) -> Command {
    let mut cmake = limited("cmake");
    cmake.arg("-S").arg(repository("tests/install").join(project)).arg("-B").arg(folder);
    cmake.env("CC", compiler).env("CMAKE_PREFIX_PATH", prefix);
    cmake
}

#[test]
fn cmake_projects_find_the_c_api_and_openmp() {
    let (folder, prefix) = moved_install();
    let built = |project, compiler: &Path| {
        let output = folder.path().join(project);
        run(&mut cmake(project, compiler, &prefix, &output)).ok();
        run(limited("cmake").arg("--build").arg(&output)).ok();
        output
    };
    let output = built("c-api", "cc".as_ref());
    let printed = runs_from(&prefix, limited("./host").arg("libsquares.so").current_dir(output));
    assert!(printed.ends_with("squares: [0, 1, 4, 9]\n"), "{printed}");

    let output = built("openmp", &llvm("bin/clang"));
    runs_from(&prefix, &mut limited(output.join("app")));
    runs_from(&prefix, &mut limited(output.join("own_flags")));
    run(&mut cmake("openmp", "gcc".as_ref(), &prefix, &folder.path().join("gcc")))
        .exited_with(1)
        .complained(&["davit runs only LLVM's OpenMP code"]);
}

#[test]
fn pkg_config_gives_the_flags_for_the_c_api_and_openmp() {
    let folder = scratch();
    // pkg-config quotes its answer for a shell, as make would use it.
    let script = r#""$0" install --prefix "mes données"
        export PKG_CONFIG_PATH="$PWD/mes données/lib/pkgconfig"
        test "davit $(pkg-config --modversion davit)" = "$("$0" --version)"
        eval "cc -shared -fPIC \"\$1/squares.c\" -o squares.so $(pkg-config --cflags davit)"
        eval "cc \"\$1/host.c\" -o host $(pkg-config --cflags --libs davit)"
        eval "\"\$2\" -w -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu \"\$3\" -o app \
              $(pkg-config --libs davit-omptarget)""#;
    run(shell(script, &folder).args([
        repository("examples"),
        llvm("bin/clang"),
        repository(REGION),
    ]))
    .ok();
    let prefix = folder.path().join("mes données");
    let printed = runs_from(&prefix, limited("./host").arg("squares.so").current_dir(&folder));
    assert!(printed.ends_with("squares: [0, 1, 4, 9]\n"), "{printed}");
    runs_from(&prefix, limited("./app").current_dir(&folder));
}

#[test]
fn installing_again_changes_nothing_and_everyone_can_read_it() {
    let folder = scratch();
    let install = |davit: &str| {
        let script = format!("umask 077; {davit} install --prefix=~/opt");
        run(shell(&script, &folder).env("HOME", folder.path())).ok().stdout
    };
    install("\"$0\"");
    let before = listing(folder.path());
    assert!(before.contains("./opt/share/bash-completion/completions/davit 644"), "{before}");
    assert!(install("opt/bin/davit").contains("is already installed"));
    assert_eq!(listing(folder.path()), before);
    let private = r"find opt ! -perm -o=r -o -type d ! -perm -o=x";
    assert_eq!(run(&mut shell(private, &folder)).ok().stdout, "");
}

#[test]
fn an_upgrade_leaves_a_running_program_its_files() {
    let (folder, prefix) = moved_install();
    let this_build = libdir().file_name().unwrap();
    let age = r#"cd lib/davit; mv "$1" lib-old; ln -sfn lib-old current; cd ../..
                 echo >>bin/davit; echo >>include/offload/OffloadAPI.h"#;
    run(shell(age, &prefix).arg(this_build)).ok();

    // It has loaded the runtime, and offloads only after the upgrade.
    let pause = r#"#include <stdio.h>
        __attribute__((constructor)) static void pause(void) { puts("ready"); fflush(stdout); getchar(); }"#;
    let source = folder.path().join("pause.c");
    fs::write(&source, pause).unwrap();
    let mut program = limited(build(&folder.path().join("app"), &[source.to_str().unwrap()]));
    program.env("LD_LIBRARY_PATH", prefix.join("lib")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut running = program.spawn().unwrap();
    let mut output = BufReader::new(running.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();

    let old = listing(&prefix.join("lib/davit/lib-old"));
    run(&mut shell(r#""$0" install --prefix ."#, &prefix)).ok();
    assert_eq!(prefix.join("lib/davit/current").read_link().unwrap(), this_build);
    assert_eq!(listing(&prefix.join("lib/davit/lib-old")), old);
    let same = r#"cmp "$0" bin/davit; diff -r include lib/davit/current/include"#;
    run(&mut shell(same, &prefix)).ok();

    running.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(running.wait().unwrap().success());
}

#[test]
fn llvms_files_are_replaced_only_by_force() {
    let folder = scratch();
    let llvm_prefix = r#"mkdir -p lib include/offload; cp "$1/include/offload/OffloadAPI.h" include/offload
                         echo llvm >lib/real; ln -s real lib/libomptarget.so.22.1"#;
    run(shell(llvm_prefix, &folder).arg(llvm(""))).ok();
    let before = listing(folder.path());
    let in_the_way = "lib/libomptarget.so.22.1, include/offload/OffloadAPI.h;";
    run(&mut shell(r#""$0" install --prefix ."#, &folder))
        .exited_with(1)
        .complained(&[in_the_way, "--force"]);
    assert_eq!(listing(folder.path()), before);

    let forced = r#""$0" install --force --prefix .; grep -x llvm lib/real
                    cmp lib/{,davit/current/}libomptarget.so.22.1"#;
    run(&mut shell(forced, &folder)).ok();
}

#[test]
fn a_prefix_that_cannot_be_used_is_refused_with_the_way_out() {
    let folder = scratch();
    let refused = |before: &str, prefix: &str, cause: &str| {
        run(&mut shell(&format!(r#"{before} "$0" install --prefix {prefix}"#), &folder))
            .exited_with(1)
            .complained(&[cause, "choose another --prefix"]);
    };
    refused("", "a:b", "which has `:`");
    refused("touch file;", "file/davit", "file is a file, not a folder");
    refused(&format!("mkdir -m 555 shut; {AS_A_USER}"), "shut", "shut is not writable");
    refused(
        &format!("mkdir half; mkdir -m 555 half/bin; {AS_A_USER}"),
        "half",
        "bin is not writable",
    );
    let published = r"find half ! -type d ! -path 'half/lib/davit/lib-*'";
    assert_eq!(run(&mut shell(published, &folder)).ok().stdout, "");
}
