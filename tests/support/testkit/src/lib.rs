//! Builds and runs the programs of davit's tests. A missing tool is a failure, never a skip.

mod cache;
mod promises;
mod release;

use std::ffi::OsStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use cache::{build, try_build};
pub use promises::assert_promised;
pub use release::Release;
pub use tempfile::TempDir;

/// The flags that build an OpenMP program for the CPU device.
pub const OPENMP_FLAGS: [&str; 3] =
    ["-fopenmp", "-fopenmp-version=52", "-fopenmp-targets=x86_64-pc-linux-gnu"];

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).expect("a workspace").join(path)
}

/// The folder of the tools that `make test` installs, other than system packages.
fn tools_folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        run(Command::new(repository("scripts/install-tools")).arg("--where")).path()
    })
}

/// A path among the tools that `make test` installs.
pub fn tool(path: &str) -> PathBuf {
    let tool = tools_folder().join(path);
    assert!(tool.exists(), "{} is missing: run `make tools`", tool.display());
    tool
}

/// A path in LLVM 22's installation, such as `bin/clang`.
pub fn llvm(path: &str) -> PathBuf {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| run(Command::new("llvm-config-22").arg("--prefix")).path()).join(path)
}

/// LLVM 22's compiler for a source file, with light optimization and debug information.
pub fn compiler(source: &Path) -> Command {
    let mut command = Command::new(llvm(match source.extension().and_then(OsStr::to_str) {
        Some("cpp") => "bin/clang++",
        Some("f90") => "bin/flang",
        _ => "bin/clang",
    }));
    command.args(["-O1", "-g", "-w"]).arg(source);
    command
}

/// The C, C++ and Fortran sources in a folder of the repository, in order.
pub fn sources(folder: &str) -> Vec<PathBuf> {
    let sources: Vec<_> =
        entries(&repository(folder)).into_iter().filter(|it| is_source(it)).collect();
    assert!(!sources.is_empty(), "{folder} holds no program");
    sources
}

/// The self-checking programs of `tests/openmp`, of every subject, in order.
pub fn openmp_programs() -> Vec<PathBuf> {
    let with_children = |path: PathBuf| if path.is_dir() { entries(&path) } else { vec![path] };
    let files = entries(&repository("tests/openmp")).into_iter().flat_map(with_children);
    files.filter(|it| is_source(it)).collect()
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|e| e == "c" || e == "cpp" || e == "f90")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().expect("the folder exists");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("an entry").path()).collect();
    paths.sort();
    paths
}

/// The CPU image that `cc` makes of C source, which may include davit's headers.
pub fn cpu_image(source: &str) -> Vec<u8> {
    let folder = scratch();
    std::fs::write(folder.path().join("image.c"), source).expect("the folder is writable");
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "image.c", "-o", "image.so", "-I"]);
    build(cc.arg(repository("include")).current_dir(&folder));
    std::fs::read(folder.path().join("image.so")).expect("cc wrote the image")
}

/// A folder that is removed when dropped.
pub fn scratch() -> TempDir {
    tempfile::tempdir().expect("a temporary folder")
}

/// A command that is killed if it has not ended after a minute.
pub fn limited(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["-s", "KILL", "60"]).arg(program);
    command
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    Finished {
        command: format!("{command:?}"),
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Finished {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exited_with(self, code: i32) -> Self {
        let Self { command, status, stdout, stderr } = &self;
        assert!(status.code() == Some(code), "{command}\nended with {status}\n{stdout}{stderr}");
        self
    }

    /// Asserts that it succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exited_with(0)
    }

    /// Asserts that its standard error holds each of the texts.
    #[track_caller]
    pub fn complained(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(
                self.stderr.contains(text),
                "{}\ndid not say {text:?}:\n{}",
                self.command,
                self.stderr
            );
        }
        self
    }

    /// The one path that it printed.
    #[track_caller]
    pub fn path(self) -> PathBuf {
        self.ok().stdout.trim_end_matches('\n').into()
    }
}

/// Does some work on each item, on every core. A panic is passed on once all items have been tried.
pub fn for_each_in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let (next, failures) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let take_items = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            if catch_unwind(AssertUnwindSafe(|| work(item))).is_err() {
                failures.fetch_add(1, Ordering::Relaxed);
            }
        }
    };
    // At least two, since some callers test what happens at the same time.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(take_items)));
    let failures = failures.into_inner();
    assert!(failures == 0, "{failures} of {} items failed, as shown above", items.len());
}
