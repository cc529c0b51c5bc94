//! Builds an OpenMP program with `davit cc --offload-arch=spirv64`, and runs it on a driver.

use std::path::Path;
use std::process::Command;

use davit_test_level_zero::Driver;
use davit_testkit::{Release, limited};

use crate::common::{davit, libdir};

/// The command that builds `program` in a folder. More arguments may follow.
pub fn compiler(release: Release, source: &Path, folder: &Path) -> Command {
    let is_cpp = source.extension().is_some_and(|it| it == "cpp");
    let mut command = davit();
    command.env(
        if is_cpp { "CXX" } else { "CC" },
        release.driver_command(if is_cpp { "clang++" } else { "clang" }),
    );
    command.args([if is_cpp { "c++" } else { "cc" }, "--offload-arch=spirv64", "-O2", "-g", "-w"]);
    command
        .args(["-fopenmp-version=52", "-fopenmp-extensions", "-lm", "-o", "program"])
        .arg(source)
        .current_dir(folder);
    command
}

pub fn program(folder: &Path, driver: Driver) -> Command {
    let mut command = limited("./program");
    driver.configure(command.current_dir(folder).env("LD_LIBRARY_PATH", libdir()));
    command.env("OMP_TARGET_OFFLOAD", "mandatory");
    command
}
