//! Builds a program, and runs it under `davit check`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use davit_gpu_rig::nvidia_program;
use davit_testkit::{Finished, Release, TempDir, build, repository, run, scratch};
use serde_json::Value;

use crate::common::{davit, is_fortran, libdir};

pub struct Built {
    pub folder: TempDir,
    pub program: PathBuf,
    release: Release,
}

impl Built {
    pub fn new(release: Release, source: &Path, flags: &[&str]) -> Self {
        let mut compiler = release.compiler(source, libdir());
        Self::by(release, compiler.args(flags).args(is_fortran(source).then_some("-cpp")))
    }

    /// A build by `davit cc --instrument`, or its like for the language.
    pub fn instrumented(release: Release, source: &Path, flags: &[&str]) -> Self {
        let (subcommand, variable, driver) = match source.extension().unwrap().to_str().unwrap() {
            "c" => ("cc", "CC", "clang"),
            "cpp" => ("c++", "CXX", "clang++"),
            _ => ("fortran", "FC", "flang"),
        };
        let (folder, mut command) = (scratch(), davit());
        let program = folder.path().join("program");
        command.env(variable, release.driver_command(driver)).current_dir(&folder);
        command.args([subcommand, "--instrument", "-g", "-O1", "-fopenmp-version=52"]).args(flags);
        run(command.args(is_fortran(source).then_some("-cpp")).arg(source).arg("-o").arg(&program))
            .ok();
        Self { folder, program, release }
    }

    /// A program with only NVIDIA code.
    pub fn for_gpu(release: Release, source: &Path, flags: &[&str]) -> Self {
        Self::by(release, nvidia_program(release, source, libdir()).args(flags))
    }

    fn by(release: Release, compiler: &mut Command) -> Self {
        let folder = scratch();
        let program = folder.path().join("program");
        build(compiler.arg("-o").arg(&program).current_dir(&folder));
        Self { folder, program, release }
    }

    /// `davit` with these words and then the program, whose regions must not fall back to the host.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = davit();
        command.args(words).arg(&self.program).env("OMP_TARGET_OFFLOAD", "mandatory");
        command.env("LD_LIBRARY_PATH", self.release.library_path());
        command
    }

    /// How the command ended, and the findings of its JSON report.
    pub fn check(&self, options: &[&str], arguments: &[&str]) -> (Finished, Vec<Value>) {
        let path = self.folder.path().join("findings.json");
        let mut command = davit();
        command.args(["check", "--json"]).arg(&path).args(options).arg(&self.program);
        command.env("LD_LIBRARY_PATH", self.release.library_path());
        let finished = run(command.args(arguments).current_dir(repository("")));
        let report: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        (finished, report["findings"].as_array().unwrap().clone())
    }
}
