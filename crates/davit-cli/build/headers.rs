//! The C headers, which are unpacked beside the libraries.

use std::fs;
use std::path::Path;

/// Copies the workspace's `include` folder into `out`, and gives the files' paths from there.
pub fn copy(workspace: &Path, out: &Path) -> Vec<String> {
    println!("cargo::rerun-if-changed={}", workspace.join("include").display());
    let (mut folders, mut files) = (vec![String::from("include")], Vec::new());
    while let Some(folder) = folders.pop() {
        fs::create_dir_all(out.join(&folder)).expect("OUT_DIR is writable");
        for entry in workspace.join(&folder).read_dir().expect("the headers are readable") {
            let entry = entry.expect("the headers are readable");
            let name = format!("{folder}/{}", entry.file_name().display());
            if entry.path().is_dir() {
                folders.push(name);
            } else {
                fs::copy(entry.path(), out.join(&name)).expect("OUT_DIR is writable");
                files.push(name);
            }
        }
    }
    files.sort();
    files
}
