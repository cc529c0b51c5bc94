//! What the tests of the `davit` command share.
#![allow(dead_code, reason = "each test file uses a part")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use davit_testkit::{limited, run};

/// The `davit` command, under a time limit, with its cache in the build folder.
pub fn davit() -> Command {
    let mut command = limited(env!("CARGO_BIN_EXE_davit"));
    command.env("DAVIT_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    command
}

/// The folder that holds davit's libraries.
pub fn libdir() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| run(davit().arg("libdir")).path())
}
