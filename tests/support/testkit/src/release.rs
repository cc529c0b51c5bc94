//! The releases of LLVM whose OpenMP programs davit runs.

use std::env::join_paths;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::{OPENMP_FLAGS, compiler, llvm, tool};

/// A release of clang, with the libomp that its programs load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// Debian's, unpacked.
    Clang19 = 19,
    /// Debian's, with flang, over Debian's libomp 19.
    Clang22 = 22,
    /// conda-forge's, over its libomp 23.
    Clang23 = 23,
}

impl Release {
    /// All of them, oldest first.
    pub const ALL: [Self; 3] = [Self::Clang19, Self::Clang22, Self::Clang23];

    /// Why a test program cannot pass when this release builds it, if it cannot. The program says
    /// so in a line such as `// Compilers: clang 22, clang 23. The reason why no other will do.`
    pub fn obstacle(self, source: &Path) -> Option<String> {
        let text = std::fs::read_to_string(source).expect("the source exists");
        let line = text.lines().find_map(|line| line.strip_prefix("// Compilers:"))?;
        let Some((names, reason)) = line.split_once(". ") else {
            panic!("the `Compilers:` line of {} gives no reason", source.display())
        };
        (!names.contains(&format!("clang {}", self as u32))).then(|| reason.into())
    }

    /// The command that builds an OpenMP program for the CPU device. C and C++ are linked with
    /// LLVM's own runtime where the release has one; all else with davit's, from `libdir`.
    pub fn compiler(self, source: &Path, libdir: &Path) -> Command {
        let mut command = self.host_compiler(source, libdir);
        command.args(OPENMP_FLAGS);
        command
    }

    /// The same without the flags for OpenMP and its devices.
    pub fn host_compiler(self, source: &Path, libdir: &Path) -> Command {
        let is = |language| source.extension().is_some_and(|extension| extension == language);
        let driver = if is("cpp") { "bin/clang++" } else { "bin/clang" };
        let mut command = match self {
            Self::Clang22 => compiler(source),
            Self::Clang19 => {
                let root = tool("clang19/usr/lib/llvm-19");
                let mut command = Command::new(root.join(driver));
                command
                    .env("LD_LIBRARY_PATH", root.join("lib"))
                    .args(["-O1", "-g", "-w"])
                    .arg(source);
                command
            }
            Self::Clang23 => {
                let mut command = Command::new(tool("clang23").join(driver));
                command.args([
                    "--no-default-config",
                    "--target=x86_64-pc-linux-gnu",
                    "--sysroot=/",
                ]);
                // It has no linker wrapper of its own, so it borrows 22's.
                command
                    .args(["--gcc-toolchain=/usr", "-O1", "-g", "-w", "-B"])
                    .arg(llvm("bin"))
                    .arg(source);
                command
                    .arg("-L")
                    .arg(libdir)
                    .arg(tool("clang23/lib/libomp.so"))
                    .arg("-L")
                    .arg(tool("clang23/lib"));
                command.arg("-idirafter").arg(tool("clang23/include"));
                command
            }
        };
        if is("f90") {
            command.arg("-L").arg(libdir);
        } else {
            command.arg("-fopenmp-extensions");
        }
        if std::fs::read_to_string(source).is_ok_and(|text| text.contains("// Needs -rdynamic")) {
            command.arg("-rdynamic");
        }
        command
    }

    /// What `LD_LIBRARY_PATH` needs for its programs to find their libomp.
    pub fn library_path(self) -> OsString {
        join_paths((self == Self::Clang23).then(|| tool("clang23/lib"))).expect("a plain path")
    }
}
