//! The releases of LLVM whose OpenMP programs davit runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{OPENMP_FLAGS, compiler, llvm, tool};

/// A release of clang, with the libomp that its programs load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// Debian's, unpacked.
    Clang19,
    /// Debian's, with flang, over Debian's libomp 19.
    Clang22,
    /// conda-forge's, over its libomp 23. It has no linker wrapper of its own, so it borrows 22's.
    Clang23,
    /// One that `make test-compilers` installs, with its own linker wrapper, over conda-forge's libomp.
    OnRequest(u32),
}

impl Release {
    /// The releases that the tests of every release use, oldest first.
    pub fn under_test() -> Vec<Self> {
        match Self::are_on_request() {
            true => [18, 20, 21, 23].map(Self::OnRequest).into(),
            false => vec![Self::Clang19, Self::Clang22, Self::Clang23],
        }
    }

    /// Whether this run is that of `make test-compilers`.
    pub fn are_on_request() -> bool {
        std::env::var_os("TEST_COMPILERS").is_some()
    }

    /// As in `clang 22`.
    pub fn number(self) -> u32 {
        match self {
            Self::Clang19 => 19,
            Self::Clang22 => 22,
            Self::Clang23 => 23,
            Self::OnRequest(number) => number,
        }
    }

    /// Whether its flang is installed too.
    pub fn has_flang(self) -> bool {
        matches!(self, Self::Clang22 | Self::OnRequest(21..))
    }

    /// A path in its installation.
    pub fn path(self, path: &str) -> PathBuf {
        match self {
            Self::Clang19 => tool("clang19/usr/lib/llvm-19").join(path),
            Self::Clang22 => llvm(path),
            Self::Clang23 => tool("clang23").join(path),
            Self::OnRequest(20) => tool("llvm20").join(path),
            Self::OnRequest(number) => {
                tool(&format!("llvm{number}/usr/lib/llvm-{number}")).join(path)
            }
        }
    }

    /// The folder of its libomp, if that is not the system's.
    fn libomp(self) -> Option<PathBuf> {
        match self {
            Self::Clang19 | Self::Clang22 => None,
            Self::Clang23 | Self::OnRequest(20) => Some(self.path("lib")),
            Self::OnRequest(number) => Some(tool(&format!("libomp{number}/lib"))),
        }
    }

    /// Why a test program cannot pass when this release builds it, if it cannot. The program says
    /// so in a line such as `// Compilers: 22 or later. The reason why no other will do.`
    pub fn obstacle(self, source: &Path) -> Option<String> {
        let text = std::fs::read_to_string(source).expect("the source exists");
        let line = text
            .lines()
            .find_map(|line| line.trim_start_matches(['/', '!']).strip_prefix(" Compilers: "))?;
        let Some((releases, reason)) = line.split_once(". ") else {
            panic!("the `Compilers:` line of {} gives no reason", source.display())
        };
        let number = |text: &str| text.parse::<u32>().expect("the number of a release");
        let passes = match releases.strip_suffix(" or later") {
            Some(first) => self.number() >= number(first),
            None => releases.split(", ").any(|it| number(it) == self.number()),
        };
        (!passes).then(|| reason.into())
    }

    /// The command that builds an OpenMP program for the CPU device. C and C++ are linked with
    /// LLVM's own runtime where the release has one; all else with davit's, from `libdir`.
    pub fn compiler(self, source: &Path, libdir: &Path) -> Command {
        let mut command = self.host_compiler(source, libdir);
        // Or those link the GPU's device runtime.
        command
            .args(OPENMP_FLAGS)
            .args(matches!(self, Self::OnRequest(..=20)).then_some("-nogpulib"));
        command
    }

    /// The same without the flags for OpenMP and its devices.
    pub fn host_compiler(self, source: &Path, libdir: &Path) -> Command {
        let is = |language| source.extension().is_some_and(|extension| extension == language);
        let driver = if is("cpp") { "bin/clang++" } else { "bin/clang" };
        let mut command = match self {
            Self::Clang22 => compiler(source),
            Self::Clang19 => {
                let mut command = Command::new(self.path(driver));
                command
                    .env("LD_LIBRARY_PATH", self.path("lib"))
                    .args(["-O1", "-g", "-w"])
                    .arg(source);
                command
            }
            Self::Clang23 | Self::OnRequest(_) => {
                let mut command =
                    Command::new(self.path(if is("f90") { "bin/flang" } else { driver }));
                command.args(self.driver_flags()).args(["-O1", "-g", "-w"]).arg(source);
                // The program names its own release's SONAME, and not that of the link `libomptarget.so`.
                command
                    .arg("-Wl,--as-needed")
                    .arg(libdir.join(format!("libomptarget.so.{}.1", self.number())));
                let libomp = self.libomp().expect("it is not the system's");
                command
                    .arg("-Wl,--no-as-needed")
                    .arg(libomp.join("libomp.so"))
                    .arg("-Wl,--as-needed");
                command.arg("-L").arg(libdir).arg("-L").arg(libomp);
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

    /// What has conda-forge's compilers build for this system.
    fn driver_flags(self) -> Vec<String> {
        if !matches!(self, Self::Clang23 | Self::OnRequest(20)) {
            return Vec::new();
        }
        let system = [
            "--no-default-config",
            "--target=x86_64-pc-linux-gnu",
            "--sysroot=/",
            "--gcc-toolchain=/usr",
        ];
        let mut flags = Vec::from(system.map(String::from));
        flags.push(format!("-idirafter{}", self.path("include").display()));
        flags.extend((self == Self::Clang23).then(|| format!("-B{}", llvm("bin").display())));
        flags
    }

    /// What `CC`, `CXX` or `FC` must be for `davit cc` or its like to use one of its programs.
    pub fn driver_command(self, program: &str) -> String {
        let words = [self.path("bin").join(program).display().to_string()]
            .into_iter()
            .chain(self.driver_flags());
        words.map(|word| format!("'{word}'")).collect::<Vec<_>>().join(" ")
    }

    /// What `LD_LIBRARY_PATH` needs for its programs to find their libomp.
    pub fn library_path(self) -> OsString {
        self.libomp().unwrap_or_default().into()
    }
}
