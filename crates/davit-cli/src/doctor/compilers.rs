//! The compilers behind `davit cc`, `c++` and `fortran`, and whether each builds a program.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Result, bail};
use clap::ValueEnum;
use rustix::fs::Access;
use serde_json::json;
use tempfile::TempDir;

use super::{Report, Severity};
use crate::compile::{Compiler, Language};
use crate::executable::{Executable, other_versions};
use crate::files::{Content, check_access};

const C: &str = "#include <omp.h>\nint main(void) {\n  int on_host = 1;\n\
                 #pragma omp target map(from : on_host)\n  on_host = omp_is_initial_device();\n  \
                 return on_host;\n}\n";
const FORTRAN: &str = "program trial\nuse omp_lib\nlogical :: on_host\n\
                       !$omp target map(from: on_host)\non_host = omp_is_initial_device()\n\
                       !$omp end target\nif (on_host) stop 1\nend program\n";

/// No problem here is an error: programs that are already built need no compiler.
pub fn examine(report: &mut Report, builds_programs: bool) {
    report.heading("Compilers");
    let folder = builds_programs.then(trial_folder).and_then(|folder| {
        let what = |cause| {
            format!(
                "no compiler was tried, since {} cannot hold a program: {cause}",
                env::temp_dir().display()
            )
        };
        let help = "set TMPDIR to a writable folder that is not mounted noexec";
        folder.map_err(|cause| report.warning(what(cause), help)).ok()
    });
    let mut listed = Vec::new();
    for &language in Language::value_variants() {
        let (command, variable) = (language.command(), language.variable());
        let (chosen, complaint) = match Compiler::choose(language) {
            Ok(choice) => choice,
            Err(cause) => {
                report.line(format!("{command:7}  none"));
                report.message(Severity::Warning, cause);
                continue;
            }
        };
        if let Some(complaint) = complaint {
            let what = format!("{complaint}, so `davit {command}` uses {}", chosen.name());
            report.warning(what, format!("unset {variable}, or set it to one of LLVM's compilers"));
        }
        let trial = folder.as_ref().map(|folder| try_building(&chosen, folder.path()));
        if let Some(Err(cause)) = &trial {
            let (release, name) = (chosen.release, chosen.name());
            let lacks = if chosen.can_link() { "libomp and its headers" } else { "linker wrapper" };
            report.warning(
                format!("`davit {command}` cannot build a working program with {name}: {cause:#}"),
                format!(
                    "install its {lacks} (on Debian: clang-tools-{release} libomp-{release}-dev), \
                     or set {variable} to another compiler"
                ),
            );
        }
        let works = trial.map(|outcome| outcome.is_ok());
        let mut others = Compiler::on_path(language);
        others.retain(|other| (other.release, &other.folder) != (chosen.release, &chosen.folder));
        for (place, compiler) in [&chosen].into_iter().chain(&others).enumerate() {
            let (name, release, works) =
                (compiler.name(), compiler.release, works.filter(|_| place == 0));
            let state = match works {
                Some(true) => ", builds a working program",
                Some(false) => ", fails",
                None if place > 0 => ", not used",
                None => "",
            };
            report.line(format!("{command:7}  {name} (LLVM {release}{state})"));
            listed.push(json!({
                "command": command,
                "compiler": name,
                "release": release,
                "used": place == 0,
                "works": works,
            }));
        }
    }
    report.field("compilers", listed.into());
}

fn trial_folder() -> io::Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let probe = Content::Executable(b"").stage(&folder.path().join("probe"))?;
    check_access(&probe, Access::EXEC_OK).map(|()| folder)
}

/// Builds one region as `davit cc` would, and runs it on a CPU device.
fn try_building(compiler: &Compiler, folder: &Path) -> Result<()> {
    let (name, source) = match compiler.language {
        Language::C => ("trial.c", C),
        Language::Cxx => ("trial.cpp", C),
        Language::Fortran => ("trial.f90", FORTRAN),
    };
    let (source_path, program) = (folder.join(name), folder.join("trial"));
    fs::write(&source_path, source)?;
    let mut build = Command::new(env::current_exe()?);
    succeed(build.arg(compiler.language.command()).arg(source_path).arg("-o").arg(&program))?;
    if let Some(name) =
        Executable::open(&program)?.needed()?.iter().find(|it| other_versions(it).is_some())
    {
        bail!("its programs need {name}, which davit lacks");
    }
    // The settings are judged apart, and some would have this run write files.
    let mut run = Command::new(env::current_exe()?);
    run.arg("run").arg(program);
    let is_setting =
        |name: &str| name != "DAVIT_CACHE_DIR" && super::settings::is_of_a_runtime(name);
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_setting)) {
        run.env_remove(name);
    }
    succeed(&mut run)
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    match said.lines().find(|line| !line.contains("warning:")) {
        Some(line) => bail!("{line}"),
        None => bail!("it ended with {}", output.status),
    }
}
