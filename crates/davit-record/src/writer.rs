//! Writing one launch into a recording's folder.
//!
//! A file gets its name only when it is whole: once with its input, so that a kernel which never
//! returns is kept too, and again with its output.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use davit::Device;
use xxhash_rust::xxh3::Xxh3Default;

use crate::format::{self, FileKind};
use crate::image::Image;
use crate::{Block, Description, image_file_name, memory};

const LONGEST_NAME: usize = 100;

/// A launch whose input has been written. Its file is closed while the program runs.
pub(crate) struct OpenLaunch {
    path: PathBuf,
    device: Device,
    /// Each with the checksum of its input.
    blocks: Vec<(Block, u64)>,
}

/// Names sort by time, and differ between processes. Only letters and digits of the kernel's remain.
fn file_stem(kernel: &str) -> String {
    let short = davit_llvm::source::short_region_name(kernel);
    let tame = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    let name: String = short.unwrap_or(kernel).chars().map(tame).take(LONGEST_NAME).collect();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{now:016x}-{}-{name}", std::process::id())
}

/// Has `fill` write a new file, which gets its name only if that succeeds.
fn publish<T>(
    partial: &Path,
    whole: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<T>,
) -> io::Result<T> {
    let mut out = BufWriter::new(File::create_new(partial)?);
    let filled = fill(&mut out).and_then(|value| {
        out.flush()?;
        fs::rename(partial, whole).map(|()| value)
    });
    filled.inspect_err(|_| drop(fs::remove_file(partial)))
}

impl OpenLaunch {
    /// # Safety
    /// The blocks are valid memory of the image's device.
    pub unsafe fn begin(
        folder: &Path,
        image: &Image,
        description: Description,
    ) -> io::Result<Self> {
        let stem = folder.join(file_stem(&description.kernel));
        let [partial, path] =
            [FileKind::Partial, FileKind::Unfinished].map(|it| stem.with_extension(it.extension()));
        let image_path = folder.join(image_file_name(image.checksum));
        // An older recording may have left a damaged one.
        if !fs::read(&image_path).is_ok_and(|found| found[..] == image.code[..]) {
            publish(&partial, &image_path, |out| out.write_all(&image.code))?;
        }
        let device = image.program.device();
        let sums = publish(&partial, &path, |out| {
            format::write_head(out, &description)?;
            // SAFETY: the caller's promise.
            let frames =
                description.blocks.iter().map(|it| unsafe { write_block(out, device, it) });
            frames.collect::<io::Result<Vec<_>>>()
        })?;
        Ok(Self { path, device, blocks: description.blocks.into_iter().zip(sums).collect() })
    }

    /// # Safety
    /// The blocks that `is_live` accepts are still valid. The others count as unchanged.
    pub unsafe fn finish(self, took: Duration, is_live: impl Fn(&Block) -> bool) -> io::Result<()> {
        let write = || {
            let mut out = BufWriter::new(File::options().append(true).open(&self.path)?);
            format::write_frame(&mut out, &(took.as_nanos() as u64).to_le_bytes())?;
            for (block, input) in &self.blocks {
                // SAFETY: the caller's promise.
                unsafe {
                    if is_live(block) && checksum_of(self.device, block)? != *input {
                        write_block(&mut out, self.device, block)?;
                    } else {
                        format::write_frame(&mut out, &[])?;
                    }
                }
            }
            out.flush()?;
            fs::rename(&self.path, self.path.with_extension(FileKind::Launch.extension()))
        };
        write().inspect_err(|_| drop(fs::remove_file(&self.path)))
    }
}

/// # Safety
/// The block is valid memory of the device.
unsafe fn write_block(out: &mut impl Write, device: Device, block: &Block) -> io::Result<u64> {
    // SAFETY: the caller passes a block that is valid memory of the device.
    format::write_frame_in_pieces(out, block.bytes, |write| unsafe {
        memory::read_in_pieces(device, block.address, block.bytes, write)
    })
}

/// # Safety
/// The block is valid memory of the device.
unsafe fn checksum_of(device: Device, block: &Block) -> io::Result<u64> {
    let mut hasher = Xxh3Default::new();
    let mut update = |piece: &[u8]| {
        hasher.update(piece);
        Ok(())
    };
    // SAFETY: the caller passes a block that is valid memory of the device.
    unsafe { memory::read_in_pieces(device, block.address, block.bytes, &mut update) }?;
    Ok(hasher.digest())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kernels_name_cannot_leave_the_folder() {
        let stem =
            super::file_stem(&format!("__omp_offloading_1_2_../../é $(x){}", "y".repeat(999)));
        assert!(stem.contains("-__________x_yy") && stem.len() < 130, "{stem}");
    }
}
