//! Which releases of clang built a loaded executable or library, as its `.comment` section says.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf};

use super::loaded::{self, Object};

/// The major release of each clang that compiled a part of the file that holds an address. There
/// is none if the file cannot be read, or has been stripped of that section.
pub fn clang_releases(address: usize) -> Vec<u32> {
    thread_local! {
        /// Not shared, so that no lock needs holding across `fork`.
        static KNOWN: RefCell<Vec<(Object, Vec<u32>)>> = const { RefCell::new(Vec::new()) };
    }
    let Some(object) = loaded::object_at(address) else { return Vec::new() };
    let read = || releases_in(&object.path).unwrap_or_default();
    let remembered = KNOWN.try_with(|known| {
        let mut known = known.borrow_mut();
        if let Some((_, releases)) = known.iter().find(|(it, _)| *it == object) {
            return releases.clone();
        }
        let releases = read();
        known.push((object.clone(), releases.clone()));
        releases
    });
    remembered.unwrap_or_else(|_| read())
}

fn releases_in(path: &str) -> Option<Vec<u32>> {
    let path = if path.is_empty() { "/proc/thread-self/exe" } else { path };
    let file = &ReadCache::new(File::open(path).ok()?);
    let sections = elf::FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    let (_, comment) = sections.section_by_name(LE, b".comment")?;
    let text = String::from_utf8_lossy(comment.data(LE, file).ok()?);
    let versions = text.split("clang version ").skip(1);
    Some(versions.filter_map(|version| version.split('.').next()?.parse().ok()).collect())
}
