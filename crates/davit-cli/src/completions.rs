//! `davit completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Command, CommandFactory, ValueHint};
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Options {
    /// The shell that the script is for
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn print(options: &Options) -> Result<()> {
    Ok(io::stdout().write_all(&script(options.shell))?)
}

pub fn script(shell: Shell) -> Vec<u8> {
    // The generators offer hidden subcommands too.
    let whole = crate::Arguments::command();
    let shown = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = Command::new("davit")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(shown.map(|command| command.mut_args(with_hint)));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "davit", &mut script);
    script
}

fn with_hint(argument: clap::Arg) -> clap::Arg {
    let is_program = argument.get_value_names().is_some_and(|names| names == ["PROGRAM"]);
    match argument.is_trailing_var_arg_set() {
        true if is_program => argument.value_hint(ValueHint::CommandWithArguments),
        true => argument.value_hint(ValueHint::AnyPath),
        false => argument,
    }
}
