//! The `davit` command: it runs programs on the runtime, and writes the reports of the tools.
//!
//! The runtime's shared libraries are embedded in it (see `build/` and [`libraries`]), so that
//! `cargo install` gives the whole product. Each subcommand has a module of its own.
//!
//! - A program under the command behaves as it would alone: same streams, signals and exit status.
//! - Files are replaced only by a rename, since other ranks and running programs may be using them.
//! - An error is one line of the form `WHAT; HOW TO FIX IT`, which `davit doctor` relies on.

mod check;
mod compile;
mod completions;
mod devices;
mod display;
mod doctor;
mod dwarf;
mod executable;
mod files;
mod install;
mod job;
mod libraries;
mod output;
mod profile;
#[cfg(test)]
mod promises;
mod record;
mod replay;
mod run;
mod selftest;
mod supervise;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static HEAP: davit_worker::Heap = davit_worker::Heap;

/// Runs OpenMP offload programs on the davit runtime.
#[derive(Parser)]
#[command(name = "davit", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program on davit instead of LLVM's offload runtime
    Run(run::Options),
    /// Compile and link C for the CPU device and davit, with $CC or the newest clang
    Cc(compile::Options),
    /// The same for C++, with $CXX or the newest clang++
    #[command(name = "c++")]
    Cxx(compile::Options),
    /// The same for Fortran, with $FC or the newest flang
    Fortran(compile::Options),
    /// Print the flags that those commands add, for build systems
    Flags(compile::FlagsOptions),
    /// Run a program and report the mapping mistakes that a GPU would punish
    Check(check::Options),
    #[command(name = davit_check::WORKER, hide = true)]
    CheckWorker(check::WorkerOptions),
    /// Run a program, then show where its offload time went and what was wasted
    Profile(profile::Options),
    /// Run a program, and save its kernel launches
    Record(record::Options),
    /// Run saved kernel launches without their program, to check or tune them
    Replay(replay::Options),
    /// Print the folder that holds davit's libraries, for -L and LD_LIBRARY_PATH
    Libdir,
    /// List the devices, and why a platform has none
    Devices(devices::Options),
    /// Check that each device copies, launches and calls the host correctly
    Selftest(selftest::Options),
    /// Say what davit finds on this machine and in a program, and what is wrong
    Doctor(doctor::Options),
    /// Lay out the command, libraries, headers, and pkg-config and CMake files under a prefix
    Install(install::Options),
    /// Print the script that completes davit's commands in a shell
    Completions(completions::Options),
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Run(options) => return run::run(options),
        Command::Profile(options) => return profile::run(&options),
        Command::Record(options) => return record::run(options),
        Command::Replay(options) => return replay::run(&options),
        Command::Selftest(options) => return selftest::run(&options),
        Command::Cc(options) => return compile::compile(compile::Language::C, options),
        Command::Cxx(options) => return compile::compile(compile::Language::Cxx, options),
        Command::Fortran(options) => return compile::compile(compile::Language::Fortran, options),
        Command::Flags(options) => compile::print_flags(&options)?,
        Command::Check(options) => return check::check(&options),
        Command::CheckWorker(options) => check::work(options)?,
        Command::Libdir => {
            let folder = libraries::lasting_folder()?;
            io::stdout().write_all(&[folder.as_os_str().as_bytes(), b"\n"].concat())?;
        }
        Command::Doctor(options) => return doctor::run(&options),
        Command::Install(options) => install::install(&options)?,
        Command::Completions(options) => completions::print(&options)?,
        Command::Devices(options) => devices::print(&options)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Whoever was reading the output has gone, which needs no message.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    compile::act_as_linker().unwrap_or_else(|| execute(Arguments::parse().command)).unwrap_or_else(
        |error| {
            if !is_broken_pipe(&error) {
                eprintln!("davit: error: {error:#}");
            }
            ExitCode::from(error.downcast_ref().map_or(1, run::CannotStart::exit_code))
        },
    )
}
