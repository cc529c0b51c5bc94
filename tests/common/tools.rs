//! What the tests of `davit profile`, `record` and `replay` share.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use super::{davit, libdir};
use davit_testkit::{Finished, OPENMP_FLAGS, TempDir, compiler, repository, run, scratch};
use serde_json::Value;

/// Builds a program of `tests/` for the CPU device.
pub fn build(source: &str, flags: &[&str], output: &Path) {
    let mut command = compiler(&repository("tests").join(source));
    command.args(OPENMP_FLAGS).args(flags).arg("-L").arg(libdir()).arg("-o").arg(output);
    davit_testkit::build(command.current_dir(output.parent().unwrap()));
}

/// The same, once for all the tests that run it.
pub fn program(source: &'static str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<&str, &OnceLock<()>>> = Mutex::new(BTreeMap::new());
    let once = *BUILT.lock().unwrap().entry(source).or_insert_with(|| Box::leak(Box::default()));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(source.replace(['/', '.'], "-"));
    once.get_or_init(|| build(source, &[], &path));
    path
}

/// The line of a source in `tests/` that holds a text.
pub fn line_of(source: &str, text: &str) -> u64 {
    let source = fs::read_to_string(repository("tests").join(source)).unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() as u64 + 1
}

/// An empty folder that commands run in.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(scratch())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The command with these words, which are split at spaces.
    pub fn davit(&self, words: &str) -> Command {
        let mut command = davit();
        command.args(words.split(' ')).current_dir(&self.0);
        command
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// The files of a folder in it with an extension, in order.
    pub fn files(&self, folder: &str, extension: &str) -> Vec<PathBuf> {
        let all = self.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> =
            all.filter(|it| it.extension() == Some(extension.as_ref())).collect();
        files.sort();
        files
    }

    /// Profiles one case of `habits.c`, which leaves `report.json`.
    pub fn profile(&self, options: &str, habit: &str) -> Finished {
        let mut command = self.davit(format!("profile --json report.json {options}").trim());
        run(command.arg(program("profile/habits.c")).arg(habit))
    }

    /// Records one case of `unsteady.c` into `saved`.
    pub fn record(&self, options: &str, case: &str) -> Finished {
        let mut command = self.davit(format!("record -o saved {options}").trim());
        run(command.arg(program("record/unsteady.c")).arg(case))
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
