//! The compilers' signatures in the file of a loaded executable or library.
#![forbid(unsafe_code)]

use std::fs::File;

use davit_llvm::elf::Elf;
use davit_process::loader;
use object::ReadCache;

/// The `.comment` section of the file that holds an address. The loader does not map that section,
/// so it is read from disk. It is empty if the file cannot be read, or has been stripped of it.
pub fn comment_section(address: usize) -> Vec<u8> {
    let read = || {
        let object = loader::object_at(address)?;
        let path = if object.path.is_empty() { "/proc/thread-self/exe" } else { &object.path };
        let file = ReadCache::new(File::open(path).ok()?);
        Some(Elf::parse(&file).ok()?.comment().ok()?.to_vec())
    };
    read().unwrap_or_default()
}
