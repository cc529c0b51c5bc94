//! The embedded libraries, unpacked on first use into a cache folder named by their content.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

/// A second name for a library, which no folder of LLVM's has.
pub fn unique_name(soname: &str) -> String {
    format!("davit-{soname}")
}

/// The folder that holds the libraries. Any number of processes may ask at once.
pub fn folder() -> Result<PathBuf> {
    let cache = cache()?;
    let folder = cache.join(format!("lib-{CONTENT_ID}"));
    if !is_whole(&folder) {
        unpack(&folder).with_context(|| {
            format!(
                "cannot unpack the libraries into {} (set DAVIT_CACHE_DIR to a writable folder)",
                cache.display()
            )
        })?;
    }
    Ok(folder)
}

fn cache() -> Result<PathBuf> {
    let cache = davit_hal::cache_folder()
        .context("there is no home folder for the libraries; set DAVIT_CACHE_DIR")?;
    Ok(std::path::absolute(cache)?)
}

fn links() -> impl Iterator<Item = (String, &'static str)> {
    let link_names = LINKS.iter().map(|&(name, target)| (name.to_owned(), target));
    link_names.chain(SONAMES.iter().map(|&soname| (unique_name(soname), soname)))
}

/// Cleaners of cache and scratch folders remove single files.
fn is_whole(folder: &Path) -> bool {
    let has_size =
        |name, size| fs::metadata(folder.join(name)).is_ok_and(|m| m.len() == size as u64);
    FILES.iter().all(|(name, bytes)| has_size(name, bytes.len()))
        && links().all(|(name, _)| folder.join(name).exists())
}

/// Each file appears whole, by a rename, and every process writes the same bytes.
fn unpack(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let staging = tempfile::tempdir_in(folder)?;
    let publish = |name: &str| fs::rename(staging.path().join(name), folder.join(name));
    for (name, bytes) in FILES {
        let path = staging.path().join(name);
        for home in [&path, &folder.join(name)].into_iter().filter_map(|file| file.parent()) {
            fs::create_dir_all(home)?;
        }
        fs::write(&path, bytes)?;
        fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        publish(name)?;
    }
    for (name, target) in links() {
        symlink(target, staging.path().join(&name))?;
        publish(&name)?;
    }
    Ok(())
}
