//! Link settings of the core library.

fn main() {
    // Its threads and fork handlers outlive any library that loaded it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdavit_core.so,-z,nodelete");
    // Loading libgcc_s would add to the start of every program; a panic unwinds only our frames.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
}
