//! A cache of compiled test programs, in `target/test-programs`.
//!
//! The key covers the compiler, its arguments and environment, and the content of every file or
//! folder that an argument names, with the headers that those include in quotes. Installed tools
//! count by size and age instead. Of davit's library folder it covers all but the core, which no
//! linker copies from, so a change to the runtime compiles nothing again.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::Hash;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use xxhash_rust::xxh3::Xxh3Default;

use crate::{Finished, entries, repository, run, tools_folder};

const CORE: &str = "libdavit_core.so";

/// Runs a compiler whose one output is the file after `-o`, or copies that file from the cache.
#[track_caller]
pub fn build(compiler: &mut Command) {
    if let Err(refusal) = try_build(compiler) {
        refusal.ok();
    }
}

/// Like [`build`], for a program that may not compile. A failure is not cached.
#[track_caller]
pub fn try_build(compiler: &mut Command) -> Result<(), Finished> {
    let folder = compiler.get_current_dir().unwrap_or(Path::new(".")).to_owned();
    let mut inputs: Vec<_> = compiler.get_args().collect();
    let flag = inputs.iter().position(|it| *it == "-o").expect("the command has -o");
    let output = folder.join(inputs.remove(flag + 1));

    let mut key = Key::default();
    key.add_path(&which::which(compiler.get_program()).expect("the compiler is installed"));
    (compiler.get_program(), Vec::from_iter(compiler.get_envs())).hash(&mut key.hasher);
    inputs.iter().for_each(|argument| key.add_argument(argument, &folder));

    let cache = repository("target/test-programs");
    fs::create_dir_all(&cache).expect("a writable build folder");
    let cached = cache.join(format!("{:032x}", key.hasher.digest128()));
    // Tests that need the same program wait for the first to build it.
    let lock = File::create(cached.with_extension("lock")).expect("a writable build folder");
    lock.lock().expect("a lock");
    if cached.exists() {
        copy(&cached, &output);
        return Ok(());
    }
    let finished = run(compiler);
    if !finished.status.success() {
        return Err(finished);
    }
    copy(&output, &cached.with_extension("new"));
    fs::rename(cached.with_extension("new"), cached).expect("a writable build folder");
    Ok(())
}

/// By another process: if this one had the file open while another test forks, running it could
/// fail with ETXTBSY.
fn copy(from: &Path, to: &Path) {
    run(Command::new("cp").arg("--remove-destination").args([from, to])).ok();
}

#[derive(Default)]
struct Key {
    hasher: Xxh3Default,
    /// Headers may include each other.
    visited: BTreeSet<PathBuf>,
}

impl Key {
    /// An argument may be a path, or end in one as `-IPATH`, `-LPATH` and `--option=PATH` do.
    fn add_argument(&mut self, argument: &OsStr, folder: &Path) {
        let bytes = argument.as_bytes();
        let start = match bytes {
            [b'-', b'I' | b'L', ..] => 2,
            [b'-', ..] => bytes.iter().position(|&it| it == b'=').map_or(bytes.len(), |at| at + 1),
            _ => 0,
        };
        let (option, name) = (&bytes[..start], Path::new(OsStr::from_bytes(&bytes[start..])));
        // The name of davit's library folder changes with every build of the runtime.
        let libdir = name.ancestors().find(|it| it.is_absolute() && it.join(CORE).exists());
        let stable_name = libdir.and_then(|it| name.strip_prefix(it).ok()).unwrap_or(name);
        (option, stable_name).hash(&mut self.hasher);
        if start < bytes.len() {
            self.add_path(&folder.join(name));
        }
    }

    fn add_path(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        if !self.visited.insert(real.clone()) {
            return;
        }
        if is_installed(&real) {
            let found = real.metadata().expect("it exists");
            (found.is_file().then(|| (found.len(), found.modified().ok()))).hash(&mut self.hasher);
        } else if real.is_dir() {
            for entry in entries(&real).iter().filter(|it| !is_never_read(it)) {
                entry.file_name().hash(&mut self.hasher);
                self.add_path(entry);
            }
        } else {
            let content = fs::read(&real).expect("a readable file");
            content.hash(&mut self.hasher);
            for header in quoted_includes(str::from_utf8(&content).unwrap_or_default()) {
                self.add_path(&path.with_file_name(header));
            }
        }
    }
}

fn is_installed(path: &Path) -> bool {
    let is_system = path == "/" || path.starts_with("/usr");
    path.starts_with(tools_folder()) || is_system && !path.starts_with(repository(""))
}

/// Whether a file in a folder has no bearing on what is built against that folder.
fn is_never_read(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == CORE || name.as_bytes().starts_with(b"."))
}

/// The names in `#include "NAME"`, and in Fortran's `include "NAME"`, whatever `#if` is around them.
fn quoted_includes(source: &str) -> impl Iterator<Item = &str> {
    source.lines().filter_map(|line| {
        let rest = line.trim_start_matches([' ', '\t', '#']).strip_prefix("include")?;
        rest.split(['"', '\'']).nth(1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scratch;

    #[test]
    fn a_program_is_compiled_again_only_when_an_input_changes() {
        let folder = scratch();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        fs::create_dir(folder.path().join("searched")).unwrap();
        write("main.c", "#include \"near.h\"\n#include <far.h>\nint main() { return A + B + C; }");
        write("near.h", "#include \"nested.h\"");
        write("nested.h", "#define A 1");
        write("searched/far.h", "#define B 2");
        // The compiler logs its runs. Its name is this test's own, and so is each key.
        write("cc.sh", "echo >>log; exec cc \"$@\"");
        let status_and_runs = |flag: &str| {
            let mut cc = Command::new("sh");
            cc.arg(folder.path().join("cc.sh")).args(["main.c", "-Isearched", flag, "-o", "app"]);
            build(cc.current_dir(&folder));
            let status = run(&mut Command::new(folder.path().join("app"))).status.code().unwrap();
            fs::remove_file(folder.path().join("app")).unwrap();
            (status, fs::read(folder.path().join("log")).unwrap().len())
        };
        assert_eq!(status_and_runs("-DC=4"), (7, 1));
        assert_eq!(status_and_runs("-DC=4"), (7, 1));
        assert_eq!(status_and_runs("-DC=5"), (8, 2));
        write("nested.h", "#define A 11");
        assert_eq!(status_and_runs("-DC=5"), (18, 3));
        write("searched/far.h", "#define B 22");
        assert_eq!(status_and_runs("-DC=5"), (38, 4));
    }
}
