//! nvcc's container for the cubins and PTX of several architectures.
//!
//! NVIDIA does not document it. The fields are those that `fatbinary` 12.9 writes, and tests make
//! their files with that tool.

use std::borrow::Cow;
use std::io::Read;

use crate::image::elf::damaged;
use crate::{Error, ErrorKind, Result};

pub(crate) const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const ENTRY_HEADER_BYTES: usize = 64;
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;
/// The most that a compressed entry may hold.
const MAX_EXPANDED_BYTES: usize = 1 << 30;
/// No byte of an LZ4 block stands for more.
const MAX_LZ4_RATIO: usize = 255;

/// One cubin or PTX text.
pub(crate) struct Entry<'a> {
    pub(crate) is_ptx: bool,
    /// The 80 of `sm_80`.
    pub(crate) architecture: u32,
    flags: usize,
    stored: &'a [u8],
    expanded_bytes: usize,
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    Some(bytes.get(at..at + width)?.iter().rfold(0, |all, &byte| all << 8 | usize::from(byte)))
}

/// Its cubins and PTX texts. Any other kind of entry, such as code for link-time optimization, is left out.
pub(crate) fn entries(image: &[u8]) -> Result<Vec<Entry<'_>>> {
    let read = || {
        let mut rest = image.get(number(image, 6, 2)?..)?.get(..number(image, 8, 8)?)?;
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let header_bytes = number(rest, 4, 4).filter(|&bytes| bytes >= ENTRY_HEADER_BYTES)?;
            let (header, payload) = rest.split_at_checked(header_bytes)?;
            let mut stored;
            (stored, rest) = payload.split_at_checked(number(header, 8, 8)?)?;
            let flags = number(header, 40, 8)?;
            if flags & (LZ4 | ZSTD) != 0 {
                stored = stored.get(..number(header, 16, 4)?)?;
            }
            if let kind @ (1 | 2) = number(header, 0, 2)? {
                let (architecture, expanded_bytes) =
                    (number(header, 28, 4)? as u32, number(header, 56, 8)?);
                entries.push(Entry {
                    is_ptx: kind == 1,
                    architecture,
                    flags,
                    stored,
                    expanded_bytes,
                });
            }
        }
        Some(entries)
    };
    read().ok_or_else(|| damaged("the fatbin is cut short"))
}

impl<'a> Entry<'a> {
    pub(crate) fn code(&self) -> Result<Cow<'a, [u8]>> {
        let bytes = self.expanded_bytes;
        if self.flags & (LZ4 | ZSTD) == 0 {
            return Ok(self.stored.into());
        } else if bytes > MAX_EXPANDED_BYTES {
            let message = format!("an entry of the fatbin has {bytes} bytes; the limit is 1 GiB");
            return Err(Error::new(ErrorKind::InvalidImage, message));
        }
        let code = if self.flags & LZ4 != 0 {
            let room = bytes.min(self.stored.len() * MAX_LZ4_RATIO);
            lz4_flex::block::decompress(self.stored, room).ok()
        } else {
            ruzstd::decoding::StreamingDecoder::new(self.stored).ok().and_then(|decoder| {
                let mut code = Vec::new();
                decoder.take(bytes as u64 + 1).read_to_end(&mut code).ok().map(|_| code)
            })
        };
        let whole = code.filter(|code| code.len() == bytes);
        whole.map(Cow::Owned).ok_or_else(|| damaged("an entry of the fatbin cannot be expanded"))
    }
}

/// The code of the entry that passes `check` and has the highest `rank`, or the refusal of the first.
pub(crate) fn choose<'a, R: Ord>(
    image: &'a [u8],
    rank: impl Fn(&Entry<'_>) -> R,
    check: impl Fn(&[u8]) -> Result<()>,
) -> Result<Cow<'a, [u8]>> {
    let mut entries = entries(image)?;
    entries.sort_by_key(|entry| std::cmp::Reverse(rank(entry)));
    let mut refusal = None;
    for entry in entries {
        let code = entry.code()?;
        match check(&code) {
            Ok(()) => return Ok(code),
            Err(cause) => _ = refusal.get_or_insert(cause),
        }
    }
    let message = "the fatbin holds neither a cubin nor PTX; link it without -dlto first";
    Err(refusal.unwrap_or_else(|| Error::new(ErrorKind::IncompatibleImage, message)))
}

/// As the driver would choose: a cubin before PTX, and then the newest.
pub(crate) fn for_device<'a>(
    image: &'a [u8],
    device: &str,
    check: impl Fn(&[u8]) -> Result<()>,
) -> Result<Cow<'a, [u8]>> {
    let device = super::cubin::Architecture::parse(device).map_or(0, |it| it.number);
    let rank = |&Entry { is_ptx, architecture, .. }: &Entry<'_>| {
        let may_run = architecture <= device && (is_ptx || architecture / 10 == device / 10);
        (may_run, !is_ptx, architecture)
    };
    choose(image, rank, check)
}
