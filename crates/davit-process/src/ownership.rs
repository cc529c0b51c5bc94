//! Whether another user could change a file. Code from the cache is run, so none must be able to.

use std::ffi::CStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Says how a user other than this one and root can change the file or folder, if one can.
pub fn exposure(path: &Path, found: &Metadata) -> Option<String> {
    foreign_owner(path, found).or_else(|| {
        let group = found.gid();
        if found.mode() & libc::S_IWOTH != 0 {
            Some(format!("{} is writable by all users", path.display()))
        } else if found.mode() & libc::S_IWGRP != 0 && !is_private_group(group, user()) {
            Some(format!("{} is writable by its group (gid {group})", path.display()))
        } else {
            None
        }
    })
}

/// The same for a folder that may not exist yet, and for those above it in which anyone could
/// put another in its place. In a sticky folder such as /tmp, others can only add entries, so that
/// passes, and the caller must look at the entries that it uses.
pub fn folder_exposure(folder: &Path) -> Option<String> {
    let is_sticky = |found: &Metadata| found.mode() & libc::S_ISVTX != 0;
    let link = folder.symlink_metadata().ok().and_then(|found| foreign_owner(folder, &found));
    let own = folder.metadata().ok().and_then(|found| {
        if is_sticky(&found) { foreign_owner(folder, &found) } else { exposure(folder, &found) }
    });
    let is_open = |it: Metadata| it.is_dir() && it.mode() & libc::S_IWOTH != 0 && !is_sticky(&it);
    link.or(own).or_else(|| {
        let open = folder.ancestors().skip(1).find(|above| above.metadata().is_ok_and(is_open))?;
        Some(format!("{} is writable by all users", open.display()))
    })
}

fn user() -> libc::uid_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::geteuid() }
}

fn foreign_owner(path: &Path, found: &Metadata) -> Option<String> {
    (![0, user()].contains(&found.uid()))
        .then(|| format!("{} belongs to another user (uid {})", path.display(), found.uid()))
}

/// Many systems give each user a group of their own, and a umask that lets it write.
fn is_private_group(group: libc::gid_t, user: libc::uid_t) -> bool {
    const BYTES: usize = 4096;
    let [mut user_text, mut group_text] = [[0; BYTES]; 2];
    // SAFETY: zeros are valid entries. One that is found points into its text, which outlives it.
    unsafe {
        let (mut account, mut entry) = std::mem::zeroed::<(libc::passwd, libc::group)>();
        let (mut has_account, mut has_entry) = (std::ptr::null_mut(), std::ptr::null_mut());
        libc::getpwuid_r(user, &mut account, user_text.as_mut_ptr(), BYTES, &mut has_account);
        libc::getgrgid_r(group, &mut entry, group_text.as_mut_ptr(), BYTES, &mut has_entry);
        // Containers put arbitrary users in root's group.
        group != 0
            && !has_account.is_null()
            && !has_entry.is_null()
            && account.pw_gid == group
            && CStr::from_ptr(account.pw_name) == CStr::from_ptr(entry.gr_name)
            && (*entry.gr_mem).is_null()
    }
}
