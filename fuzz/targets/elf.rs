//! The metadata of CPU and GPU images: shared objects, cubins, fatbins, AMD's code objects, PTX
//! and bitcode.
#![no_main]
#![allow(dead_code, unused_imports, reason = "the product's modules are compiled in whole")]

#[path = "../../crates/davit-hal/src/image/mod.rs"]
mod image;

use davit_hal::*;
use davit_omp::symbols;
use image::cuda_hip::{FunctionAddress, carried_ptx, cubin, fatbin, hsaco, ptx};
use image::{Format, elf, shared_object};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for name in symbols::weak_static_locals(input) {
        assert!(name.to_str().is_err() || symbols::mentions(input, name.to_str().unwrap()));
    }
    symbols::definitions(input);
    match Format::of(input) {
        Format::Elf(elf::CUDA) => nvidia(input),
        Format::Elf(elf::AMDGPU) => amd(input),
        Format::Elf(_) => cpu(input),
        Format::Fatbin => _ = fatbin::for_device(input, "sm_80", |code| ptx::check(code, "sm_80")),
        Format::Bitcode => bitcode(input),
        _ if ptx::recognizes(input) => text(input),
        _ => {}
    }
});

fn cpu(input: &[u8]) {
    if shared_object::check(input).is_ok() {
        elf::exports(input).expect("an image that passes the check has its symbols");
        let _ = link(input.to_vec());
    }
}

/// Makes every edit that linking to other libraries can.
fn link(mut image: Vec<u8>) -> davit::Result<()> {
    symbols::has_constructors_or_destructors(&image)?;
    symbols::export_load_address(&mut image)?;
    for import in symbols::imports(&image)? {
        import.slots(&image)?;
        import.bind(&mut image, 1);
    }
    symbols::keep_slots_writable(&mut image)?;
    let needed = symbols::needed_libraries(&image)?;
    needed.iter().try_for_each(|name| symbols::drop_needed_library(&mut image, name))
}

fn bitcode(input: &[u8]) {
    let Ok(found) = image::bitcode::Bitcode::read(input) else { return };
    for name in found.processor.iter().chain([&found.triple]) {
        assert!(!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic()));
    }
}

fn nvidia(input: &[u8]) {
    for text in carried_ptx::texts(input).unwrap_or_default() {
        let source_of = text.source_map.expect("each text has a map");
        assert!((0..100).filter_map(source_of).all(|source| source.line > 0));
    }
    let _ = cubin::check(input, "sm_80", 12);
    let Ok(prepared) = cubin::prepare(input) else { return };
    assert!(prepared.bytes == input);
    for address in prepared.functions.values() {
        if let FunctionAddress::Stored { offset, .. } = address {
            assert!(offset.checked_add(size_of::<u64>()).is_some(), "a word is read from there");
        }
    }
}

fn amd(input: &[u8]) {
    let verdict = |image| hsaco::check(image, "gfx90a:sramecc+:xnack-", (6, 3));
    let before = verdict(input);
    let Ok(prepared) = hsaco::prepare(input) else { return };
    // Only the marks of constructors change, and what is left is the same code object.
    assert_eq!(prepared.bytes.len(), input.len());
    if prepared.bytes != input {
        let mut changes = input.iter().zip(&prepared.bytes).filter(|(old, new)| old != new);
        assert!(changes.all(|(old, new)| b"init_f".contains(old) && b"none".contains(new)));
        assert_eq!(verdict(&prepared.bytes).is_ok(), before.is_ok());
    }
    for parameters in prepared.directory.expect("the metadata names everything").kernels.values() {
        assert!(parameters.iter().all(|range| range.start <= range.end));
    }
}

fn text(input: &[u8]) {
    let verdict = ptx::check(input, "sm_120");
    let prepared = ptx::prepare(input);
    // The driver gets one C string: the text, and then davit's additions.
    let terminator = prepared.bytes.iter().position(|&byte| byte == 0);
    assert_eq!(terminator, Some(prepared.bytes.len() - 1));
    if verdict.is_ok() {
        assert!(prepared.bytes.starts_with(input.split(|&byte| byte == 0).next().unwrap()));
        assert_eq!(ptx::check(&prepared.bytes, "sm_120"), Ok(()));
    }
}
