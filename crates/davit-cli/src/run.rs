//! `davit run`, and the command line that puts any program on davit's libraries.
//!
//! The system loader does that by asking the audit library of `build/audit.c`. Unlike preloading,
//! that gives a program only the libraries that it names, and most programs none.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fmt, io};

use anyhow::{Result, ensure};
use davit_process::setting::{DAVIT_BIND_DEVICE, DAVIT_EMULATE, OMP_DEFAULT_DEVICE};

use crate::executable::{check_runtime_version, locate};
use crate::libraries::{self, AUDIT, SUPPRESSIONS};
use crate::output::Protected;

/// glibc silently ignores a longer entry of `LD_AUDIT`.
const LONGEST_AUDIT_PATH: usize = 254;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    program: Program,
}

/// A program and its arguments, as the end of a command line.
#[derive(clap::Args)]
pub struct Program {
    /// Give each MPI rank on a node a default device of its own
    #[arg(long)]
    bind_device: bool,
    /// Run NVIDIA device code on the software GPU
    #[arg(long)]
    emulate: bool,
    /// The program, then its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// Replaces this process with the program, so that its streams, signals and exit status need no forwarding.
pub fn run(options: Options) -> Result<ExitCode> {
    let cause = options.program.command()?.exec();
    Err(options.program.cannot_start(cause))
}

impl Program {
    /// The command that runs it, and whatever it starts, on davit.
    pub fn command(&self) -> Result<Command> {
        let name = &self.words[0];
        if let Some(path) = locate(name) {
            check_runtime_version(&path)?;
        }
        let folder = libraries::folder()?;
        ensure!(
            !libraries::has_any(&folder, b":;$"),
            "the system loader cannot use {}, which has `:`, `;` or `$` in it; \
             set DAVIT_CACHE_DIR to another folder",
            folder.display()
        );
        let audit = folder.join(AUDIT).into_os_string();
        ensure!(
            audit.len() <= LONGEST_AUDIT_PATH,
            "the system loader cannot use {}, whose path is longer than {} bytes; \
             set DAVIT_CACHE_DIR to another folder",
            folder.display(),
            LONGEST_AUDIT_PATH - AUDIT.len() - 1
        );
        let mut command = Command::new(name);
        command.args(&self.words[1..]);
        // The user's own audit libraries stay, but that of an outer `davit run` gives way.
        let inherited = env::var_os("LD_AUDIT").unwrap_or_default();
        let others = env::split_paths(&inherited).filter(|path| !path.ends_with(AUDIT));
        command.env("LD_AUDIT", joined(others.map(OsString::from).chain([audit])));
        command.env("VALGRIND_OPTS", valgrind_options(&folder));
        // For linkers and `ldd`, and for launchers that pass on only this variable.
        let search =
            [folder.clone().into_os_string()].into_iter().chain(env::var_os("LD_LIBRARY_PATH"));
        command.env("LD_LIBRARY_PATH", joined(search));
        if self.bind_device {
            // The runtime replaces the 0 when it sees which devices the program has code for.
            command.env(DAVIT_BIND_DEVICE.name, "1").env(OMP_DEFAULT_DEVICE.name, "0");
        }
        if self.emulate {
            command.env(DAVIT_EMULATE.name, "1");
        }
        keep_inherited_sigpipe(&mut command);
        Ok(command)
    }

    pub fn file(&self) -> Option<PathBuf> {
        crate::executable::locate(&self.words[0])
    }

    /// The files that it needs, which no output may replace.
    pub fn protected_files(&self) -> Protected {
        Protected::by_command(&self.words)
    }

    /// The error for a failure to start its command.
    pub fn cannot_start(&self, cause: io::Error) -> anyhow::Error {
        CannotStart { program: self.words[0].clone().into(), cause }.into()
    }
}

/// With any audit library, memcheck finds errors in glibc. The user's own options come last.
fn valgrind_options(folder: &Path) -> OsString {
    // Valgrind splits the variable at spaces, and knows no quotes.
    let ours: OsString = if libraries::has_any(folder, b" \t\n") {
        "--run-libc-freeres=no".into()
    } else {
        ["--suppressions=".as_ref(), folder.join(SUPPRESSIONS).as_os_str()].into_iter().collect()
    };
    [ours].into_iter().chain(env::var_os("VALGRIND_OPTS")).collect::<Vec<_>>().join(OsStr::new(" "))
}

/// Joins a search path. Empty elements are dropped, since they would mean the working directory.
fn joined(parts: impl Iterator<Item = OsString>) -> OsString {
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(OsStr::new(":"))
}

/// Rust ignores SIGPIPE before `main` and resets it in children; the program must get what its
/// caller chose.
fn keep_inherited_sigpipe(command: &mut Command) {
    static INHERITED: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
    #[used]
    #[unsafe(link_section = ".init_array")]
    static NOTE_AT_LOAD: extern "C" fn() = {
        extern "C" fn note() {
            // SAFETY: no other thread exists yet, and Rust is about to do the same.
            INHERITED
                .store(unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) }, Ordering::Relaxed);
        }
        note
    };
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGPIPE, INHERITED.load(Ordering::Relaxed));
            Ok(())
        });
    }
}

#[derive(Debug)]
pub struct CannotStart {
    program: PathBuf,
    cause: io::Error,
}

impl CannotStart {
    /// What a shell exits with in the same case.
    pub fn exit_code(&self) -> u8 {
        if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.program.display();
        write!(f, "cannot run {program}: {}", self.cause)?;
        let mode = self.program.metadata().map_or(!0, |found| found.mode());
        if self.cause.kind() == io::ErrorKind::PermissionDenied && self.program.is_dir() {
            write!(f, "; it is a folder")?;
        } else if self.cause.kind() == io::ErrorKind::PermissionDenied && mode & 0o111 == 0 {
            write!(f, "; it is not marked as executable")?;
        } else if self.program.parent() == Some(Path::new("")) && self.program.is_file() {
            write!(f, "; for the file in this folder, write ./{program}")?;
        }
        Ok(())
    }
}

impl std::error::Error for CannotStart {}
