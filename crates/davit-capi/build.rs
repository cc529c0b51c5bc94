//! Link settings of the core library.

fn main() {
    // Its threads and fork handlers outlive any library that loaded it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdavit_core.so,-z,nodelete");
}
