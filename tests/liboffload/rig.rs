//! Builds and runs a program that uses the C API.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use davit_testkit::{TempDir, compiler, limited, llvm, scratch};

use crate::common::{libdir, library_flags};

pub fn llvm_header() -> PathBuf {
    llvm("include/offload/OffloadAPI.h")
}

/// Builds `./program` against the header, and the source's `LIB` part as an image beside it.
pub fn build(source: &Path, header: &Path, libraries: &Path) -> TempDir {
    let folder = scratch();
    let cc = || {
        let mut cc = compiler(source);
        cc.arg("-I").arg(header.parent().unwrap()).arg("-I").arg(libdir().join("include"));
        // valgrind cannot read all of clang's DWARF 5.
        cc.arg("-gdwarf-4").current_dir(&folder);
        cc
    };
    let link = ["-Wl,--as-needed", "-lLLVMOffload", "-lomptarget", "-o", "program"];
    let mut found_there = OsString::from("-Wl,-rpath-link=");
    found_there.push(libraries);
    davit_testkit::build(cc().arg("-L").arg(libraries).arg(found_there).args(link));
    if let Some(flags) = library_flags(source) {
        davit_testkit::build(cc().args(flags));
    }
    folder
}

pub fn program(folder: &TempDir) -> Command {
    let mut command = limited("./program");
    command.current_dir(folder).env("LD_LIBRARY_PATH", libdir());
    command
}
