//! What the tests of the `davit` command share.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod tools;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use davit_testkit::{Finished, Release, TempDir, build, limited, repository, run, scratch};

/// The `davit` command, under a time limit, with its cache in the build folder.
pub fn davit() -> Command {
    let mut command = limited(env!("CARGO_BIN_EXE_davit"));
    command.env("DAVIT_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    command
}

/// The folder that holds davit's libraries.
pub fn libdir() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| run(davit().arg("libdir")).path())
}

/// Builds one of the Rust examples. The whole workspace is named, so that no crate is built again
/// with other features.
pub fn example(name: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "-q", "--locked", "--workspace", "--example", name]);
    run(cargo.current_dir(repository(""))).ok();
    limited(Path::new(env!("CARGO_BIN_EXE_davit")).with_file_name("examples").join(name))
}

pub fn is_fortran(source: &Path) -> bool {
    source.extension().is_some_and(|extension| extension == "f90")
}

/// A source with `#ifdef LIB` is also built as a library beside the program. This gives the flags.
pub fn library_flags(source: &Path) -> Option<[String; 5]> {
    let library = format!("lib{}.so", source.file_stem().unwrap().display());
    let has_library = std::fs::read_to_string(source).unwrap().contains("#ifdef LIB");
    has_library.then(|| ["-DLIB", "-shared", "-fPIC", "-o", &library].map(String::from))
}

/// A program of `tests/errors`, in a folder of its own.
pub struct Built(pub TempDir);

impl Built {
    pub fn from(source: &str, flags: &[&str]) -> Self {
        Self::within(scratch(), source, flags)
    }

    /// For a static, which is never dropped: its folder is in the build folder.
    pub fn lasting(source: &str) -> Self {
        Self::within(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), source, &[])
    }

    fn within(folder: TempDir, source: &str, flags: &[&str]) -> Self {
        let source = repository("tests/errors").join(source);
        let mut compiler = Release::Clang22.compiler(&source, libdir());
        build(compiler.args(flags).args(["-o", "program"]).current_dir(&folder));
        Self(folder)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = davit();
        command.args(["run", "./program"]).args(arguments).current_dir(&self.0);
        command
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.0.path().join("log")).unwrap()
    }

    pub fn under(&self, policy: &str, case: &str) -> Finished {
        run(self.command(&[case]).env("OMP_TARGET_OFFLOAD", policy))
    }
}

#[track_caller]
pub fn says_once(finished: Finished, texts: &[&str]) -> Finished {
    assert_eq!(finished.stderr.matches("davit: ").count(), 1, "{}", finished.stderr);
    finished.complained(texts)
}
