//! Builds the shared libraries, and writes the list by which the command embeds them.

mod audit;
mod front;
mod headers;

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use front::Front;

const TRIPLE: &str = "x86_64-unknown-linux-gnu";
const CORE: &str = "libdavit_core.so";

/// The libraries that programs name. Each only jumps into the core.
const FRONTS: &[Front] = &[
    Front {
        soname: "libomptarget.so.22.1",
        exports: "omptarget.txt",
        link_name: Some("libomptarget.so"),
    },
    Front { soname: "libomptarget.so.18.1", exports: "omptarget.txt", link_name: None },
    Front { soname: "libomptarget.so.19.1", exports: "omptarget.txt", link_name: None },
    Front { soname: "libomptarget.so.20.1", exports: "omptarget.txt", link_name: None },
    Front { soname: "libomptarget.so.21.1", exports: "omptarget.txt", link_name: None },
    Front { soname: "libomptarget.so.23.1", exports: "omptarget.txt", link_name: None },
    Front {
        soname: "libLLVMOffload.so.22.1",
        exports: "offload.txt",
        link_name: Some("libLLVMOffload.so"),
    },
    Front { soname: "libLLVMOffload.so.23.1", exports: "offload23.txt", link_name: None },
    Front { soname: "libdavit_hooks.so", exports: "hooks.txt", link_name: None },
];

fn main() {
    let triple = env::var("TARGET").expect("cargo sets TARGET");
    if triple != TRIPLE {
        return println!("cargo::error=the davit command can be built only for {TRIPLE}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // Read at run time: cargo reuses this script when the checkout is copied with its build folder.
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it"));
    let workspace = package.join("../..");
    // clippy runs nothing, so it need not wait for the libraries.
    if cfg!(clippy) {
        println!("cargo::rerun-if-changed=build");
        return write_list(&out, &[], &[]);
    }
    fs::copy(build_core(&workspace, &out), out.join(CORE)).expect("the core was built");

    let mut files = vec![CORE];
    let mut links = Vec::new();
    for front in FRONTS {
        front.link(&workspace.join("crates/davit-capi/exports"), &out, CORE);
        files.push(front.soname);
        links.extend(front.link_name.map(|name| (name, front.soname)));
    }

    audit::build(&[files.clone(), link_names()].concat(), &out);
    files.extend(audit::FILES);
    links.extend(audit::ALIASES);

    let headers = headers::copy(&workspace, &out);
    files.extend(headers.iter().map(String::as_str));
    write_list(&out, &files, &links);
}

fn link_names() -> Vec<&'static str> {
    FRONTS.iter().filter_map(|front| front.link_name).collect()
}

/// Writes the Rust source that embeds the files, which are in `out`, and names the links to them.
fn write_list(out: &Path, files: &[&str], links: &[(&str, &str)]) {
    let mut hasher = DefaultHasher::new();
    links.hash(&mut hasher);
    let mut list = String::from("const FILES: &[(&str, &[u8])] = &[");
    for name in files {
        let path = out.join(name);
        (name, fs::read(&path).expect("the library was built")).hash(&mut hasher);
        write!(list, "({name:?}, include_bytes!({path:?})),").expect("a string grows");
    }
    let sonames: Vec<_> = FRONTS.iter().map(|front| front.soname).collect();
    let link_names = link_names();
    let list = format!(
        "{list}];\nconst LINKS: &[(&str, &str)] = &{links:?};\n\
         pub const LINK_NAMES: &[&str] = &{link_names:?};\n\
         pub const CORE: &str = {CORE:?};\npub const AUDIT: &str = {:?};\n\
         pub const SUPPRESSIONS: &str = {:?};\n\
         pub const SONAMES: &[&str] = &{sonames:?};\nconst CONTENT_ID: &str = \"{:016x}\";\n",
        audit::PATH,
        audit::SUPPRESSIONS,
        hasher.finish()
    );
    fs::write(out.join("libraries.rs"), list).expect("OUT_DIR is writable");
}

/// A nested build, since cargo cannot yet make one package depend on another's cdylib.
fn build_core(workspace: &Path, out: &Path) -> PathBuf {
    for entry in workspace.join("crates").read_dir().expect("the workspace has crates") {
        let path = entry.expect("the folder is readable").path();
        if !path.ends_with("davit-cli") {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    for manifest in ["Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(manifest).display());
    }
    println!("cargo::rerun-if-env-changed=CARGO_PROFILE_RUNTIME_LTO");

    let is_release = env::var("PROFILE").is_ok_and(|profile| profile == "release");
    let profile = if is_release { "runtime" } else { "runtime-dev" };

    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out.
    let target = out.ancestors().nth(4).expect("OUT_DIR is in a target folder").join("embedded");
    succeed(
        Command::new(env::var_os("CARGO").expect("cargo sets CARGO"))
            .args(["build", "--locked", "--package", "davit-capi", "--profile", profile])
            // All three are given, since the user's settings would otherwise move the result, or
            // have this build wait for the lock of the outer one.
            .args(["--target", TRIPLE, "--target-dir"])
            .arg(&target)
            .env("CARGO_BUILD_BUILD_DIR", &target)
            .current_dir(workspace)
            .env_remove("RUSTC_WORKSPACE_WRAPPER"),
    );
    target.join(TRIPLE).join(profile).join(CORE)
}

fn succeed(command: &mut Command) {
    let status = command.status().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    assert!(status.success(), "{command:?} ended with {status}");
}
