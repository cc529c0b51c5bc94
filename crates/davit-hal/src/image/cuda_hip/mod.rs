//! The images of NVIDIA and AMD GPUs: which devices can run one, and what it holds that the
//! drivers do not tell.

pub(crate) mod carried_ptx;
pub(crate) mod cubin;
pub(crate) mod fatbin;
pub(crate) mod hsaco;
pub(crate) mod ptx;

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::ops::Range;

use object::LittleEndian as LE;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};

use super::Format;
use super::bitcode::{self, Bitcode, Target};
use super::elf::{self, Header, damaged};
use crate::{Error, ErrorKind, Result, Stage};

/// An image as the driver is to get it, and what was learned from it.
#[derive(Default)]
pub(crate) struct Prepared {
    pub(crate) bytes: Vec<u8>,
    /// The names of all variables and kernels, if the image tells them.
    pub(crate) directory: Option<Directory>,
    pub(crate) functions: HashMap<String, FunctionAddress>,
    /// The variables that each hold the address of one constructor or destructor, by priority.
    pub(crate) handlers: Vec<(Stage, String)>,
}

#[derive(Default)]
pub(crate) struct Directory {
    pub(crate) variables: HashSet<String>,
    /// Each kernel's parameters, as ranges of its argument block.
    pub(crate) kernels: HashMap<String, Vec<Range<usize>>>,
}

/// How to learn a function's address. The drivers give only those of variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum FunctionAddress {
    /// The loader writes it into a variable.
    Stored { variable: String, offset: usize },
    /// It lies at a fixed distance from a variable, modulo the size of the address space.
    Beside { variable: String, distance: usize },
    /// There is no way, for this reason.
    Unknown(&'static str),
}

/// The kernels that run the constructors and the destructors of an NVIDIA image.
pub(crate) const NVIDIA_HANDLER_KERNELS: [&str; 2] = ["nvptx$device$init", "nvptx$device$fini"];

/// The variables that hold the start and the end of the array that such a kernel walks.
pub(crate) fn handler_bounds(stage: Stage) -> [&'static str; 2] {
    match stage {
        Stage::Construction => ["__init_array_start", "__init_array_end"],
        Stage::Destruction => ["__fini_array_start", "__fini_array_end"],
    }
}

/// NVIDIA's linker has no sections for constructors, so LLVM gives each a variable whose name ends
/// in its priority. This gives those variables, by priority.
pub(crate) fn find_handlers<'a>(variables: impl Iterator<Item = &'a str>) -> Vec<(Stage, String)> {
    let mut found: Vec<_> = variables
        .filter_map(|name| {
            let stage = match name.get(..20)? {
                "__init_array_object_" => Stage::Construction,
                "__fini_array_object_" => Stage::Destruction,
                _ => return None,
            };
            Some((name.rsplit_once('_')?.1.parse::<u32>().ok()?, stage, name))
        })
        .collect();
    found.sort_by_key(|&(priority, ..)| priority);
    found.into_iter().map(|(_, stage, name)| (stage, name.into())).collect()
}

pub(crate) fn is_for_nvidia(image: &[u8]) -> bool {
    matches!(Format::of(image), Format::Elf(elf::CUDA) | Format::Fatbin)
        || ptx::recognizes(image)
        || bitcode::target_of(image) == Some(Target::Nvptx)
}

pub(crate) fn is_for_amd(image: &[u8]) -> bool {
    Format::of(image) == Format::Elf(elf::AMDGPU)
        || bitcode::target_of(image) == Some(Target::Amdgcn)
}

/// The drivers take an image with no size, so all that its headers name must lie inside it.
fn whole_elf(image: &[u8]) -> Result<(&Header, SectionTable<'_, Header>)> {
    let header = Header::parse(image).map_err(damaged)?;
    let sections = header.sections(LE, image).map_err(|_| damaged("it is cut short"))?;
    let segments = header.program_headers(LE, image).map_err(|_| damaged("it is cut short"))?;
    // Newer cubins have sections of NVIDIA's own types that take no room in the file.
    let is_whole = |section: &<Header as FileHeader>::SectionHeader| {
        section.data(LE, image).is_ok() || section.sh_type(LE).0 >= object::elf::SHT_LOPROC
    };
    if sections.is_empty()
        || !sections.iter().all(is_whole)
        || !segments.iter().all(|segment| segment.data(LE, image).is_ok())
    {
        return Err(damaged("it is cut short"));
    }
    Ok((header, sections))
}

/// `built_for` and `device` are architectures; `flag_value` is the one to build for.
fn other_architecture(built_for: impl Display, device: &str, flag_value: &str) -> Error {
    let message = format!(
        "the image is for {built_for} and the device is {device}; \
         build with --offload-arch={flag_value}"
    );
    Error::new(ErrorKind::IncompatibleImage, message)
}

/// The refusal of an image that is in no format of the device's vendor.
pub(crate) fn foreign(image: &[u8], device: &str) -> Error {
    let processor = device.split(':').next().unwrap_or(device);
    let what = super::describe(image);
    match Format::of(image) {
        Format::Unknown if !ptx::recognizes(image) => {
            Error::new(ErrorKind::InvalidImage, format!("the image is {what}"))
        }
        Format::Bitcode if let Err(cause) = Bitcode::read(image) => cause,
        _ => other_architecture(what.trim_start_matches("for "), device, processor),
    }
}
