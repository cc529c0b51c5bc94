//! Finding the user's clang of one release, and running it.

use std::ffi::{CString, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use davit_process::setting::DAVIT_JIT_CLANG;

use crate::{Error, ErrorKind, Result};

/// As much of a compiler's complaint as goes into a message.
const SHOWN_LINES: usize = 6;

pub(super) struct Clang(PathBuf);

/// Runs a command, and gives all that it printed. Its status is not asked for: a program that
/// ignores SIGCHLD, or reaps every child, leaves none.
fn printed_by(mut command: Command) -> io::Result<String> {
    let (mut reader, writer) = io::pipe()?;
    // What the program has preloaded, such as a sanitizer or a profiler, is not for its compiler.
    command
        .env_remove("LD_PRELOAD")
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    let mut child = command.spawn()?;
    drop(command);
    let mut printed = Vec::new();
    let outcome = reader.read_to_end(&mut printed);
    let _ = child.wait();
    outcome.map(|_| String::from_utf8_lossy(&printed).into_owned())
}

impl Clang {
    /// The one that the user names, whatever its release; or else the first of this release.
    pub(super) fn find(release: Option<u32>) -> Result<Self> {
        if let Some(path) = DAVIT_JIT_CLANG.get() {
            return Ok(Self(davit_process::cache::expand_home(&path).unwrap_or(path)));
        }
        let missing = |what: String| {
            let message = format!("{what}; or set {} to its path", DAVIT_JIT_CLANG.name);
            Error::new(ErrorKind::Unavailable, message)
        };
        let release = release.ok_or_else(|| {
            missing("the bitcode does not say which clang wrote it, and so can compile it; build without -fopenmp-target-jit".into())
        })?;
        let folders = env::var_os("PATH").unwrap_or_default();
        // A relative folder would run whatever lies where the program happens to be.
        let folders = env::split_paths(&folders).filter(|folder| folder.is_absolute());
        let folders = folders.chain([format!("/usr/lib/llvm-{release}/bin").into()]);
        let names = [format!("clang-{release}"), "clang".into(), "amdclang".into()];
        let paths = folders.flat_map(|folder| names.each_ref().map(|name| folder.join(name)));
        let found =
            paths.filter(|path| path.is_file()).map(Self).find(|it| it.release() == Some(release));
        found.ok_or_else(|| {
            missing(format!(
                "the image is bitcode of LLVM {release}, and no clang {release} was found to compile \
                 it; put clang-{release} on PATH"
            ))
        })
    }

    fn release(&self) -> Option<u32> {
        let mut command = Command::new(&self.0);
        command.arg("-dumpversion");
        printed_by(command).ok()?.lines().last()?.split('.').next()?.parse().ok()
    }

    /// Runs it on one input, and gives its output. clang leaves no output file if it fails.
    pub(super) fn convert(
        &self,
        arguments: &[&str],
        input: &[u8],
        files: Scratch,
    ) -> Result<Vec<u8>> {
        fs::write(&files.input, input).map_err(no_room)?;
        let (mut command, output) = (Command::new(&self.0), files.folder.join("output"));
        command.args(arguments).arg(&files.input).arg("-o").arg(&output);
        let printed = printed_by(command).map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                format!("cannot run {:?} to compile the bitcode: {cause}", self.0),
            )
        })?;
        fs::read(output).map_err(|_| {
            let complaint = Vec::from_iter(printed.lines().take(SHOWN_LINES)).join("; ");
            let complaint = complaint.replace(char::is_control, " ");
            Error::new(
                ErrorKind::BuildFailed,
                format!("{:?} cannot compile the bitcode: {complaint}", self.0),
            )
        })
    }
}

fn no_room(cause: io::Error) -> Error {
    let message =
        format!("cannot make a temporary file to compile the bitcode (see TMPDIR): {cause}");
    Error::new(ErrorKind::Unavailable, message)
}

/// A private folder for one run, which is removed when this is dropped.
pub(super) struct Scratch {
    folder: PathBuf,
    input: PathBuf,
}

impl Scratch {
    /// clang's driver tells what a file is by its name.
    pub(super) fn new(input: &str) -> Result<Self> {
        let make = || {
            let template = std::path::absolute(env::temp_dir().join("davit-jit-XXXXXX"))?;
            let mut name =
                CString::new(template.into_os_string().into_vec())?.into_bytes_with_nul();
            // SAFETY: the name is a C string, of which the call changes only the last letters.
            if unsafe { libc::mkdtemp(name.as_mut_ptr().cast()) }.is_null() {
                return Err(io::Error::last_os_error());
            }
            name.pop();
            Ok(PathBuf::from(OsString::from_vec(name)))
        };
        make().map(|folder| Self { input: folder.join(input), folder }).map_err(no_room)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
