//! Which libraries a program would load. The system loader itself is asked, in the mode in which it
//! finds them all and runs none of their code.

use std::collections::HashMap;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

/// Never the one that the program names, which is the program's own code.
const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const ENV: &str = "/usr/bin/env";

/// The names by which programs ask for libomp.
pub const LIBOMP: [&str; 3] = ["libomp.so.5", "libomp.so", "libiomp5.so"];

pub struct Library {
    /// What was asked for.
    pub name: String,
    pub path: Option<PathBuf>,
    /// The list of folders that gave it.
    pub found_by: Option<String>,
}

impl Library {
    pub fn is_libomp(&self) -> bool {
        LIBOMP.contains(&self.name.as_str())
    }

    pub fn text(&self) -> String {
        let Some(path) = &self.path else { return format!("{} is not found", self.name) };
        let by = self.found_by.as_ref().map_or_else(String::new, |by| format!(", by {by}"));
        format!("{} is {}{by}", self.name, path.display())
    }

    pub fn json(&self) -> Value {
        let path = self.path.as_ref().map(|path| path.to_string_lossy());
        json!({"name": self.name, "path": path, "found_by": self.found_by})
    }
}

pub struct Listing {
    /// In the order in which they are searched for a symbol.
    pub libraries: Vec<Library>,
    /// What the loader objects to, besides a library that it cannot find.
    pub complaints: Vec<String>,
}

/// `davit run` itself, so that nothing here can disagree with it.
fn davit_run() -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["run", ENV]).stdin(Stdio::null());
    Ok(command)
}

/// Says why `davit run` would refuse any program.
pub fn try_run() -> Result<()> {
    let output = davit_run()?.output()?;
    if !output.status.success() {
        bail!(
            "{}",
            String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("davit: error: ")
        );
    }
    Ok(())
}

impl Listing {
    pub fn as_it_is(program: &Path) -> Result<Self> {
        Self::ask(Command::new(ENV), program)
    }

    pub fn under_davit_run(program: &Path) -> Result<Self> {
        Self::ask(davit_run()?, program)
    }

    /// As if the program needed these too.
    pub fn with(program: &Path, libraries: &[&str]) -> Result<Self> {
        let mut env = Command::new(ENV);
        env.arg(format!("LD_PRELOAD={}", libraries.join(":")));
        Self::ask(env, program)
    }

    fn ask(mut env: Command, program: &Path) -> Result<Self> {
        // The first two would run code, and the others change what is printed.
        for name in ["LD_AUDIT", "LD_WARN", "LD_DEBUG", "LD_DEBUG_OUTPUT", "LD_VERBOSE"] {
            env.env_remove(name);
        }
        // `$ORIGIN` is the folder of the real file.
        env.args(["LD_TRACE_LOADED_OBJECTS=1", "LD_DEBUG=libs", LOADER])
            .arg(program.canonicalize()?);
        let output =
            env.stdin(Stdio::null()).output().with_context(|| format!("cannot run {ENV}"))?;
        let (searches, mut complaints) = read_log(&String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            let said =
                complaints.pop().unwrap_or_else(|| format!("it ended with {}", output.status));
            bail!("the system loader refuses it: {said}");
        }
        let mut libraries = Vec::new();
        for line in output.stdout.split(|&byte| byte == b'\n') {
            match line.strip_prefix(b"\t") {
                Some(line) => libraries.extend(read_library(line, &searches)),
                None if line.is_empty() => {}
                None => complaints.push(String::from_utf8_lossy(line).into()),
            }
        }
        Ok(Self { libraries, complaints })
    }
}

/// Reads `NAME => PATH (ADDRESS)`, `NAME => not found` or `PATH (ADDRESS)`.
fn read_library(line: &[u8], searches: &HashMap<String, String>) -> Option<Library> {
    let end = line.windows(4).rposition(|part| part == b" (0x");
    let line = &line[..end.unwrap_or(line.len())];
    let arrow = line.windows(4).position(|part| part == b" => ");
    let path = Path::new(OsStr::from_bytes(arrow.map_or(line, |at| &line[at + 4..])));
    let name = arrow.map_or(path.file_name()?.as_bytes(), |at| &line[..at]);
    let name = String::from_utf8_lossy(name).into_owned();
    let found_by = searches.get(&name).cloned().filter(|_| arrow.is_some() && end.is_some());
    // The kernel's own library has no file.
    (arrow.is_some() || path.is_file()).then(|| Library {
        name,
        path: end.map(|_| path.into()),
        found_by,
    })
}

/// The last place that was searched for each library, and the lines that are not of the log.
fn read_log(log: &str) -> (HashMap<String, String>, Vec<String>) {
    let (mut searches, mut complaints, mut library) = (HashMap::new(), Vec::new(), "");
    for line in log.lines() {
        let logged = line.split_once(":\t").filter(|(id, _)| id.trim().parse::<u32>().is_ok());
        let Some((_, line)) = logged else {
            complaints.push(line.to_owned());
            continue;
        };
        if let Some(rest) = line.strip_prefix("find library=") {
            library = rest.rsplit_once(" [").map_or(rest, |(name, _)| name);
        } else if line.starts_with(" search ") {
            let list = line.split_once("\t\t(").and_then(|(_, list)| list.strip_suffix(')'));
            let place = match list.filter(|&list| list != "system search path") {
                Some(list) => match list.split_once(" from file ") {
                    Some((kind, file)) => format!("the {kind} of {file}"),
                    None => list.to_owned(),
                },
                None => "the system's folders".into(),
            };
            searches.insert(library.to_owned(), place);
        }
    }
    (searches, complaints)
}
