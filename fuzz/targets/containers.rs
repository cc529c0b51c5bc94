//! What a program hands over: images of any format, LLVM's and Intel's containers, the compilers'
//! signatures, the table of entries, a kernel environment, source locations, and the records of a
//! strided update.
#![no_main]
#![allow(dead_code, unused_imports, reason = "the product's modules are compiled in whole")]

#[path = "../../crates/davit-hal/src/image/mod.rs"]
mod image;

use davit_hal::*;
use davit_llvm::dialect::{Dialect, Evidence};
use davit_llvm::entries::{EntryLayout, Table};
use davit_llvm::environment::KernelEnvironment;
use davit_llvm::source::{self, Place};
use davit_llvm::strided::{Encoding, MAX_RECORDS, Record, Shape, Subscripts};
use image::intel::{self, Code};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    container(input);
    offload_binaries(input);
    table_of_entries(input);
    signatures_and_environment(input);
    source_text(&String::from_utf8_lossy(input));
    strided_records(input);
});

fn container(input: &[u8]) {
    assert!(!image::describe(input).is_empty());
    assert!(
        image::cuda_hip::foreign(input, "gfx90a:xnack-").to_string().starts_with("the image is")
    );
    match Code::unpack(input) {
        Ok(code) => {
            assert!(intel::recognizes(input));
            assert!(!code.options.contains('\0'), "the options become a C string");
            let (whole, held) = (input.as_ptr_range(), code.native.unwrap_or(input).as_ptr_range());
            assert!(whole.start <= held.start && held.end <= whole.end);
        }
        Err(error) => {
            assert!(matches!(error.kind(), ErrorKind::InvalidImage | ErrorKind::IncompatibleImage));
        }
    }
}

fn offload_binaries(section: &[u8]) {
    for image in davit_llvm::container::images(section).unwrap_or_default() {
        let (whole, held) = (section.as_ptr_range(), image.bytes.as_ptr_range());
        assert!(whole.start <= held.start && held.end <= whole.end);
    }
}

/// Whichever layout is taken, the entries are in order, and each is the bytes at its own place.
fn table_of_entries(bytes: &[u8]) {
    let Ok(table) = Table::parse(bytes) else { return };
    let (entry_bytes, at) =
        if table.layout == Some(EntryLayout::Unversioned) { (32, 0) } else { (56, 16) };
    let address = |entry: &[u8]| usize::from_le_bytes(*entry[at..].first_chunk().unwrap());
    let mut addresses = bytes.chunks_exact(entry_bytes).map(address);
    for entry in table.entries {
        assert!(entry.address != 0 && entry.name != 0 && addresses.any(|it| it == entry.address));
    }
}

/// No signature, in an image or on the host, can outweigh the layout of the entries.
fn signatures_and_environment(input: &[u8]) {
    let entries = Some(EntryLayout::Versioned);
    let evidence = Evidence { entries, images: &[input], has_stubs: false };
    let dialect = Dialect::decide(&evidence, || input.to_vec());
    assert!(!dialect.to_string().contains("19"));
    let layout = dialect.kernel_environment(input.len());
    if let Some(environment) = layout.and_then(|layout| KernelEnvironment::parse(layout, input)) {
        assert!(environment.max_threads != Some(0) && environment.max_teams != Some(0));
    }
}

fn source_text(text: &str) {
    assert!(Place::parse(text).is_none_or(|place| place.line > 0));
    assert!(Place::in_kernel_name(text).is_none() || source::is_region(text.as_bytes()));
    assert!(source::name_and_file(text).is_none_or(|(name, _)| text.contains(name)));
    assert!(source::declaration(text).is_none() || text.ends_with(";;"));
}

/// A line of source text, the size, the encoding, and then the records.
fn strided_records(input: &[u8]) -> Option<()> {
    let (text, rest) = input.split_at(input.iter().take(64).position(|&byte| byte == b'\n')?);
    let [_, size, encoding, words @ ..] = rest else { return None };
    let mut words = words.as_chunks().0.iter().copied().map(usize::from_le_bytes);
    let mut word = || words.next().unwrap_or(7);
    let records: [_; MAX_RECORDS] =
        std::array::from_fn(|_| Record { offset: word(), count: word(), stride: word() });
    let subscripts = str::from_utf8(text).ok().and_then(Subscripts::of);
    let encodings = [Some(Encoding::Indices), Some(Encoding::ByteOffsets), None];
    let (size, encoding) = (usize::from(*size), encodings[usize::from(encoding % 3)]);
    let shape = Shape::read(|index| records[index], size, encoding, subscripts.as_ref()).ok()?;
    let _ = shape.offset(subscripts.as_ref());

    // No two elements overlap, and all of them fit the address space.
    let mut extent = shape.element_bytes as u128;
    for record in shape.dimensions().iter().rev() {
        assert!(extent > 0 && record.stride as u128 >= extent);
        extent += record.count.saturating_sub(1) as u128 * record.stride as u128;
        assert!(extent <= usize::MAX as u128);
    }
    Some(())
}
