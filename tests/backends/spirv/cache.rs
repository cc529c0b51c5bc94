//! The cache of built programs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::*;

/// A rebuilt entry is a new file.
fn entries(cache: &Path) -> Vec<(PathBuf, u64)> {
    let files = fs::read_dir(cache.join("programs")).unwrap().map(|entry| entry.unwrap());
    files.map(|file| (file.path(), file.metadata().unwrap().ino())).collect()
}

fn bump_once() {
    assert_eq!(bump(&load(&image("kernels.cl")).unwrap()), Ok(13));
}

fn load_and_run(driver: Driver, cache: &Path) {
    driver.test_with(|command| _ = command.env("DAVIT_CACHE_DIR", cache), bump_once);
}

#[test]
fn a_program_is_built_once_and_again_if_its_entry_is_damaged() {
    for driver in Driver::ALL {
        let folder = davit_testkit::scratch();
        let cache = folder.path().join("my caché");
        load_and_run(driver, &cache);
        if Driver::is_running() {
            continue;
        }
        let first = entries(&cache);
        load_and_run(driver, &cache);
        assert_eq!((first.len(), &entries(&cache)), (1, &first));

        let mut damaged = fs::read(&first[0].0).unwrap();
        damaged.iter_mut().rev().take(1000).for_each(|byte| *byte ^= 0x55);
        fs::write(&first[0].0, &damaged).unwrap();
        load_and_run(driver, &cache);
        assert_ne!(fs::read(&first[0].0).unwrap(), damaged);
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    Driver::ALL.into_iter().for_each(|driver| load_and_run(driver, "/dev/null/cache".as_ref()));
}

#[test]
fn each_driver_version_has_its_own_entry() {
    let cache = davit_testkit::scratch();
    load_and_run(Driver::LevelZero, cache.path());
    load_and_run(Driver::OldLevelZeroDriver, cache.path());
    assert!(Driver::is_running() || entries(cache.path()).len() == 2);
}

/// Ranks that build at once would otherwise mix kernels that disagree on where the variables are.
#[test]
fn pocl_files_each_build_apart() {
    let pocl = davit_testkit::scratch();
    for _ in 0..2 {
        let own = davit_testkit::scratch();
        let settings = [("DAVIT_CACHE_DIR", own.path()), ("POCL_CACHE_DIR", pocl.path())];
        Driver::Pocl.test_with(|command| _ = command.envs(settings), bump_once);
    }
    let children = |path: PathBuf| fs::read_dir(path).into_iter().flatten().flatten();
    let builds = children(pocl.path().into()).flat_map(|it| children(it.path()));
    assert!(
        Driver::is_running() || builds.filter(|it| it.path().join("bump").exists()).count() == 2
    );
}
