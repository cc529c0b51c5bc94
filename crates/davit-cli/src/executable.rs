//! What a program's file says about the runtime that it needs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail};
use object::read::elf::{Dyn, FileHeader};
use object::{LittleEndian, ReadCache, elf};

use crate::libraries::SONAMES;

/// The file that a shell would run for this name.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

/// Without this, the program would quietly run on LLVM's library of that version.
pub fn check_runtime_version(program: &Path) -> Result<()> {
    for needed in needed_libraries(program).unwrap_or_default() {
        let Some((stem, _)) = needed.split_once(".so") else { continue };
        let ours: Vec<_> =
            SONAMES.iter().copied().filter(|s| s.starts_with(&format!("{stem}.so"))).collect();
        if !ours.is_empty() && !ours.contains(&needed.as_str()) && needed != format!("{stem}.so") {
            bail!(
                "{} needs {needed}, but davit provides {}; rebuild it with a matching LLVM release",
                program.display(),
                ours.join(", ")
            );
        }
    }
    Ok(())
}

/// `None` for a script, or for anything else that the system will judge for itself.
fn needed_libraries(program: &Path) -> Option<Vec<String>> {
    let file = &ReadCache::new(fs::File::open(program).ok().filter(|_| program.is_file())?);
    let sections = elf::FileHeader64::parse(file).ok()?.sections(LittleEndian, file).ok()?;
    let (entries, strings) = sections.dynamic(LittleEndian, file).ok()??;
    let strings = sections.strings(LittleEndian, file, strings).ok()?;
    let needed = entries.iter().filter(|entry| entry.d_tag(LittleEndian) == elf::DT_NEEDED);
    needed
        .map(|e| Some(String::from_utf8_lossy(e.string(LittleEndian, strings).ok()?).into()))
        .collect()
}
