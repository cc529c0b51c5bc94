//! The CPU image's own link, in a build with a sanitizer or with counters for coverage.
//!
//! clang's linker wrapper gives that link every archive of the host's, a sanitizer's runtime too, which no
//! shared object can hold. So the command stands in for the linker there, and leaves the runtime out.
//! The image then finds it in the program.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use super::Compiler;

/// Holds the real linker, for the command that the compiler starts in its place.
const LINKER_VARIABLE: &str = "DAVIT_INTERNAL_DEVICE_LINKER";
/// Before it, the linker wrapper has no `--device-compiler`.
const FIRST_RELEASE: u32 = 20;

/// Adds what the words of a link call for.
pub fn add_flags(compiler: &Compiler, words: &[OsString], command: &mut Command) -> Result<()> {
    if compiler.release < FIRST_RELEASE {
        return Ok(());
    }
    let has =
        |prefix: &str| words.iter().any(|word| word.as_bytes().starts_with(prefix.as_bytes()));
    let prefix = format!("--device-compiler={}=", compiler.triple);
    if has("-fprofile-instr-generate") {
        // Each image then writes its own counters, as a library does.
        command.arg("-Xlinker").arg(format!("{prefix}-fprofile-instr-generate"));
    }
    if has("-fsanitize=") {
        let linker = compiler.command().arg("-print-prog-name=ld").output();
        let linker = linker.with_context(|| format!("cannot run {}", compiler.name()))?.stdout;
        let mut flag = OsString::from(format!("{prefix}--ld-path="));
        flag.push(std::env::current_exe().context("cannot find davit's own file")?);
        command.env(LINKER_VARIABLE, OsString::from_vec(linker.trim_ascii_end().into()));
        command.arg("-Xlinker").arg(flag);
    }
    Ok(())
}

/// `None` unless the compiler has started this process as the image's linker.
pub fn act_as_linker() -> Option<Result<ExitCode>> {
    let linker = std::env::var_os(LINKER_VARIABLE)?;
    let is_runtime = |word: &OsString| {
        let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
        // Each object needs its own copy of the `_static` part.
        name.starts_with("libclang_rt.") && name.contains("san") && !name.contains("_static")
    };
    let words =
        std::env::args_os().skip(1).filter(|word| !is_runtime(word) && word != "--no-undefined");
    let cause = Command::new(&linker).args(words).env_remove(LINKER_VARIABLE).exec();
    Some(Err(cause).with_context(|| format!("cannot run {}", linker.display())))
}
