//! Writing files that other processes may be using: each appears whole, by a rename.

use std::fs::{self, Permissions};
use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use tempfile::{Builder, TempPath};

/// What a path should hold.
pub enum Content<'a> {
    Data(&'a [u8]),
    Executable(&'a [u8]),
    Link(PathBuf),
}

impl Content<'_> {
    /// Whether the path holds it already.
    pub fn is_at(&self, path: &Path) -> bool {
        match self {
            Self::Data(bytes) | Self::Executable(bytes) => {
                path.is_file() && fs::read(path).is_ok_and(|found| found == *bytes)
            }
            Self::Link(target) => path.read_link().is_ok_and(|found| found == *target),
        }
    }

    /// Writes it beside the path, under a name that is removed unless it is persisted.
    pub fn stage(&self, path: &Path) -> io::Result<TempPath> {
        let folder = path.parent().unwrap_or(path);
        fs::DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
        let (bytes, mode) = match self {
            Self::Data(bytes) => (bytes, 0o644),
            Self::Executable(bytes) => (bytes, 0o755),
            Self::Link(target) => {
                let link = Builder::new().make_in(folder, |name| symlink(target, name))?;
                return Ok(link.into_temp_path());
            }
        };
        let mut new = fs::File::options();
        new.write(true).create_new(true).mode(0o600);
        // Made this way, an error is the system's own and does not name the temporary file.
        let (mut file, name) = Builder::new().make_in(folder, |name| new.open(name))?.into_parts();
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        // A network file system may not report a full disk until the file is synced.
        file.sync_all()?;
        Ok(name)
    }
}

/// Whether this user has the permissions. On a file system that is mounted `noexec`, no file has
/// `EXEC_OK`.
pub fn check_access(path: &Path, permissions: Access) -> io::Result<()> {
    Ok(rustix::fs::access(path, permissions)?)
}

/// The path, or the nearest of its parents that exists.
pub fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(path)
}

/// Why something could not be written in a folder, in terms of what is in the way.
pub fn obstacle(folder: &Path, cause: &io::Error) -> String {
    let nearest = nearest_existing(folder);
    let user = rustix::process::geteuid().as_raw();
    let what = match (nearest.metadata(), cause.kind()) {
        (Err(_), _) if nearest.is_symlink() => "is a link to nothing".into(),
        (Ok(found), _) if !found.is_dir() => "is a file, not a folder".into(),
        (_, ReadOnlyFilesystem) => "is on a read-only file system".into(),
        (_, StorageFull) => "is on a file system that is full".into(),
        (_, QuotaExceeded) => "is on a file system where your quota is used up".into(),
        (Ok(found), PermissionDenied) if found.uid() != user => {
            format!("belongs to another user (uid {}), and you may not write there", found.uid())
        }
        (_, PermissionDenied) => "is not writable".into(),
        _ => return cause.to_string(),
    };
    format!("{} {what}", nearest.display())
}
