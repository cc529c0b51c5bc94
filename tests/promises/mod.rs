//! Compares the libraries, the headers and the crate with their lists in `promises/`. The command's
//! own test is in `crates/davit-cli/src/promises.rs`, where its grammar can be walked.

mod c;
mod rust;

use davit_testkit::assert_promised;

type Lines = std::collections::BTreeSet<String>;

#[test]
fn the_libraries_export_what_is_promised() {
    assert_promised("symbols.txt", &c::symbols());
}

#[test]
fn the_headers_declare_what_is_promised() {
    assert_promised("headers.txt", &c::declarations());
}

#[test]
fn the_crate_has_what_is_promised() {
    assert_promised("rust.txt", &rust::items());
}
