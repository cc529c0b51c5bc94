//! The embedded libraries and headers, and the folder in which programs find them.
//!
//! That folder is named by its content, so a file in it is never replaced while a program uses it.
//! It is in the command's own prefix if `davit install` put it there, and otherwise in the cache.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use davit_process::ownership;
use rustix::fs::Access;

use crate::files::{self, Content};

include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

/// Where a prefix keeps the folder of each version.
pub const IN_PREFIX: &str = "lib/davit";
/// The link there to the folder that was installed last.
pub const CURRENT: &str = "current";
/// A file in a cached folder that is written when the others are found whole.
const VERIFIED: &str = ".verified";
/// The system loader or the linker takes these for something other than a part of a path.
pub const SEPARATORS: &[u8] = b":;$,";

/// Whether the path has one of these separators in it.
pub fn has_any(path: &Path, separators: &[u8]) -> bool {
    path.as_os_str().as_bytes().iter().any(|byte| separators.contains(byte))
}

/// The name of this build's folder.
pub fn folder_name() -> String {
    format!("lib-{CONTENT_ID}")
}

/// The folder that holds this build's libraries. Any number of processes may ask at once.
pub fn folder() -> Result<PathBuf> {
    installed().map_or_else(cached, Ok)
}

/// Like [`folder`], but through the prefix's `current` link if there is one. A path that users keep,
/// such as an RPATH, then survives an upgrade.
pub fn lasting_folder() -> Result<PathBuf> {
    let folder = folder()?;
    let link = folder.with_file_name(CURRENT);
    Ok(if Content::Link(folder_name().into()).is_at(&link) { link } else { folder })
}

/// The folder in the prefix of this command, if it has a usable one.
pub fn installed() -> Option<PathBuf> {
    let folder = env::current_exe().ok()?.parent()?.parent()?.join(IN_PREFIX).join(folder_name());
    (!has_any(&folder, SEPARATORS) && is_whole(&folder) && is_loadable(&folder)).then_some(folder)
}

/// The cache folder, which may not exist yet.
pub fn cache() -> Result<PathBuf> {
    let cache = davit_process::cache::folder().context(
        "there is no home folder to hold davit's libraries; \
         set DAVIT_CACHE_DIR to a writable folder",
    )?;
    Ok(std::path::absolute(cache)?)
}

fn cached() -> Result<PathBuf> {
    const WAY_OUT: &str = "or use a davit that `davit install` has put in a prefix";
    let cache = cache()?;
    let folder = cache.join(folder_name());
    let ensure_private = || match exposure(&cache, &folder) {
        Some(how) => Err(anyhow!(
            "will not run libraries that another user can change: {how}; \
             take that right away, or set DAVIT_CACHE_DIR to a folder of your own, {WAY_OUT}"
        )),
        None => Ok(()),
    };
    ensure_private()?;
    if !is_unchanged(&folder) {
        unpack(&folder).map_err(|cause| {
            anyhow!(
                "cannot unpack the libraries into {}: {}; \
                 set DAVIT_CACHE_DIR to a writable folder, {WAY_OUT}",
                cache.display(),
                files::obstacle(&folder, &cause)
            )
        })?;
        // Another user may have made the folder meanwhile.
        ensure_private()?;
        // In a read-only cache, the next run just compares the files again.
        let _ = fs::write(folder.join(VERIFIED), CONTENT_ID);
    }
    // The loader only warns of an audit library that it cannot load, and goes on with LLVM's.
    ensure!(
        is_loadable(&folder),
        "cannot load the libraries in {}: their file system is mounted noexec, or they have lost \
         their permissions; set DAVIT_CACHE_DIR to another folder, {WAY_OUT}",
        folder.display()
    );
    Ok(folder)
}

/// Loads the libraries into this process, for device images that import from them.
pub fn load() -> Result<()> {
    let folder = folder()?;
    for soname in SONAMES.iter().filter(|soname| soname.starts_with("libomptarget")) {
        let path = CString::new(folder.join(soname).as_os_str().as_bytes())?;
        // SAFETY: the library is our own, and the loader's message lasts until its next call.
        unsafe {
            if libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL).is_null() {
                bail!("{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
            }
        }
    }
    Ok(())
}

/// Each library and header, by its path in the folder.
pub fn files() -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().copied()
}

fn contents() -> impl Iterator<Item = (String, Content<'static>)> {
    let files = files().map(|(name, bytes)| {
        let kind = if name.contains(".so") { Content::Executable } else { Content::Data };
        (name.to_owned(), kind(bytes))
    });
    files.chain(LINKS.iter().map(|&(name, target)| (name.into(), Content::Link(target.into()))))
}

/// How another user can change the libraries in a folder of the cache, if one can.
fn exposure(cache: &Path, folder: &Path) -> Option<String> {
    let names = files().flat_map(|(name, _)| Path::new(name).ancestors());
    let paths = names.collect::<BTreeSet<_>>().into_iter().map(|name| folder.join(name));
    ownership::folder_exposure(cache)
        .or_else(|| ownership::folder_exposure(folder))
        .or_else(|| { paths }.find_map(|path| ownership::exposure(&path, &path.metadata().ok()?)))
}

/// Whether nothing has touched the files since they were last compared with ours, which would take
/// too long at every start. Any write moves a file's change time, and no call sets that back.
fn is_unchanged(folder: &Path) -> bool {
    let changed = |name: &str| {
        fs::symlink_metadata(folder.join(name)).ok().map(|it| (it.ctime(), it.ctime_nsec()))
    };
    let Some(verified) = changed(VERIFIED) else { return false };
    contents().all(|(name, _)| changed(&name).is_some_and(|time| time < verified))
}

/// Whether no file is missing or cut short. `davit doctor` compares their contents.
fn is_whole(folder: &Path) -> bool {
    contents().all(|(name, content)| {
        fs::metadata(folder.join(name)).is_ok_and(|found| match content {
            Content::Data(bytes) | Content::Executable(bytes) => found.len() == bytes.len() as u64,
            Content::Link(_) => true,
        })
    })
}

fn is_loadable(folder: &Path) -> bool {
    let may_load = |name: &&str| {
        files::check_access(&folder.join(name), Access::READ_OK | Access::EXEC_OK).is_ok()
    };
    [CORE].iter().chain(SONAMES).all(may_load)
}

/// Writes what is missing or damaged.
pub fn unpack(folder: &Path) -> io::Result<()> {
    for (name, content) in contents() {
        let path = folder.join(name);
        if content.is_at(&path) {
            continue;
        }
        // Another process may have come first. Over NFS, replacing its file would take that from
        // under the programs of other machines.
        if let Err(refused) = content.stage(&path)?.persist_noclobber(&path)
            && !content.is_at(&path)
        {
            refused.path.persist(&path)?;
        }
    }
    Ok(())
}
