//! Builds the suite's kernels for the CPU device. Other devices' images are prebuilt.

use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::rerun-if-changed=../../include");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for name in ["compute", "symbols", "rpc"] {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-s", "-shared", "-fPIC", "-I../../include"]);
        cc.arg(format!("kernels/{name}.c")).arg("-o").arg(out.join(format!("{name}.so")));
        assert!(cc.status().expect("cc is installed").success(), "{cc:?} failed");
    }
}
