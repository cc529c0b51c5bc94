//! Link settings of the core library.

use std::env;

fn main() {
    // Its threads and fork handlers outlive any library that loaded it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdavit_core.so,-z,nodelete");
    // Loading libgcc_s would add to the start of every program; a panic unwinds only our frames.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    if env::var("OPT_LEVEL").is_ok_and(|level| level == "3") {
        let package = env::var("CARGO_MANIFEST_DIR").expect("cargo sets it");
        // The linker is named, since the user's may be mold or gold, which cannot read the script.
        println!("cargo::rustc-cdylib-link-arg=-fuse-ld=bfd");
        println!("cargo::rustc-cdylib-link-arg=-T{package}/start-up.ld");
    }
}
