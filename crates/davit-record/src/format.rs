//! The files of a recording: their names, their frames, and reading them with every byte checked.
#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::path::Path;

use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::{Description, Result};

pub(crate) const MAGIC: &[u8; 8] = b"DAVITREC";
const VERSION: u64 = 1;

/// What a file in a recording's folder is, by its extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A launch with its input and output.
    Launch,
    /// A launch with only its input, since the kernel never ended.
    Unfinished,
    /// Device code.
    Image,
    /// One of those that was still being written.
    Partial,
}

impl FileKind {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Unfinished => "unfinished",
            Self::Image => "code",
            Self::Partial => "davit-partial",
        }
    }

    /// By the extension alone, which a user's file may have too.
    pub fn of(path: &Path) -> Option<Self> {
        let all = [Self::Launch, Self::Unfinished, Self::Image, Self::Partial];
        all.into_iter().find(|kind| path.extension().is_some_and(|it| it == kind.extension()))
    }
}

/// The checksum that the format uses.
pub fn checksum(bytes: &[u8]) -> u64 {
    xxh3_64(bytes)
}

/// The name of the file that holds the image with this checksum.
pub fn image_file_name(checksum: u64) -> String {
    format!("{checksum:016x}.{}", FileKind::Image.extension())
}

/// Writes the start of a launch's file, which ends with the description.
pub(crate) fn write_head(out: &mut impl Write, description: &Description) -> io::Result<()> {
    out.write_all(&[*MAGIC, VERSION.to_le_bytes()].concat())?;
    write_frame(out, &description.encode())
}

pub(crate) fn write_frame(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    write_frame_in_pieces(out, bytes.len(), |write| write(bytes)).map(drop)
}

/// `produce` hands over `bytes` in all. Gives their checksum.
pub(crate) fn write_frame_in_pieces(
    out: &mut impl Write,
    bytes: usize,
    produce: impl FnOnce(&mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()>,
) -> io::Result<u64> {
    let mut hasher = Xxh3Default::new();
    out.write_all(&(bytes as u64).to_le_bytes())?;
    produce(&mut |piece| {
        hasher.update(piece);
        out.write_all(piece)
    })?;
    out.write_all(&hasher.digest().to_le_bytes())?;
    Ok(hasher.digest())
}

/// A launch's file, checked.
pub struct Recording<'a> {
    /// The launch.
    pub description: Description,
    /// The contents of each block before it.
    pub inputs: Vec<&'a [u8]>,
    /// The contents afterwards; `None` if the kernel never ended.
    pub outputs: Option<Vec<&'a [u8]>>,
    /// How long the kernel took, or 0.
    pub nanoseconds: u64,
}

struct Frames<'a>(&'a [u8]);

impl<'a> Frames<'a> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    fn next(&mut self, what: impl Fn() -> String) -> Result<&'a [u8]> {
        let bytes = self.word().and_then(|length| self.0.split_off(..length as usize));
        match bytes.zip(self.word()) {
            Some((bytes, sum)) if checksum(bytes) == sum => Ok(bytes),
            Some(_) => Err(format!("it has been altered: the checksum of {} is wrong", what())),
            None => Err(format!("it is truncated or altered: it ends inside {}", what())),
        }
    }
}

/// Gives the description and what follows it.
pub(crate) fn read_head(file: &[u8]) -> Result<(Description, &[u8])> {
    let truncated = || format!("it is truncated: it has only {} bytes", file.len());
    let Some(rest) = file.strip_prefix(MAGIC) else {
        let foreign = "it is not a davit recording, or its start has been altered";
        return Err(if MAGIC.starts_with(file) { truncated() } else { foreign.into() });
    };
    let mut frames = Frames(rest);
    match frames.word().ok_or_else(truncated)? {
        VERSION => {}
        0 => return Err("it has been altered: there is no format version 0".into()),
        newer => {
            return Err(format!(
                "it has format version {newer}, which is newer than this davit's {VERSION}; \
                 update davit"
            ));
        }
    }
    let description = Description::decode(frames.next(|| "the description".into())?);
    Ok((description.ok_or("it has been altered: its description makes no sense")?, frames.0))
}

impl<'a> Recording<'a> {
    /// Only the description, from the start of a file.
    pub fn describe(file: &[u8]) -> Result<Description> {
        read_head(file).map(|(description, _)| description)
    }

    /// Whatever follows the input of an unfinished launch is ignored.
    pub fn parse(file: &'a [u8], is_finished: bool) -> Result<Self> {
        let (description, rest) = read_head(file)?;
        let mut frames = Frames(rest);
        let contents =
            |frames: &mut Frames<'a>, index: usize, when, unchanged: Option<&'a [u8]>| {
                let what = || format!("{} {when} the launch", description.block_title(index));
                let bytes = frames.next(what)?;
                let bytes = unchanged.filter(|_| bytes.is_empty()).unwrap_or(bytes);
                if bytes.len() == description.blocks[index].bytes {
                    Ok(bytes)
                } else {
                    Err(format!("it has been altered: {} has the wrong size", what()))
                }
            };
        let blocks = 0..description.blocks.len();
        let inputs = blocks.clone().map(|index| contents(&mut frames, index, "before", None));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        if !is_finished {
            return Ok(Self { description, inputs, outputs: None, nanoseconds: 0 });
        }
        let nanoseconds = Frames(frames.next(|| "the kernel's time".into())?).word().unwrap_or(0);
        let outputs = blocks.map(|at| contents(&mut frames, at, "after", Some(inputs[at])));
        let outputs = Some(outputs.collect::<Result<_>>()?);
        match frames.0.len() {
            0 => Ok(Self { description, inputs, outputs, nanoseconds }),
            extra => Err(format!("it has been altered: {extra} bytes follow its end")),
        }
    }
}

impl Description {
    /// What to call a block in a message.
    pub fn block_title(&self, index: usize) -> String {
        let block = &self.blocks[index];
        let parameter = self.parameters.iter().position(|&[_, target]| target == index);
        match parameter {
            _ if !block.name.is_empty() => format!("`{}`", block.name),
            Some(position) => format!("the {} bytes of parameter {}", block.bytes, position + 1),
            None => format!("block {} of {} bytes", index + 1, block.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Block;

    fn sample() -> (Description, Vec<u8>) {
        let block =
            Block { name: "é".into(), bytes: 9, pointers: vec![[1, 1]], ..Block::default() };
        let description = Description {
            kernel: "k".into(),
            parameters: vec![[5, 0]],
            blocks: vec![block.clone(), block],
            ..Description::default()
        };
        let mut file = Vec::new();
        write_head(&mut file, &description).unwrap();
        for frame in [&[1; 9][..], &[2; 9], &7_u64.to_le_bytes(), &[], &[3; 9]] {
            write_frame(&mut file, frame).unwrap();
        }
        (description, file)
    }

    #[test]
    fn what_is_written_is_read() {
        let (description, file) = sample();
        let read = Recording::parse(&file, true).unwrap();
        assert_eq!((read.description, read.nanoseconds), (description, 7));
        assert_eq!(read.inputs, [[1; 9], [2; 9]]);
        assert_eq!(read.outputs.unwrap(), [[1; 9], [3; 9]]);
    }

    #[test]
    fn every_cut_and_every_changed_bit_is_refused() {
        let (_, file) = sample();
        for at in 0..file.len() {
            let cause = Recording::parse(&file[..at], true).err().unwrap();
            assert!(cause.contains("truncated"), "{at}: {cause}");
            for bit in 0..8 {
                let mut altered = file.clone();
                altered[at] ^= 1 << bit;
                assert!(Recording::parse(&altered, true).is_err(), "bit {bit} of byte {at}");
            }
        }
        assert!(Recording::parse(&[&file[..], &[0]].concat(), true).is_err());
    }

    #[test]
    fn a_pointer_outside_its_block_or_to_no_block_is_refused() {
        for pointer in [[2, 0], [usize::MAX, 0], [0, 2]] {
            let (mut description, _) = sample();
            description.blocks[0].pointers = vec![pointer];
            assert_eq!(Description::decode(&description.encode()), None);
        }
    }

    #[test]
    fn pointers_that_overlap_or_are_out_of_order_are_refused() {
        let is_read = |offsets: [usize; 2]| {
            let pointers = offsets.map(|offset| [offset, 0]).into();
            let blocks = vec![Block { bytes: 32, pointers, ..Block::default() }];
            Description::decode(&Description { blocks, ..Default::default() }.encode()).is_some()
        };
        assert_eq!([[0, 8], [0, 7], [8, 8], [16, 0]].map(is_read), [true, false, false, false]);
    }
}
