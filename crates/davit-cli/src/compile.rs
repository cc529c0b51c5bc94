//! `davit cc`, `c++`, `fortran` and `flags`: the user's compiler, with the flags that build for the
//! CPU device and link to davit.

mod device_link;
mod find;
mod instrument;
mod spirv;

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
pub use find::{Compiler, Language};

use crate::libraries;

/// Or the optimizer calls copies of the device's functions that have no symbol, which no profiler can name.
const NAMED_FUNCTIONS: [&str; 6] = [
    "--start-no-unused-arguments",
    "-Xclang",
    "-mllvm",
    "-Xclang",
    "-openmp-opt-disable-internalization",
    "--end-no-unused-arguments",
];

#[derive(clap::Args)]
pub struct Options {
    /// Have host and device code report every access, for `davit check`
    #[arg(long)]
    instrument: bool,
    /// The compiler's own arguments
    #[arg(value_name = "ARGUMENT", trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct FlagsOptions {
    /// The compiler that the flags are for
    #[arg(value_enum, default_value_t = Language::C, ignore_case = true)]
    language: Language,
    /// Leave out the flags that only linking needs
    #[arg(long)]
    compile: bool,
    /// Have host and device code report every access, for `davit check`
    #[arg(long)]
    instrument: bool,
}

/// `None` unless a compiler has started this process in place of a linker.
pub fn act_as_linker() -> Option<Result<ExitCode>> {
    device_link::act_as_linker().or_else(spirv::act_as_linker)
}

/// Replaces this process with the compiler. The user's arguments come last, so that they override ours.
pub fn compile(language: Language, options: Options) -> Result<ExitCode> {
    let Options { instrument, mut arguments } = options;
    // A build system puts its flags in any order.
    let is_instrumented =
        instrument | (arguments.extract_if(.., |it| it == instrument::FLAG).count() > 0);
    let is_for_spirv = arguments.extract_if(.., |it| it == spirv::FLAG).count() > 0;
    let compiler = Compiler::find(language)?;
    let words = with_response_files(&arguments);
    let has_own_target = words.iter().any(|word| {
        [&b"-fopenmp-targets="[..], b"--offload-arch=", b"--offload-targets="]
            .iter()
            .any(|flag| word.as_bytes().starts_with(flag))
    });
    let is_for_cpu = !has_own_target && !is_for_spirv;
    let mut command = compiler.command();
    command.args(compile_flags(&compiler, is_for_cpu));
    if is_for_cpu && language != Language::Fortran {
        command.args(NAMED_FUNCTIONS);
    }
    if is_for_spirv {
        ensure!(
            !has_own_target && !is_instrumented,
            "{} cannot be combined with another target or with {}",
            spirv::FLAG,
            instrument::FLAG
        );
        // They come last, since debug information changes the code that davit must understand.
        arguments.extend(spirv::compile_flags(&compiler)?.map(Into::into));
    }
    if is_instrumented && language != Language::Fortran {
        command.args(instrument::clang_flags());
    }
    if links(&words) {
        command.args(link_flags(&compiler)?);
        command.args(is_instrumented.then(instrument::link_flags).into_iter().flatten());
        if is_for_cpu {
            device_link::add_flags(&compiler, &words, &mut command)?;
        }
    }
    command.args(arguments);
    if is_for_spirv && links(&words) {
        return spirv::run_link(&compiler, command);
    }
    if is_instrumented && language == Language::Fortran {
        return instrument::run_flang(&compiler, command);
    }
    let cause = command.exec();
    Err(cause).with_context(|| format!("cannot run {}", compiler.name()))
}

/// Prints the flags on one line, quoted as a shell needs them.
pub fn print_flags(options: &FlagsOptions) -> Result<()> {
    let compiler = Compiler::find(options.language)?;
    let mut flags = compile_flags(&compiler, true);
    if options.instrument {
        ensure!(
            options.language != Language::Fortran,
            "flang has no flags for that; build with `davit fortran --instrument`, as by FC=\"davit fortran --instrument\""
        );
        flags.extend(instrument::clang_flags());
    }
    if !options.compile {
        flags.extend(link_flags(&compiler)?);
        flags.extend(options.instrument.then(instrument::link_flags).into_iter().flatten());
    }
    let quoted = flags.iter().map(|flag| quoted(flag.as_bytes())).collect::<Result<Vec<_>>>()?;
    Ok(io::stdout().write_all(&[&quoted.join(&b' ')[..], b"\n"].concat())?)
}

/// `$(davit flags)` does not remove quotes, so they are only for words that need them. `shlex`
/// alone would also quote `=`, `,` and letters outside ASCII.
fn quoted(word: &[u8]) -> Result<Cow<'_, [u8]>> {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_=+/.,@%".contains(byte);
    Ok(if word.iter().all(is_plain) { word.into() } else { shlex::bytes::try_quote(word)? })
}

/// The arguments, with the words of each `@file` after it. They are only searched for flags.
fn with_response_files(arguments: &[OsString]) -> Vec<OsString> {
    let mut words = arguments.to_vec();
    for file in arguments.iter().filter_map(|argument| argument.as_bytes().strip_prefix(b"@")) {
        let text = std::fs::read(OsStr::from_bytes(file)).unwrap_or_default();
        words.extend(shlex::bytes::Shlex::new(&text).map(OsString::from_vec));
    }
    words
}

/// Whether the command links. The compiler counts linker flags as input, so adding ours to `-v`
/// alone would turn that into a link.
fn links(words: &[OsString]) -> bool {
    const STOPS_EARLIER: [&str; 9] =
        ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--precompile", "--analyze", "--compile"];
    let is_forwarded = |at: usize| at > 0 && words[at - 1].as_bytes().starts_with(b"-X");
    let stops = |(at, word): (usize, &OsString)| {
        STOPS_EARLIER.iter().any(|flag| word == flag) && !is_forwarded(at)
    };
    let is_input = |word: &OsString| word == "-" || !word.as_bytes().starts_with(b"-");
    words.iter().any(is_input) && !words.iter().enumerate().any(stops)
}

fn compile_flags(compiler: &Compiler, targets_cpu: bool) -> Vec<OsString> {
    let mut flags = vec!["-fopenmp".into()];
    if compiler.language == Language::Fortran {
        // flang's default is OpenMP 3.1, in which it refuses many clauses of `target`.
        flags.push("-fopenmp-version=52".into());
    }
    if targets_cpu {
        flags.push(format!("-fopenmp-targets={}", compiler.triple).into());
        if compiler.release <= 20 {
            // Or it links the GPU's libomptarget.devicertl.a, which may not be installed.
            flags.push("-nogpulib".into());
        }
    }
    flags
}

fn link_flags(compiler: &Compiler) -> Result<Vec<OsString>> {
    let ours = libraries::lasting_folder()?;
    ensure!(
        !libraries::has_any(&ours, b":$,"),
        "a program cannot be linked to {}, which has `:`, `$` or `,` in it; \
         set DAVIT_CACHE_DIR to another folder",
        ours.display()
    );
    // The compiler's own libomp is not always the one that the linker and the loader find first.
    let theirs = compiler.folder.with_file_name("lib");
    let theirs = theirs.join("libomp.so").exists().then_some(&theirs);
    let flag = |prefix: &str, folder: &OsStr| [prefix.as_ref(), folder].join(OsStr::new(""));
    let folders = [&ours].into_iter().chain(theirs);
    Ok(folders
        .flat_map(|it| ["-L", "-Wl,-rpath,"].map(|prefix| flag(prefix, it.as_os_str())))
        .collect())
}
