//! What the file of a program or a library says about the runtime that it needs.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use davit_llvm::elf::Elf;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Sym};
use object::{LittleEndian as LE, ReadCache};

use crate::libraries::SONAMES;

/// The file that a shell would run for this name.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    which::which(name).ok()
}

/// Refuses a program that needs a version of libomptarget which davit lacks, since it would quietly
/// run on LLVM's. A script, or
/// anything else that cannot be read, is left for the system to judge.
pub fn check_runtime_version(program: &Path) -> Result<()> {
    for needed in Executable::open(program).and_then(|file| file.needed()).unwrap_or_default() {
        if let Some(ours) = other_versions(&needed) {
            bail!(
                "{} needs {needed}, but davit provides {ours}; rebuild it with a matching LLVM release",
                program.display()
            );
        }
    }
    Ok(())
}

/// davit's libraries of the same name, in any version.
pub fn versions(library: &str) -> impl Iterator<Item = &'static str> {
    let stem = |name| str::split_once(name, ".so").map(|(stem, _)| stem);
    SONAMES.iter().copied().filter(move |soname| stem(soname) == stem(library))
}

/// The versions that davit has of a library, if it lacks this one. A SONAME with no version is that
/// of Intel's runtime or of an old LLVM's.
pub fn other_versions(library: &str) -> Option<String> {
    let ours: Vec<_> = versions(library).collect();
    (!ours.is_empty() && !ours.contains(&library)).then(|| ours.join(", "))
}

/// An x86-64 ELF file, of which only what is asked for is read.
pub struct Executable(ReadCache<fs::File>);

impl Executable {
    /// The error completes "cannot examine FILE:".
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a pipe would wait.
        ensure!(path.metadata()?.is_file(), "it is not a file");
        let file = ReadCache::new(fs::File::open(path)?);
        let header = FileHeader64::<LE>::parse(&file).ok();
        let header = header.context("it is a script, or otherwise not a 64-bit ELF file")?;
        ensure!(header.e_machine(LE) == elf::EM_X86_64, "it is not built for x86-64");
        Ok(Self(file))
    }

    fn elf(&self) -> Result<Elf<'_, &ReadCache<fs::File>>> {
        Ok(Elf::parse(&self.0)?)
    }

    /// The libraries that it names.
    pub fn needed(&self) -> Result<Vec<String>> {
        Ok(self.elf()?.needed()?.into_iter().map(|it| String::from_utf8_lossy(it).into()).collect())
    }

    /// The libraries that it has the system loader run, even when that only lists its needs.
    pub fn auditors(&self) -> Result<Vec<String>> {
        let file = self.elf()?;
        let all = [file.dynamic_strings(elf::DT_AUDIT)?, file.dynamic_strings(elf::DT_DEPAUDIT)?];
        Ok(all.iter().flatten().map(|(_, name)| String::from_utf8_lossy(name).into()).collect())
    }

    /// The bytes of a section; none if it is absent.
    pub fn section(&self, name: &str) -> Result<&[u8]> {
        Ok(self.elf()?.section(name)?)
    }

    pub fn has_section(&self, name: &str) -> Result<bool> {
        Ok(self.elf()?.sections.section_by_name(LE, name.as_bytes()).is_some())
    }

    /// The chosen symbols that it defines for others, and those that it cannot do without.
    pub fn exports_and_imports(&self, is_chosen: fn(&str) -> bool) -> Result<[Vec<String>; 2]> {
        let table = self.elf()?.symbols(elf::SHT_DYNSYM)?;
        let mut lists = [Vec::new(), Vec::new()];
        for symbol in table.iter().filter(|it| !(it.is_undefined(LE) && it.is_weak())) {
            // A name too long for the reader is none of a runtime's.
            let name = String::from_utf8_lossy(table.symbol_name(LE, symbol).unwrap_or_default());
            if is_chosen(&name) {
                lists[usize::from(symbol.is_undefined(LE))].push(name.into());
            }
        }
        Ok(lists)
    }
}
