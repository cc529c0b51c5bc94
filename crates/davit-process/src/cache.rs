//! The folder in which davit keeps what it can make again.
#![forbid(unsafe_code)]

use std::path::{Path, PathBuf};

use crate::setting::{DAVIT_CACHE_DIR, XDG_CACHE_HOME};

/// The folder, which may not exist yet. `None` if it would be in a home folder and there is none.
pub fn folder() -> Option<PathBuf> {
    let folder =
        DAVIT_CACHE_DIR.get().unwrap_or_else(|| XDG_CACHE_HOME.get_or_default().join("davit"));
    expand_home(&folder)
}

/// Replaces a leading `~`, which a shell leaves in quotes and in `--flag=~`. `None` if that needs
/// a home folder and there is none.
pub fn expand_home(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(std::env::home_dir()?.join(rest)),
        Err(_) => Some(path.into()),
    }
}
