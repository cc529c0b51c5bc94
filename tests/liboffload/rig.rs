//! Builds and runs a program that uses the C API.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use davit_testkit::{Release, TempDir, compiler, limited, llvm, scratch};

use crate::common::{libdir, library_flags};

/// A header, and the library that a program which includes it is linked with.
#[derive(Clone)]
pub struct Interface {
    pub release: u32,
    pub header: PathBuf,
    libraries: PathBuf,
}

impl Interface {
    pub fn ours(release: u32) -> Self {
        Self {
            release,
            header: libdir().join("include/offload/OffloadAPI.h"),
            libraries: libdir().into(),
        }
    }

    pub fn llvm_22() -> Self {
        Self { release: 22, header: llvm("include/offload/OffloadAPI.h"), libraries: llvm("lib") }
    }

    /// LLVM's own header, which only `make test-compilers` installs.
    pub fn llvm_23() -> Self {
        Self {
            header: Release::OnRequest(23).path("include/offload/OffloadAPI.h"),
            ..Self::ours(23)
        }
    }

    pub fn choice(&self) -> String {
        format!("-DDAVIT_OFFLOAD_RELEASE={}", self.release)
    }

    pub fn soname(&self) -> String {
        format!("libLLVMOffload.so.{}.1", self.release)
    }
}

/// Builds `./program` against the header, and the source's `LIB` part as an image beside it.
pub fn build(source: &Path, interface: &Interface) -> TempDir {
    let (folder, Interface { header, libraries, .. }) = (scratch(), interface);
    let cc = || {
        let mut cc = compiler(source);
        cc.arg("-I").arg(header.parent().unwrap()).arg("-I").arg(libdir().join("include"));
        // valgrind cannot read all of clang's DWARF 5.
        cc.arg(interface.choice()).arg("-gdwarf-4").current_dir(&folder);
        cc
    };
    let link =
        ["-Wl,--as-needed", &format!("-l:{}", interface.soname()), "-lomptarget", "-o", "program"];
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
