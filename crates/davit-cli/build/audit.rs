//! The audit library, for each kind of program that `davit run` may come across.

use std::fs;
use std::path::Path;
use std::process::Command;

/// The library's path in davit's folder. The system loader replaces the token, so a 32-bit program
/// is not given a file that it would complain of.
pub const PATH: &str = "audit/${PLATFORM}.so";
pub const SUPPRESSIONS: &str = "audit/valgrind.supp";
pub const FILES: [&str; 3] = ["audit/x86_64.so", "audit/i686.so", SUPPRESSIONS];
/// The other names that glibc has for the two platforms.
pub const ALIASES: [(&str, &str); 5] = [
    ("audit/haswell.so", "x86_64.so"),
    ("audit/xeon_phi.so", "x86_64.so"),
    ("audit/i386.so", "i686.so"),
    ("audit/i486.so", "i686.so"),
    ("audit/i586.so", "i686.so"),
];

/// Version 0 has the loader drop the library without a word.
const DECLINING: &str = "unsigned la_version(unsigned loaders) { return 0; }\n";

/// Builds `FILES` in `out`. The library answers for the names in `libraries`.
pub fn build(libraries: &[&str], out: &Path) {
    println!("cargo::rerun-if-changed=build/audit.c");
    fs::create_dir_all(out.join("audit")).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=build/valgrind.supp");
    fs::copy("build/valgrind.supp", out.join(SUPPRESSIONS)).expect("OUT_DIR is writable");
    fs::write(out.join("declining.c"), DECLINING).expect("OUT_DIR is writable");
    let cc = |output: &str| {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-fno-stack-protector"]);
        cc.args(["-Wl,--no-undefined,-z,noseparate-code", "-o"]).arg(out.join(output));
        cc
    };
    let names: Vec<_> = libraries.iter().map(|name| format!("{name:?}")).collect();
    let names = format!("-DLIBRARIES={}", names.join(","));
    crate::succeed(cc(FILES[0]).args(["build/audit.c", &names, &format!("-DSUFFIX=\"/{PATH}\"")]));
    crate::succeed(cc(FILES[1]).arg("-m32").arg(out.join("declining.c")));
}
