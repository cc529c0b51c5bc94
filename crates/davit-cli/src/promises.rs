//! Compares the command's subcommands, options and values with `promises/command.txt`.

use std::collections::BTreeSet;

use clap::{Arg, Command, CommandFactory};

#[test]
fn the_command_takes_what_is_promised() {
    let mut davit = crate::Arguments::command();
    davit.build();
    let mut lines = BTreeSet::new();
    add_command("davit", &davit, &mut lines);
    davit_testkit::assert_promised("command.txt", &lines);
}

/// Each spelling and value has a line of its own, so that adding one breaks nothing.
fn add_command(path: &str, command: &Command, lines: &mut BTreeSet<String>) {
    let is_ours = |argument: &&Arg| !argument.is_hide_set() && argument.get_id() != "help";
    for argument in command.get_arguments().filter(is_ours) {
        lines.insert(format!("{path} {argument}"));
        lines.extend(argument.get_short().map(|letter| format!("{path} -{letter}")));
        let values = argument.get_possible_values().into_iter().filter(|it| !it.is_hide_set());
        lines.extend(values.map(|it| format!("{path} {argument} takes {}", it.get_name())));
    }
    for inner in command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help")
    {
        let path = format!("{path} {}", inner.get_name());
        add_command(&path, inner, lines);
        lines.insert(path);
    }
}
