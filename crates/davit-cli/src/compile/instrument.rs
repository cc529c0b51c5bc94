//! Builds whose every access calls a hook, by way of LLVM's ThreadSanitizer pass.
//!
//! clang runs the pass itself. flang has no flag for it, so its steps are run here, with `opt` and `llc`
//! put in where it would write an object file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use super::Compiler;
use crate::supervise::exit_code;

pub const FLAG: &str = "--instrument";

/// The pass leaves out accesses of more than 16 bytes, and masked ones. And an access that is moved out of
/// its loop loses its line.
const PLAIN_CODE: [&str; 3] =
    ["-force-vector-width=1", "-slp-max-reg-size=128", "-disable-licm-promotion"];
/// Stacks come from the unwinder; and it matters whether a value was read before it was written.
const PASS_OPTIONS: [&str; 2] =
    ["-tsan-instrument-func-entry-exit=0", "-tsan-instrument-read-before-write"];

pub fn clang_flags() -> Vec<OsString> {
    // A plain `-mllvm` would also reach the device's linker.
    let options = PLAIN_CODE.into_iter().chain(PASS_OPTIONS);
    let options = options.flat_map(|option| ["-Xclang", "-mllvm", "-Xclang", option]);
    let flags = ["--start-no-unused-arguments", "-fsanitize=thread", "-fno-sanitize-link-runtime"];
    flags.into_iter().chain(options).chain(["--end-no-unused-arguments"]).map(Into::into).collect()
}

/// The library may come before the objects that need it.
pub fn link_flags() -> [OsString; 3] {
    [
        "-Wl,--push-state,--no-as-needed,-ldavit_hooks,--pop-state",
        "-Xoffload-linker",
        "-ldavit_hooks",
    ]
    .map(Into::into)
}

/// Does what the command would, with each object file instrumented.
pub fn run_flang(compiler: &Compiler, mut command: Command) -> Result<ExitCode> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder (see TMPDIR)")?;
    let mut asked = Command::new(command.get_program());
    asked.args(command.get_args()).args(["-fno-lto", "-###"]).env("TMPDIR", folder.path());
    let plan = asked.output().with_context(|| format!("cannot run {}", compiler.name()))?;
    let lines = plan.stderr.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b" \""));
    let words = |line| shlex::bytes::Shlex::new(line).map(OsString::from_vec).collect();
    let steps: Vec<Vec<OsString>> = lines.map(words).collect();
    if !plan.status.success() || !steps.iter().flatten().any(|word| word == "-emit-obj") {
        return Ok(exit_code(command.status()?));
    }
    let bitcode = folder.path().join("instrumented.bc").into_os_string();
    for step in steps {
        for step in instrumented(compiler, step, &bitcode)? {
            let status = Command::new(&step[0]).args(&step[1..]).status();
            let status = status.with_context(|| format!("cannot run {}", step[0].display()))?;
            if !status.success() {
                return Ok(exit_code(status));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// What stands for one of flang's steps.
fn instrumented(
    compiler: &Compiler,
    mut step: Vec<OsString>,
    bitcode: &OsStr,
) -> Result<Vec<Vec<OsString>>> {
    // With this attribute the optimizer makes up no accesses.
    const ATTRIBUTE: &str = "-force-attribute=sanitize_thread";
    if step.get(1).is_some_and(|word| word == "-fc1") {
        let options = PLAIN_CODE.into_iter().chain([ATTRIBUTE]);
        step.splice(2..2, options.flat_map(|option| ["-mllvm".into(), option.into()]));
    }
    let position = |flag: &str| step.iter().position(|word| word == flag);
    let (Some(action), Some(output)) = (position("-emit-obj"), position("-o")) else {
        return Ok(vec![step]);
    };
    let is_optimized = step
        .iter()
        .rfind(|word| word.as_encoded_bytes().starts_with(b"-O"))
        .is_some_and(|it| it != "-O0");
    step[action] = "-emit-llvm-bc".into();
    let object = std::mem::replace(&mut step[output + 1], bitcode.into());
    let tool = |name: &str, options: &[&str], output: &OsStr| {
        let path = compiler.folder.join(name);
        ensure!(
            path.exists(),
            "{FLAG} needs LLVM's `{name}` in {}; install it (on Debian: llvm-{})",
            compiler.folder.display(),
            compiler.release
        );
        let words = options.iter().map(OsStr::new).chain([bitcode, "-o".as_ref(), output]);
        Ok([path.into()].into_iter().chain(words.map(Into::into)).collect())
    };
    // Unoptimized, flang loads the original of each reduction variable and drops it.
    let passes =
        [&[ATTRIBUTE, "-passes=forceattrs,tsan-module,function(dce,tsan)"], &PASS_OPTIONS[..]]
            .concat();
    let code = ["-relocation-model=pic", "-filetype=obj", if is_optimized { "-O2" } else { "-O0" }];
    Ok(vec![step, tool("opt", &passes, bitcode)?, tool("llc", &code, &object)?])
}
