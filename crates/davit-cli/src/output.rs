//! The files that options such as `--json` name.
//!
//! A slip on the command line must not cost the user a program or its input, and a run that fails
//! must not cost them the last report.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;

use crate::executable::locate;
use crate::files;

/// Identifies a file, whichever path or link leads to it.
#[derive(PartialEq)]
enum Identity {
    Inode(u64, u64),
    /// A file that does not exist yet, by the canonical path at which it would be made.
    Absent(PathBuf),
}

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        match path.metadata() {
            Ok(found) => Some(Self::inode(&found)),
            Err(_) => links_from(path).ok()?.pop().map(Self::Absent),
        }
    }

    fn inode(found: &Metadata) -> Self {
        Self::Inode(found.dev(), found.ino())
    }

    fn of_stream(stream: impl AsFd) -> Option<(Self, File)> {
        let file = File::from(stream.as_fd().try_clone_to_owned().ok()?);
        Some((Self::inode(&file.metadata().ok()?), file))
    }
}

/// The files that a command must not replace, each with the reason.
pub struct Protected(Vec<(Identity, &'static str)>);

impl Protected {
    /// A program, its standard input, and every file that its arguments may name.
    pub fn by_command(words: &[impl AsRef<OsStr>]) -> Self {
        let program = words.first().and_then(|name| locate(name.as_ref()));
        let names = words.iter().flat_map(|word| names_in(word.as_ref().as_bytes()));
        let paths = names.map(|name| Path::new(OsStr::from_bytes(name))).chain(program.as_deref());
        let named = paths.filter_map(Identity::of).map(|it| (it, "the command line names it too"));
        let input = Identity::of_stream(io::stdin()).map(|it| (it.0, "it is the program's input"));
        Self(named.chain(input).collect())
    }

    /// Adds a file that the command itself reads.
    pub fn add(&mut self, path: &Path) {
        self.0.extend(Identity::of(path).map(|it| (it, "the command line names it too")));
    }

    pub fn ensure_spared(&self, path: &Path) -> Result<()> {
        let identity = Identity::of(path);
        match self.0.iter().find(|(protected, _)| Some(protected) == identity.as_ref()) {
            Some((_, reason)) => bail!("{reason}; choose another name"),
            None => Ok(()),
        }
    }

    /// Checks that an output can be written, and protects it from other options. This is done before
    /// the run, so that a typo does not waste it. It changes no file and opens no pipe.
    pub fn claim(&mut self, path: &Path) -> Result<()> {
        let mut check = || {
            ensure!(!path.is_dir(), "it is a folder");
            ensure!(!path.as_os_str().as_bytes().ends_with(b"/"), "it names a folder");
            if path.exists() && !path.is_file() || own_stream(path).is_some() {
                return Ok(());
            }
            ensure_no_executable(path)?;
            self.ensure_spared(path)?;
            self.0.extend(Identity::of(path).map(|it| (it, "another option writes it")));
            let target = links_from(path)?.pop().unwrap_or_default();
            let changed = if path.exists() { path } else { target.parent().unwrap_or(&target) };
            Ok(files::check_access(changed, Access::WRITE_OK)?)
        };
        check().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The word itself, and what it holds as in `--in=FILE`, `-iFILE`, `@FILE` or a shell's script.
fn names_in(word: &[u8]) -> impl Iterator<Item = &[u8]> {
    let split = |separators: &'static [u8]| word.split(|byte| separators.contains(byte));
    let parts = split(b"=").chain(split(b"'\"")).chain(split(b" \t\n'\"`;&|<>()=,:@"));
    let attached = word.strip_prefix(b"-").and_then(|rest| rest.get(1..));
    parts.chain([word]).chain(attached).filter(|name| !name.is_empty())
}

/// The path and each that a symbolic link leads on to, in canonical folders. The last may not exist.
fn links_from(path: &Path) -> io::Result<Vec<PathBuf>> {
    const MOST_LINKS: usize = 40;
    let (mut chain, mut next) = (Vec::new(), std::path::absolute(path)?);
    while chain.len() <= MOST_LINKS {
        let folder = next.parent().unwrap_or(&next).canonicalize()?;
        if !folder.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        chain.push(folder.join(next.file_name().unwrap_or_default()));
        match next.read_link() {
            Ok(target) => next = folder.join(target),
            Err(_) => return Ok(chain),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// Standard output or error, if the path leads to the same file.
fn own_stream(path: &Path) -> Option<File> {
    let identity = Identity::of(path)?;
    let streams = [Identity::of_stream(io::stdout()), Identity::of_stream(io::stderr())];
    streams.into_iter().flatten().find(|stream| stream.0 == identity).map(|stream| stream.1)
}

fn ensure_no_executable(path: &Path) -> Result<()> {
    const CODE: [&[u8]; 2] = [b"\x7fELF", b"#!"];
    const REPORTS: [&[u8]; 3] = [b"{\n  \"", b"{\"", b"<!DOCTYPE html>"];
    let Ok(found) = path.metadata() else { return Ok(()) };
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
    let is = |kinds: &[&[u8]]| kinds.iter().any(|kind| start.starts_with(kind));
    // Some file systems mark every file as executable.
    let is_marked = found.mode() & 0o111 != 0 && found.len() > 0 && !is(&REPORTS);
    ensure!(
        !is(&CODE) && !is_marked,
        "it is an executable; give the report a name of its own before the program's"
    );
    Ok(())
}

/// Has `fill` write the file, which replaces an older one only if that succeeds.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        fill(&mut out).and_then(|()| out.flush())
    };
    let written = || -> Result<()> {
        if let Some(stream) = own_stream(path) {
            return Ok(fill(&stream)?);
        }
        // A link in /proc, as behind /dev/fd/3, stands for an open file and not for its name.
        let mut chain = links_from(path)?;
        if path.exists() && !path.is_file() || chain.iter().any(|it| it.starts_with("/proc")) {
            return Ok(fill(&File::options().append(true).open(path)?)?);
        }
        // The run may have built it.
        ensure_no_executable(path)?;
        Ok(replace(&chain.pop().unwrap_or_default(), fill)?)
    };
    written().with_context(|| format!("cannot write {}", path.display()))
}

fn replace(target: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".davit-").permissions(Permissions::from_mode(0o666));
    let folder =
        target.parent().filter(|folder| files::check_access(folder, Access::WRITE_OK).is_ok());
    let draft = folder.map_or_else(|| builder.tempfile(), |folder| builder.tempfile_in(folder))?;
    if let Ok(old) = fs::metadata(target) {
        // Not every file system has permissions.
        let _ = draft.as_file().set_permissions(old.permissions());
    }
    fill(draft.as_file())?;
    // A network file system may not report a full disk until the file is synced.
    draft.as_file().sync_all()?;
    // A file may be writable but not replaceable, as when it is mounted into a container.
    draft.persist(target).map(drop).or_else(|mut refused| {
        refused.file.rewind()?;
        io::copy(&mut refused.file, &mut File::create(target)?).map(drop)
    })
}
