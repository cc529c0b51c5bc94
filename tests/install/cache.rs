//! A cache folder that cannot be used gets a message with the way out.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use davit_testkit::{run, scratch};

use super::{AS_A_USER, shell};

#[track_caller]
fn refused(script: &str, cause: &str) {
    let folder = scratch();
    let finished = run(shell(script, &folder).env("DAVIT_CACHE_DIR", "my cache/davit"));
    let finished = finished.exited_with(1).complained(&[cause, "set DAVIT_CACHE_DIR to"]);
    assert_eq!(finished.stdout, "", "the program ran");
}

/// A script in which the cache is on a small file system of its own.
fn mounted(options: &str, then: &str) -> String {
    format!(
        r#"mkdir "my cache"
           unshare -rm bash -ec 'mount -t tmpfs -o {options} none "my cache"; {then}' "$0""#
    )
}

#[test]
fn a_blank_setting_is_unset() {
    let (folder, mut command) = (scratch(), crate::common::davit());
    command.arg("libdir").env("DAVIT_CACHE_DIR", " ").env("XDG_CACHE_HOME", folder.path());
    assert!(run(command.current_dir(&folder)).path().starts_with(folder.path().join("davit")));
}

#[test]
fn each_obstacle_is_named() {
    let start = r#""$0" run echo ran"#;
    refused(&format!("touch 'my cache'; {start}"), "my cache is a file, not a folder");
    refused(&format!("ln -s gone 'my cache'; {start}"), "my cache is a link to nothing");
    refused(&format!("mkdir -m 555 'my cache'; {AS_A_USER} {start}"), "my cache is not writable");
    refused(&mounted("ro", start), "my cache is on a read-only file system");
    refused(&mounted("noexec", start), "is mounted noexec");
    let homeless = format!("unset HOME XDG_CACHE_HOME DAVIT_CACHE_DIR; {AS_A_USER} {start}");
    refused(&homeless, "there is no home folder");
}

#[test]
fn another_users_folder_is_named() {
    // Only root can give a folder away, and only others cannot write in root's.
    let folder = scratch();
    let is_root = folder.path().metadata().unwrap().uid() == 0;
    let foreign = if is_root { folder.path() } else { "/".as_ref() };
    if is_root {
        chown(foreign, Some(12345), Some(12345)).unwrap();
    }
    let script = format!("ln -s '{}' 'my cache'; {AS_A_USER} \"$0\" libdir", foreign.display());
    refused(&script, "my cache belongs to another user");
}

#[test]
fn a_full_disk_is_left_as_it_was_and_works_once_there_is_room() {
    let script = r#""$0" run echo early || echo refused; find "my cache" -type f
                    mount -o remount,size=200m "my cache"; "$0" run echo ran"#;
    let folder = scratch();
    let mut command = shell(&mounted("size=64k", script), &folder);
    let finished = run(command.env("DAVIT_CACHE_DIR", "my cache")).ok();
    let finished = finished.complained(&["is on a file system that is full", "DAVIT_CACHE_DIR"]);
    assert_eq!(finished.stdout, "refused\nran\n");
}

#[test]
fn a_filled_cache_may_be_read_only_and_a_repair_replaces_only_what_is_damaged() {
    let folder = scratch();
    let libdir = |prefix: &str| {
        let mut command = shell(&format!("{prefix} \"$0\" libdir"), &folder);
        run(command.env("HOME", folder.path()).env("DAVIT_CACHE_DIR", "~/été")).path()
    };
    let unpacked = libdir("");
    assert!(unpacked.starts_with(folder.path().join("été")));
    assert_eq!(
        libdir(&format!("chmod -R a-w été; trap 'chmod -R u+w été' EXIT; {AS_A_USER}")),
        unpacked
    );

    let inode = || unpacked.join("libdavit_core.so").metadata().unwrap().ino();
    let (before, front) = (inode(), unpacked.join("libomptarget.so.22.1"));
    let whole = fs::read(&front).unwrap();
    fs::write(&front, "cut").unwrap();
    libdir("");
    assert!(fs::read(&front).unwrap() == whole && inode() == before);
}

#[test]
fn a_library_that_is_damaged_in_place_is_repaired() {
    let script = r#"library=$("$0" libdir)/libomptarget.so.22.1; "$0" libdir; cp -p "$library" whole
                    printf oops | dd of="$library" bs=1 seek=999 conv=notrunc
                    touch -r whole "$library"; "$0" run cmp whole "$library""#;
    let folder = scratch();
    run(shell(script, &folder).env("DAVIT_CACHE_DIR", "cache")).ok();
}

#[test]
fn a_cache_that_another_user_can_write_is_refused() {
    let folder = scratch();
    let attempt = |script: &str| run(shell(script, &folder).env("DAVIT_CACHE_DIR", "above/cache"));
    // What davit makes is private under any umask.
    attempt(r#"umask 0; "$0" run true; "$0" run true"#).ok();
    let parts = ["", "/cache", "/cache/lib-*", "/cache/lib-*/audit", "/cache/*/libdavit_core.so"];
    for part in parts {
        let script = format!(
            r#"chmod o+w above{part}; trap 'chmod o-w above{part}' EXIT; "$0" run echo ran"#
        );
        let finished = attempt(&script).exited_with(1);
        assert_eq!(finished.complained(&["writable by all users", "DAVIT_CACHE_DIR"]).stdout, "");
    }
    attempt(r#"chmod 1777 above above/cache; "$0" run true; chmod 755 above/cache"#).ok();
    attempt(&format!(r#"chmod g+w above/cache; {AS_A_USER} "$0" run true"#))
        .exited_with(1)
        .complained(&["cache is writable by its group"]);
}
