//! The device images in a program's `.llvm.offloading` section: a row of LLVM's offload binaries.
#![forbid(unsafe_code)]

pub const SECTION: &str = ".llvm.offloading";
const MAGIC: &[u8] = b"\x10\xff\x10\xad";
const HEADER_BYTES: usize = 32;
const ENTRY_BYTES: usize = 40;
/// An entry has a few strings, and they are short.
const MOST_STRINGS: usize = 64;
const MOST_STRING_BYTES: usize = 256;
/// In one file. A build for every GPU that LLVM knows has about a hundred.
const MOST_IMAGES: usize = 4096;

pub struct Image<'a> {
    pub triple: String,
    pub architecture: String,
    pub bytes: &'a [u8],
}

/// `None` if the section is damaged.
pub fn read(mut section: &[u8]) -> Option<Vec<Image<'_>>> {
    let mut images = Vec::new();
    // The linker pads with zeros.
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        let binary = &section[start..];
        let size =
            number(binary, 8).filter(|&size| size >= HEADER_BYTES && binary.starts_with(MAGIC))?;
        let (binary, rest) = binary.split_at_checked(size)?;
        // Version 1 has one entry, and its size in place of their count.
        let count = if binary[4] == 1 { 1 } else { number(binary, 24)? };
        if count > MOST_IMAGES - images.len() {
            return None;
        }
        let entries = binary.get(number(binary, 16)?..)?.get(..count * ENTRY_BYTES)?;
        for entry in entries.chunks(ENTRY_BYTES) {
            let [triple, architecture] = ["triple", "arch"].map(|key| string(binary, entry, key));
            images.push(Image {
                triple: triple.unwrap_or_default(),
                architecture: architecture.unwrap_or_default(),
                bytes: binary.get(number(entry, 24)?..)?.get(..number(entry, 32)?)?,
            });
        }
        section = rest;
    }
    Some(images)
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(usize::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn string(binary: &[u8], entry: &[u8], key: &str) -> Option<String> {
    let text = |pair, at| {
        let rest = binary.get(number(pair, at)?..)?;
        rest[..rest.len().min(MOST_STRING_BYTES)].split(|&byte| byte == 0).next()
    };
    // Version 2 adds the value's size to each pair of offsets.
    let pairs = binary.get(number(entry, 8)?..)?.chunks(if binary[4] == 1 { 16 } else { 24 });
    let mut pairs = pairs.take(number(entry, 16)?.min(MOST_STRINGS));
    let pair = pairs.find(|pair| text(pair, 0) == Some(key.as_bytes()))?;
    Some(String::from_utf8_lossy(text(pair, 8)?).into())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use davit_testkit::{llvm, run, scratch};

    use super::*;

    #[test]
    fn binaries_are_read_and_damage_is_never_a_panic() {
        let folder = scratch();
        std::fs::write(folder.path().join("code.o"), "code").unwrap();
        let mut pack = Command::new(llvm("bin/clang-offload-packager"));
        pack.args(["-o", "out", "--image=file=code.o,triple=nvptx64-nvidia-cuda,arch=sm_80"]);
        run(pack.current_dir(&folder)).ok();
        let binary = std::fs::read(folder.path().join("out")).unwrap();

        let section = [&binary[..], &[0; 8], &binary].concat();
        let images = read(&section).unwrap();
        let facts: Vec<_> =
            images.iter().map(|it| (&*it.triple, &*it.architecture, it.bytes)).collect();
        assert_eq!(facts, [("nvptx64-nvidia-cuda", "sm_80", &b"code"[..]); 2]);

        for at in 0..binary.len() {
            assert!(at == 0 || read(&binary[..at]).is_none(), "{at} bytes");
            for byte in [0, 2, 0xff] {
                let mut damaged = binary.clone();
                damaged[at] = byte;
                read(&damaged);
            }
        }
        assert!(read(&binary.repeat(MOST_IMAGES + 1)).is_none());
    }
}
