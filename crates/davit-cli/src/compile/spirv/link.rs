//! From the bitcode of a program's objects to one SPIR-V module. clang does all but davit's own passes.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};

use super::{FLAG, passes};

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("runtime/", $name)))),*] };
}

const RUNTIME: &[(&str, &str)] = sources![
    "atomics.cpp",
    "library.h",
    "loops.h",
    "reductions.h",
    "regions.h",
    "runtime.cpp",
    "spirv.h",
    "thread.h"
];

/// The driver vectorizes and unrolls for its own device. Tables for `switch` would be constants with
/// no address space.
const OPTIMIZE: [&str; 6] = [
    "-O2",
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-fno-unroll-loops",
    "-mllvm",
    "-switch-to-lookup=false",
];
const AS_IT_IS: [&str; 2] = ["-Xclang", "-disable-llvm-passes"];

struct Clang<'a> {
    words: &'a [OsString],
    folder: &'a Path,
}

impl Clang<'_> {
    fn run<'a>(
        &self,
        input: &Path,
        flags: impl IntoIterator<Item = &'a OsStr>,
        output: &Path,
    ) -> Result<()> {
        let (program, own) = self.words.split_first().context("the compiler has no name")?;
        let mut clang = Command::new(program);
        clang.args(own).args([
            "--no-default-config",
            "--target=spirv64-intel",
            "-w",
            "-fno-crash-diagnostics",
        ]);
        let ran = clang.args(flags).arg(input).arg("-o").arg(output).output();
        let ran = ran.with_context(|| format!("cannot run {}", program.display()))?;
        let said = String::from_utf8_lossy(&ran.stderr);
        let said: Vec<_> =
            said.lines().take_while(|line| !line.starts_with("PLEASE submit")).take(10).collect();
        ensure!(
            ran.status.success(),
            "{} cannot make SPIR-V of the program's regions:\n{}",
            program.display(),
            said.join("\n")
        );
        Ok(())
    }

    /// Compiles a part of the runtime to bitcode.
    fn runtime(&self, name: &str) -> Result<PathBuf> {
        let limit = format!("-DTHREAD_BYTES={}", passes::THREAD_BYTES);
        let fixed = [
            "-xc++",
            "-std=c++20",
            "-O2",
            "-ffreestanding",
            "-nostdinc",
            "-c",
            "-emit-llvm",
            &limit,
        ];
        let output = self.folder.join(name).with_extension("bc");
        self.run(&self.folder.join(name), fixed.iter().chain(&AS_IT_IS).map(OsStr::new), &output)?;
        Ok(output)
    }

    /// Gives the text of the IR that comes of a file of IR and some libraries, which are linked in that way.
    fn transform(
        &self,
        input: &Path,
        flags: &[&str],
        way: &str,
        libraries: &[PathBuf],
    ) -> Result<String> {
        let links = libraries
            .iter()
            .flat_map(|it| ["-Xclang".as_ref(), way.as_ref(), "-Xclang".as_ref(), it.as_os_str()]);
        let output = self.folder.join("output.ll");
        self.run(
            input,
            ["-xir", "-S", "-emit-llvm"].iter().chain(flags).map(OsStr::new).chain(links),
            &output,
        )?;
        Ok(fs::read_to_string(output)?)
    }

    fn save(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

/// `arguments` are those that clang gives a SPIR-V linker.
pub fn link(compiler: &[OsString], arguments: &[OsString]) -> Result<()> {
    let (mut inputs, output) = files(arguments)?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder (see TMPDIR)")?;
    let clang = Clang { words: compiler, folder: folder.path() };
    for (name, text) in RUNTIME {
        clang.save(name, text)?;
    }
    inputs.push(clang.runtime("runtime.cpp")?);
    let linked = clang
        .transform(&inputs[0], &AS_IT_IS, "-mlink-bitcode-file", &inputs[1..])
        .map_err(|cause| {
            // For a task, clang 22 writes bitcode that it cannot read again.
            let has_tasks = |path| {
                fs::read(path)
                    .is_ok_and(|code| String::from_utf8_lossy(&code).contains("__kmpc_omp_task"))
            };
            if inputs.iter().any(has_tasks) {
                uncovered(["a region uses tasks".into()])
            } else {
                cause
            }
        })?;
    let prepared = clang.save("prepared.ll", &passes::before_inlining(&linked))?;
    let inlined = clang.save(
        "inlined.ll",
        &passes::after_inlining(&clang.transform(&prepared, &OPTIMIZE, "", &[])?),
    )?;
    let lowered = passes::after_folding(&clang.transform(&inlined, &OPTIMIZE, "", &[])?);
    let uses_atomics =
        ["@__davit_atomic", "@__davit_fence"].iter().any(|name| lowered.contains(name));
    let atomics = Vec::from_iter(uses_atomics.then(|| clang.runtime("atomics.cpp")).transpose()?);
    let finished = clang.transform(
        &clang.save("lowered.ll", &lowered)?,
        &OPTIMIZE,
        "-mlink-builtin-bitcode",
        &atomics,
    )?;

    let module = clang.save("finished.ll", &passes::finish(&finished).map_err(uncovered)?)?;
    let flags = ["-xir", "-c"].iter().chain(&AS_IT_IS).map(OsStr::new);
    clang.run(&module, flags, &output)
}

fn uncovered(needs: impl IntoIterator<Item = String>) -> Error {
    anyhow!(
        "{FLAG} does not cover all that the program's regions use:\n  {}",
        Vec::from_iter(needs).join("\n  ")
    )
}

fn files(arguments: &[OsString]) -> Result<(Vec<PathBuf>, PathBuf)> {
    let (mut inputs, mut output, mut arguments) = (Vec::new(), None, arguments.iter());
    while let Some(argument) = arguments.next() {
        if argument == "-o" {
            output = arguments.next();
        } else if !argument.as_encoded_bytes().starts_with(b"-") {
            let code = fs::read(argument)
                .with_context(|| format!("cannot read {}", argument.display()))?;
            if !code.starts_with(b"BC\xc0\xde") {
                bail!(
                    "the device code in {} is not bitcode; compile every file with `davit cc {FLAG}`",
                    argument.display()
                );
            }
            inputs.push(argument.into());
        }
    }
    Ok((inputs, output.context("the linker was given no output file")?.into()))
}
