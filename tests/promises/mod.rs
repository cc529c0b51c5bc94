//! Compares each public interface with its list in `promises/`, which has a line for each promise.

mod c;
mod rust;

use std::collections::BTreeSet;
use std::{env, fs};

use crate::common::davit;
use davit_testkit::{repository, run};

type Lines = BTreeSet<String>;

/// With `ADD_PROMISES` set, new lines are added to the file. No setting removes one.
fn compare(name: &str, found: &Lines) {
    let path = repository("promises").join(name);
    let promised: Lines = fs::read_to_string(&path).unwrap().lines().map(Into::into).collect();
    let list = |sign, lines: &Lines, others: &Lines| -> String {
        lines.difference(others).map(|line| format!("{sign} {line}\n")).collect()
    };
    let (broken, new) = (list('-', &promised, found), list('+', found, &promised));
    assert!(
        broken.is_empty(),
        "this change breaks what promises/{name} promises; see docs/compatibility.md\n{broken}{new}"
    );
    if env::var_os("ADD_PROMISES").is_some() {
        fs::write(path, found.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    } else {
        assert!(new.is_empty(), "if these are meant to stay for good, run `make promises`\n{new}");
    }
}

#[test]
fn the_libraries_export_what_is_promised() {
    compare("symbols.txt", &c::symbols());
}

#[test]
fn the_headers_declare_what_is_promised() {
    compare("headers.txt", &c::declarations());
}

#[test]
fn the_crate_has_what_is_promised() {
    compare("rust.txt", &rust::items());
}

#[test]
fn the_command_takes_what_is_promised() {
    let mut lines = Lines::new();
    add_command(&[], &mut lines);
    compare("command.txt", &lines);
}

/// Reads its short help, where each entry is a name, two spaces and a description.
fn add_command(path: &[&str], lines: &mut Lines) {
    let help = run(davit().args(path).arg("-h")).ok().stdout;
    let command = [&["davit"], path].concat().join(" ");
    let mut section = "";
    for line in help.lines() {
        let Some(entry) = line.strip_prefix("  ").map(str::trim) else {
            section = line;
            continue;
        };
        let name = entry.split("  ").next().unwrap();
        if section == "Commands:" && name != "help" {
            lines.insert(format!("{command} {name}"));
            add_command(&[path, &[name]].concat(), lines);
        } else if name.starts_with(['-', '<', '[']) && !name.ends_with("--help") {
            // Each stands alone, so that adding a short form or a value breaks nothing.
            lines.extend(name.split(", ").map(|form| format!("{command} {form}")));
            let values = entry.split_once("[possible values: ").map_or("", |(_, rest)| rest);
            let values = values.trim_end_matches(']').split_terminator(", ");
            lines.extend(values.map(|value| format!("{command} {name} takes {value}")));
        }
    }
}
