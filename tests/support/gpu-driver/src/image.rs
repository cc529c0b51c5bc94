//! Reads what a driver reads from a cubin or an AMD code object. PTX goes through the real `ptxas`.

use std::collections::HashMap;
use std::ffi::CStr;
use std::ops::Range;
use std::process::Command;

use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{
    LittleEndian as LE, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind,
};
use rmpv::Value;

use crate::machine::{INVALID_IMAGE, INVALID_PTX, NEWER_PTX, NO_BINARY, Status};
use crate::settings::{self, Settings};

pub type Elf<'a> = ElfFile64<'a, LE>;

#[derive(Default)]
pub struct Image {
    pub kernels: HashMap<String, Kernel>,
    pub variables: Vec<Variable>,
    /// Each function's name and its address in the image.
    pub functions: Vec<(String, usize)>,
}

#[derive(Clone, Default)]
pub struct Kernel {
    pub parameters: Vec<Range<usize>>,
    pub max_items: u32,
    pub shared_bytes: usize,
    /// Whether HIP runs it by itself, at loading or unloading.
    pub is_automatic: bool,
    /// Whether it asks HIP for a hostcall buffer.
    pub may_call_host: bool,
}

pub struct Variable {
    pub name: String,
    pub address: usize,
    pub contents: Vec<u8>,
    /// The offsets at which the loader writes a function's address, with the function's name.
    pub pointers: Vec<(usize, String)>,
}

pub fn number(bytes: &[u8], at: usize, width: usize) -> usize {
    bytes[at..at + width].iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// The driver is not told the size, and trusts the headers as the real ones do.
///
/// # Safety
/// The address is that of a whole ELF file.
pub unsafe fn elf_at<'a>(start: *const u8) -> &'a [u8] {
    // SAFETY: the caller's promise.
    let prefix = |bytes| unsafe { std::slice::from_raw_parts(start, bytes) };
    let header = prefix(64);
    let table_end =
        |at, size| number(header, at, 8) + number(header, size, 2) * number(header, size + 2, 2);
    prefix(table_end(32, 54).max(table_end(40, 58)))
}

/// The cubin, or the status and the log of a failure.
pub fn assemble(ptx: &CStr, settings: &Settings) -> Result<Vec<u8>, (i32, String)> {
    let text = ptx.to_string_lossy();
    let version =
        text.lines().find_map(|line| line.strip_prefix(".version ")?.trim().parse::<f32>().ok());
    // PTX 8 came with CUDA 12.
    if version.is_some_and(|version| version as i32 + 4 > settings.version / 1000) {
        return Err((NEWER_PTX, String::new()));
    }
    let Some(assembler) = settings::text("PTXAS") else { violation!("TEST_GPU_PTXAS is not set") };
    let folder = tempfile::tempdir().expect("a temporary folder");
    std::fs::write(folder.path().join("in.ptx"), ptx.to_bytes()).expect("a writable folder");
    let mut command = Command::new(assembler);
    command
        .args(["-c", "-O0", "-arch", &settings.architecture, "in.ptx", "-o", "out"])
        .current_dir(&folder);
    let log = command.output().expect("ptxas runs").stderr;
    std::fs::read(folder.path().join("out"))
        .map_err(|_| (INVALID_PTX, String::from_utf8_lossy(&log).into()))
}

fn parse(bytes: &[u8], machine: u16) -> Status<(Elf<'_>, Image)> {
    let elf = Elf::parse(bytes).map_err(|_| INVALID_IMAGE)?;
    if elf.elf_header().e_machine(LE).0 != machine {
        return Err(INVALID_IMAGE);
    }
    let mut image = Image::default();
    for symbol in elf.symbols().filter(|symbol| symbol.is_global()) {
        let (Ok(name), Some(section)) = (symbol.name(), symbol.section_index()) else { continue };
        let section = elf.section_by_index(section).map_err(|_| INVALID_IMAGE)?;
        let (name, address) = (name.to_owned(), symbol.address() as usize);
        if symbol.kind() == SymbolKind::Text {
            image.functions.push((name, address));
        } else if symbol.size() > 0 && !name.ends_with(".kd") {
            let start = address - section.address() as usize;
            let span = start..start + symbol.size() as usize;
            let stored = section.data().ok().and_then(|data| data.get(span.clone()));
            let pointers = section.relocations().filter_map(|(at, relocation)| {
                let RelocationTarget::Symbol(target) = relocation.target() else { return None };
                let target =
                    elf.symbol_by_index(target).ok().filter(|s| s.kind() == SymbolKind::Text)?;
                span.contains(&(at as usize)).then_some(())?;
                Some((at as usize - start, target.name().ok()?.into()))
            });
            let contents = stored.map_or_else(|| vec![0; span.len()], <[u8]>::to_vec);
            image.variables.push(Variable {
                name,
                address,
                contents,
                pointers: pointers.collect(),
            });
        }
    }
    Ok((elf, image))
}

pub fn cubin(bytes: &[u8], architecture: &str) -> Status<Image> {
    let (elf, mut image) = parse(bytes, 190)?;
    let built_for = usize::from(bytes[if bytes[8] == 7 { 48 } else { 49 }]);
    let device: usize = architecture[3..].parse().expect("an architecture such as sm_80");
    if built_for > device || built_for / 10 != device / 10 {
        return Err(NO_BINARY);
    }
    for symbol in elf.symbols().filter(|symbol| symbol.elf_symbol().st_other.0 & 0x10 != 0) {
        let name = symbol.name().map_err(|_| INVALID_IMAGE)?;
        let section = |prefix| elf.section_by_name(&format!(".nv.{prefix}.{name}"));
        let shared_bytes = section("shared").map_or(0, |section| section.size() as usize);
        let mut kernel = Kernel { max_items: 1024, shared_bytes, ..Kernel::default() };
        // Each attribute is a format, a tag and a value, which for format 4 is a payload's size.
        let mut rest = section("info").and_then(|s| s.data().ok()).ok_or(INVALID_IMAGE)?;
        while let [format, tag, _, _, payload @ ..] = rest {
            match tag {
                0x05 => {
                    kernel.max_items = (0..3).map(|at| number(payload, at * 4, 4) as u32).product()
                }
                0x17 => {
                    let offset = number(payload, 6, 2);
                    kernel.parameters.push(offset..offset + (number(payload, 8, 4) >> 18));
                }
                _ => {}
            }
            rest = &payload[if *format == 4 { number(rest, 2, 2) } else { 0 }..];
        }
        kernel.parameters.sort_by_key(|parameter| parameter.start);
        image.kernels.insert(name.into(), kernel);
    }
    Ok(image)
}

pub fn hsaco(bytes: &[u8], architecture: &str) -> Status<Image> {
    let (elf, mut image) = parse(bytes, 224)?;
    let section = elf.section_by_name(".note").ok_or(INVALID_IMAGE)?;
    let mut notes =
        section.elf_section_header().notes(LE, bytes).ok().flatten().ok_or(INVALID_IMAGE)?;
    // Each object that was linked brings a note.
    let mut kernels = Vec::new();
    while let Some(note) = notes.next().map_err(|_| INVALID_IMAGE)? {
        let metadata = rmpv::decode::read_value(&mut note.desc()).map_err(|_| INVALID_IMAGE)?;
        let target = metadata["amdhsa.target"].as_str().and_then(|target| target.split_once("--"));
        let mut parts = target.ok_or(INVALID_IMAGE)?.1.split(':');
        if !parts.all(|part| architecture.split(':').any(|p| p == part)) {
            return Err(NO_BINARY);
        }
        kernels.extend(metadata["amdhsa.kernels"].as_array().into_iter().flatten().cloned());
    }
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let size = |value: &Value| value.as_u64().expect("a number") as usize;
    for kernel in kernels {
        let mut parameters = list(&kernel[".args"]);
        let may_call_host = parameters
            .iter()
            .any(|one| one[".value_kind"].as_str() == Some("hidden_hostcall_buffer"));
        parameters.retain(|one| {
            !one[".value_kind"].as_str().is_some_and(|kind| kind.starts_with("hidden"))
        });
        let range =
            |one: &Value| size(&one[".offset"])..size(&one[".offset"]) + size(&one[".size"]);
        let described = Kernel {
            parameters: parameters.iter().map(range).collect(),
            max_items: size(&kernel[".max_flat_workgroup_size"]) as u32,
            shared_bytes: size(&kernel[".group_segment_fixed_size"]),
            may_call_host,
            is_automatic: matches!(kernel[".kind"].as_str(), Some("init" | "fini")),
        };
        image.kernels.insert(kernel[".name"].as_str().ok_or(INVALID_IMAGE)?.into(), described);
    }
    Ok(image)
}
