//! Telling the files of a recording from a user's own, which may have the same extensions.
#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use crate::format::MAGIC;
use crate::{FileKind, checksum, image_file_name};

impl FileKind {
    /// The kind of a file that the recorder surely wrote, and that may therefore be removed.
    pub fn by_content(path: &Path) -> Option<Self> {
        let kind =
            Self::of(path).filter(|_| path.symlink_metadata().is_ok_and(|it| it.is_file()))?;
        let is_ours = match kind {
            Self::Launch | Self::Unfinished => start_of(path).is_some_and(|start| {
                start == MAGIC || MAGIC.starts_with(&start) && kind.has_our_name(path)
            }),
            Self::Image => {
                let is_checksum = |code: Vec<u8>| path.ends_with(image_file_name(checksum(&code)));
                kind.has_our_name(path) && fs::read(path).is_ok_and(is_checksum)
            }
            // It may hold the start of anything, but the extension is davit's alone.
            Self::Partial => kind.has_our_name(path),
        };
        is_ours.then_some(kind)
    }

    /// The kind of a file that is to be read as a part of a recording, even if it is damaged.
    pub fn by_name_or_content(path: &Path) -> Option<Self> {
        let kind = Self::of(path).filter(|_| path.is_file())?;
        (kind.has_our_name(path) || start_of(path)? == MAGIC).then_some(kind)
    }

    /// An image is named by a checksum, and the others by a time, a process and a kernel.
    fn has_our_name(self, path: &Path) -> bool {
        let is_word =
            |it: &str| it.len() == 16 && it.bytes().all(|digit| digit.is_ascii_hexdigit());
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        match stem.split('-').collect::<Vec<_>>()[..] {
            [checksum] => self == Self::Image && is_word(checksum),
            [time, process, _] => is_word(time) && process.parse::<u32>().is_ok(),
            _ => false,
        }
    }
}

fn start_of(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(MAGIC.len() as u64).read_to_end(&mut start).ok().map(|_| start)
}
