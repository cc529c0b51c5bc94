//! `davit install`, `doctor` and `completions`, the archive, and the cache folder.

mod archive;
mod cache;
mod completions;
mod doctor;
mod prefix;

use std::path::{Path, PathBuf};
use std::process::Command;

use davit_testkit::{Release, limited, repository};

use crate::common;

const DAVIT: &str = env!("CARGO_BIN_EXE_davit");
/// LLVM's runtime fails this program.
const REGION: &str = "tests/openmp/mapping/strided_update_with_offset.c";

/// Builds that program for LLVM's runtime.
fn build(output: &Path, flags: &[&str]) -> PathBuf {
    let mut compiler = Release::Clang22.compiler(&repository(REGION), common::libdir());
    davit_testkit::build(compiler.args(flags).arg("-o").arg(output));
    output.into()
}

/// A shell, in a folder, in which `$0` is davit.
fn shell(script: &str, folder: impl AsRef<Path>) -> Command {
    let mut command = limited("bash");
    command.args(["-ec", script, DAVIT]).current_dir(folder);
    command.env("DAVIT_CACHE_DIR", common::libdir().parent().unwrap()).env_remove("DESTDIR");
    command
}

/// Goes before a command to run it as an ordinary user with no home folder, even for root.
const AS_A_USER: &str = "unshare --map-user=54321 --map-group=54321";
