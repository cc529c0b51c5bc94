//! `--offload-arch=spirv64`: OpenMP for Level Zero and OpenCL, over a device runtime of davit's own.
//!
//! Objects keep their device code as bitcode that no pass has touched, since LLVM's optimizer would empty
//! the kernels. For the device's link clang runs `spirv-link` or `llvm-lto`, and finds davit under those
//! names; `link` is what it then does.

mod link;
mod passes;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use super::{Compiler, Language};
use crate::supervise::exit_code;

pub const FLAG: &str = "--offload-arch=spirv64";

const LINKERS: [&str; 2] = ["spirv-link", "llvm-lto"];
/// The compiler's command, for the linker.
const COMPILER: &str = "DAVIT_SPIRV_COMPILER";

pub fn compile_flags(compiler: &Compiler) -> Result<[&'static str; 9]> {
    ensure!(
        compiler.language != Language::Fortran && (22..=23).contains(&compiler.release),
        "{FLAG} needs C or C++, and clang 22 or 23; {} is of LLVM {}",
        compiler.name(),
        compiler.release
    );
    Ok([
        "-fopenmp-targets=spirv64-intel",
        "--no-offloadlib",
        "-foffload-lto",
        "--start-no-unused-arguments",
        // `-Xclang` cannot be given to the device alone.
        "-Xarch_device",
        "-Wp,-disable-llvm-passes",
        "-Xarch_device",
        "-g0",
        "--end-no-unused-arguments",
    ])
}

/// Runs a command that links, with davit as the device's linker.
pub fn run_link(compiler: &Compiler, mut command: Command) -> Result<ExitCode> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder (see TMPDIR)")?;
    let davit = env::current_exe().context("cannot find the davit command's own file")?;
    for name in LINKERS {
        std::os::unix::fs::symlink(&davit, folder.path().join(name))?;
    }
    let theirs = env::var_os("COMPILER_PATH");
    let path = env::join_paths(
        [folder.path().into()].into_iter().chain(theirs.iter().flat_map(env::split_paths)),
    );
    command
        .env("COMPILER_PATH", path.context("TMPDIR has a colon in it")?)
        .env(COMPILER, compiler.quoted()?);
    let status = command.status().with_context(|| format!("cannot run {}", compiler.name()))?;
    Ok(exit_code(status))
}

/// Links device code, if that is what this process was started for.
pub fn act_as_linker() -> Option<Result<ExitCode>> {
    let mut arguments = env::args_os();
    let name = arguments.next()?;
    let name = Path::new(&name).file_name()?;
    let compiler = env::var_os(COMPILER).filter(|_| LINKERS.iter().any(|it| name == *it))?;
    let arguments: Vec<OsString> = arguments.collect();
    Some(link::link(&super::find::split(&compiler), &arguments).map(|()| ExitCode::SUCCESS))
}
