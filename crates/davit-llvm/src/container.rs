//! LLVM's `OffloadBinary`: the container that the linker wrapper puts around each device image.
//!
//! A program keeps its containers one after another in [`SECTION`]. Each states its own version.

use crate::bytes::{u32_at, word_at};

/// The section of a program or a library that holds its containers.
pub const SECTION: &str = ".llvm.offloading";

/// What a container starts with.
pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const HEADER_BYTES: usize = 32;
const ENTRY_BYTES: usize = 40;
/// An entry has a few strings, and they are short.
const MAX_STRINGS: usize = 64;
const MAX_STRING_BYTES: usize = 4096;
/// In one file. A build for every GPU that LLVM knows has about a hundred.
const MAX_IMAGES: usize = 4096;

/// A device image, and what it was built for.
#[derive(Debug, PartialEq, Eq)]
pub struct Image<'a> {
    /// Such as `nvptx64-nvidia-cuda`; empty if the container does not say.
    pub triple: String,
    /// Such as `sm_80`; empty if the container does not say.
    pub architecture: String,
    /// In the inner container of an image for `spirv64-intel`: the version of Intel's format.
    pub version: String,
    /// There too: what the driver's compiler and linker should be told.
    pub options: String,
    /// The image itself: ELF, PTX, SPIR-V or bitcode.
    pub bytes: &'a [u8],
}

/// The images in a row of containers; `None` if one is damaged or of an unknown version.
pub fn images(mut section: &[u8]) -> Option<Vec<Image<'_>>> {
    let mut images = Vec::new();
    // The linker pads with zeros.
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        let (container, rest) = Container::split_off(&section[start..])?;
        if container.entry_count > MAX_IMAGES - images.len() {
            return None;
        }
        for entry in container.entries()?.chunks(ENTRY_BYTES) {
            images.push(container.image(entry)?);
        }
        section = rest;
    }
    Some(images)
}

/// One container. All offsets in it count from its first byte.
struct Container<'a> {
    bytes: &'a [u8],
    entries_offset: usize,
    entry_count: usize,
    /// The size of a row of an entry's string table, which starts with the offsets of a key and a value.
    string_row_bytes: usize,
}

impl<'a> Container<'a> {
    /// The container that the bytes start with, and the bytes after it.
    fn split_off(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (version, size) = (u32_at(bytes, 4)?, word_at(bytes, 8)?);
        if !bytes.starts_with(MAGIC) || size < HEADER_BYTES {
            return None;
        }
        let (bytes, rest) = bytes.split_at_checked(size)?;
        let (entry_count, string_row_bytes) = match version {
            // The header ends with the size of the only entry.
            1 => (1, 16),
            // The header ends with the number of entries, and each row with the value's size.
            2 => (word_at(bytes, 24)?, 24),
            _ => return None,
        };
        let entries_offset = word_at(bytes, 16)?;
        Some((Self { bytes, entries_offset, entry_count, string_row_bytes }, rest))
    }

    fn entries(&self) -> Option<&'a [u8]> {
        self.bytes.get(self.entries_offset..)?.get(..self.entry_count * ENTRY_BYTES)
    }

    fn image(&self, entry: &[u8]) -> Option<Image<'a>> {
        let (offset, size) = (word_at(entry, 24)?, word_at(entry, 32)?);
        let options =
            ["compile-opts", "link-opts"].map(|key| self.value(entry, key).unwrap_or_default());
        Some(Image {
            version: self.value(entry, "version").unwrap_or_default(),
            options: options.join(" ").trim().into(),
            triple: self.value(entry, "triple").unwrap_or_default(),
            architecture: self.value(entry, "arch").unwrap_or_default(),
            bytes: self.bytes.get(offset..)?.get(..size)?,
        })
    }

    /// Looks a key up in an entry's string table.
    fn value(&self, entry: &[u8], key: &str) -> Option<String> {
        let (table_offset, row_count) = (word_at(entry, 8)?, word_at(entry, 16)?);
        let rows = self.bytes.get(table_offset..)?.chunks(self.string_row_bytes);
        let has_key = |row: &&[u8]| self.string(word_at(row, 0)) == Some(key.as_bytes());
        let row = rows.take(row_count.min(MAX_STRINGS)).find(has_key)?;
        Some(String::from_utf8_lossy(self.string(word_at(row, 8))?).into())
    }

    fn string(&self, offset: Option<usize>) -> Option<&'a [u8]> {
        let rest = self.bytes.get(offset?..)?;
        rest[..rest.len().min(MAX_STRING_BYTES)].split(|&byte| byte == 0).next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The four bytes `code` for `sm_80`, as packed by the libLLVM of 22 and of 23.
    const FIXTURES: [&[u8]; 2] = [
        include_bytes!("../fixtures/container-version-1.bin"),
        include_bytes!("../fixtures/container-version-2.bin"),
    ];

    #[test]
    fn both_versions_are_read_with_the_linkers_padding() {
        let section = [FIXTURES[0], &[0; 8], FIXTURES[1]].concat();
        let images = images(&section).unwrap();
        let found: Vec<_> =
            images.iter().map(|it| (&*it.triple, &*it.architecture, it.bytes)).collect();
        assert_eq!(found, [("nvptx64-nvidia-cuda", "sm_80", &b"code"[..]); 2]);
    }

    #[test]
    fn damage_is_refused_and_never_a_panic() {
        for container in FIXTURES {
            for at in 0..container.len() {
                assert!(at == 0 || images(&container[..at]).is_none(), "{at} bytes");
                for byte in [0, 3, 0xff] {
                    let mut damaged = container.to_vec();
                    damaged[at] = byte;
                    let is_magic_or_version = at < 8 && byte != container[at];
                    assert!(images(&damaged).is_none() || !is_magic_or_version, "byte {at}");
                }
            }
            assert!(images(&container.repeat(MAX_IMAGES + 1)).is_none());
        }
    }
}
