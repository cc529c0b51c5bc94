//! Compares a public interface with its list in `promises/`, which has a line for each promise.

use std::collections::BTreeSet;
use std::{env, fs};

use crate::repository;

/// Asserts that the interface has exactly the lines of its list. With `ADD_PROMISES` set, new lines
/// are added to the list instead. No setting removes one.
#[track_caller]
pub fn assert_promised(list: &str, found: &BTreeSet<String>) {
    let path = repository("promises").join(list);
    let text = fs::read_to_string(&path).expect("the list exists");
    let promised: BTreeSet<_> = text.lines().map(String::from).collect();
    let broken: String = promised.difference(found).map(|line| format!("- {line}\n")).collect();
    let new: String = found.difference(&promised).map(|line| format!("+ {line}\n")).collect();
    assert!(
        broken.is_empty(),
        "this change breaks promises/{list}; see docs/contributing/interfaces.md\n{broken}{new}"
    );
    if env::var_os("ADD_PROMISES").is_some() {
        let text: String = found.iter().map(|line| format!("{line}\n")).collect();
        fs::write(path, text).expect("the list is writable");
    } else {
        assert!(new.is_empty(), "if these are meant to stay for good, run `make promises`\n{new}");
    }
}
