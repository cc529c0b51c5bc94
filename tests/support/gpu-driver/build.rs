//! LLVM's plugin closes the driver at exit, while the engine's threads may still be running.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
