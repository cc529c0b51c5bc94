//! The images of SPIR-V devices: bare SPIR-V, Intel's native binaries, and the containers in which
//! clang wraps either for `spirv64-intel`.
//!
//! From 23 on that is a second `OffloadBinary`. Before, it is an ELF file, whose notes give a version
//! and, for each image, "index, format, compile options, link options" as strings separated by NUL.
//! Image N is the section `__openmp_offload_spirv_N`.

use davit_llvm::container;
use object::LittleEndian as LE;
use object::read::elf::{FileHeader, SectionHeader, SectionTable};

use super::elf::{Header, INTEL_GRAPHICS, damaged};
use super::spirv::Module;
use super::{Format, describe};
use crate::{Error, ErrorKind, Result};

const NOTE_OWNER: &[u8] = b"INTELONEOMPOFFLOAD";
const NOTE_VERSION: u32 = 1;
const NOTE_IMAGE: u32 = 3;
const FORMAT_NATIVE: &str = "0";
const FORMAT_SPIRV: &str = "1";

/// Device code, ready to be built.
pub(crate) struct Code<'a> {
    /// A binary for one model of Intel GPU, which is loaded in place of the module.
    pub(crate) native: Option<&'a [u8]>,
    /// Empty for a native binary that was stripped of the SPIR-V it was built from.
    pub(crate) module: Module,
    /// What the compiler asked to be passed to the driver's.
    pub(crate) options: String,
}

/// Whether the image is in one of these formats.
pub(crate) fn recognizes(image: &[u8]) -> bool {
    matches!(
        Format::of(image),
        Format::SpirV | Format::Elf(INTEL_GRAPHICS) | Format::IntelContainer
    )
}

impl<'a> Code<'a> {
    pub(crate) fn unpack(image: &'a [u8]) -> Result<Self> {
        let kind = match Format::of(image) {
            Format::SpirV => return Self::spirv(image),
            Format::Elf(INTEL_GRAPHICS) => return Self::elf(image),
            Format::IntelContainer => return Self::nested(image),
            Format::Unknown => ErrorKind::InvalidImage,
            _ => ErrorKind::IncompatibleImage,
        };
        Err(Error::new(kind, format!("the image is {}", describe(image))))
    }

    fn spirv(image: &[u8]) -> Result<Self> {
        if Format::of(image) != Format::SpirV {
            return Err(damaged("its SPIR-V section holds something else"));
        }
        Ok(Self { native: None, module: Module::parse(image)?, options: String::new() })
    }

    fn native(image: &'a [u8]) -> Result<Self> {
        let module = match section(image, ".spv")? {
            Some(source) => Self::spirv(source)?.module,
            None => Module::default(),
        };
        Ok(Self { native: Some(image), module, options: String::new() })
    }

    fn nested(image: &'a [u8]) -> Result<Self> {
        let Some([held]) = container::images(image).and_then(|all| <[_; 1]>::try_from(all).ok())
        else {
            return Err(damaged("its Intel container does not hold exactly one image"));
        };
        check_version(&held.version)?;
        let is_native = Format::of(held.bytes) == Format::Elf(INTEL_GRAPHICS);
        let code = if is_native { Self::native(held.bytes) } else { Self::spirv(held.bytes) };
        Ok(Self { options: held.options, ..code? })
    }

    fn elf(image: &'a [u8]) -> Result<Self> {
        let notes = notes(image)?;
        if notes.is_empty() {
            return Self::native(image);
        }
        let of_type = |wanted| notes.iter().filter(move |n| n.0 == wanted).map(|n| n.1.as_str());
        of_type(NOTE_VERSION).try_for_each(check_version)?;
        // SPIR-V runs on every device, so it is preferred to a binary for one.
        for wanted in [FORMAT_SPIRV, FORMAT_NATIVE] {
            for record in of_type(NOTE_IMAGE) {
                if let [index, format, compile, link, ..] =
                    record.split('\0').collect::<Vec<_>>()[..]
                    && format == wanted
                    && let Some(held) = section(image, &format!("__openmp_offload_spirv_{index}"))?
                {
                    let code =
                        if format == FORMAT_SPIRV { Self::spirv(held) } else { Self::native(held) };
                    return Ok(Self {
                        options: format!("{compile} {link}").trim().into(),
                        ..code?
                    });
                }
            }
        }
        Err(damaged("its Intel container holds no whole SPIR-V module or native binary"))
    }
}

fn check_version(version: &str) -> Result<()> {
    if version.starts_with("1.") {
        return Ok(());
    }
    let message = format!("the image is an Intel container of version {version:?}, not 1");
    Err(Error::new(ErrorKind::IncompatibleImage, message))
}

fn sections(image: &[u8]) -> Result<SectionTable<'_, Header>> {
    Header::parse(image).and_then(|header| header.sections(LE, image)).map_err(damaged)
}

fn section<'a>(image: &'a [u8], name: &str) -> Result<Option<&'a [u8]>> {
    let found = sections(image)?.section_by_name(LE, name.as_bytes());
    found.map(|(_, section)| section.data(LE, image).map_err(damaged)).transpose()
}

/// The type and text of each of the container's notes.
fn notes(image: &[u8]) -> Result<Vec<(u32, String)>> {
    let mut found = Vec::new();
    for section in sections(image)?.iter() {
        for note in section.notes(LE, image).map_err(damaged)?.into_iter().flatten() {
            let note = note.map_err(damaged)?;
            if note.name() == NOTE_OWNER {
                found.push((note.n_type(LE).0, String::from_utf8_lossy(note.desc()).into_owned()));
            }
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use davit_testkit::{llvm, run, scratch};

    use super::*;
    use crate::spirv_common::hexadecimal;

    const SPIRV: &[u8] = include_bytes!("../../../davit-conformance/images/spirv64/symbols.spv");

    /// A container with a native binary as image 0 and a module as image 1.
    fn container(version: &str) -> Vec<u8> {
        let note = |kind, text: &str| {
            format!(
                "{{Name: INTELONEOMPOFFLOAD, Type: {kind}, Desc: '{}'}}",
                hexadecimal(text.as_bytes())
            )
        };
        let notes = [note(1, version), note(3, "0\x000\0\0"), note(3, "1\x001\0-compile\0-link")];
        let description = format!(
            "--- !ELF\n\
             FileHeader: {{Class: ELFCLASS64, Data: ELFDATA2LSB, Type: ET_DYN, Machine: 205}}\n\
             Sections:\n\
             - {{Name: .note.inteloneompoffload, Type: SHT_NOTE, Notes: [{}]}}\n\
             - {{Name: __openmp_offload_spirv_0, Type: SHT_PROGBITS, Content: '00'}}\n\
             - {{Name: __openmp_offload_spirv_1, Type: SHT_PROGBITS, Content: '{}'}}\n",
            notes.join(", "),
            hexadecimal(SPIRV),
        );
        let folder = scratch();
        std::fs::write(folder.path().join("in"), description).unwrap();
        run(Command::new(llvm("bin/yaml2obj")).args(["in", "-o", "out"]).current_dir(&folder)).ok();
        std::fs::read(folder.path().join("out")).unwrap()
    }

    #[test]
    fn clang_23s_nested_container_is_read() {
        let image = include_bytes!("../../fixtures/nested-by-clang-23.bin");
        assert!(recognizes(image) && Code::unpack(image).unwrap().module.kernels.len() == 1);
        for length in 0..image.len() {
            assert_eq!(
                Code::unpack(&image[..length]).err().map(|it| it.kind()),
                Some(ErrorKind::InvalidImage)
            );
        }
    }

    #[test]
    fn a_container_gives_its_spirv_and_options_only_if_it_is_whole_and_known() {
        let image = container("1.0");
        let code = Code::unpack(&image).unwrap();
        assert!(code.native.is_none() && code.module.kernels.contains_key("double_table"));
        assert_eq!(code.options, "-compile -link");

        let refusal = |image: &[u8]| Code::unpack(image).err().map(|error| error.kind());
        assert_eq!(refusal(&container("2.0")), Some(ErrorKind::IncompatibleImage));
        for length in 0..image.len() {
            assert_eq!(refusal(&image[..length]), Some(ErrorKind::InvalidImage), "{length} bytes");
        }
    }
}
