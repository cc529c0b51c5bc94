//! What a program hands over: images of any format, Intel's container, the table of entries, and
//! the records of a strided update.
#![no_main]
#![allow(dead_code, unused_imports, reason = "the product's modules are compiled in whole")]

#[path = "../../crates/davit-capi/src/tgt/entry_table.rs"]
mod entry_table;
#[path = "../../crates/davit-hal/src/image/mod.rs"]
mod image;
#[path = "../../crates/davit-capi/src/tgt/shape.rs"]
mod shape;
#[path = "../../crates/davit-capi/src/tgt/subscripts.rs"]
mod subscripts;

use davit_hal::*;
use image::intel::{self, Code};
use shape::{MAX_RECORDS, Record, Shape};
use subscripts::Subscripts;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    container(input);
    table_of_entries(input);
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

/// Whichever layout is taken, each entry is the bytes at its own place.
fn table_of_entries(table: &[u8]) {
    let addresses: Vec<_> = entry_table::entries(table).iter().map(|entry| entry.address).collect();
    let is_layout = |entry_bytes: usize, at: usize| {
        let address = |entry: &[u8]| usize::from_le_bytes(*entry[at..].first_chunk().unwrap());
        table.chunks_exact(entry_bytes).map(address).eq(addresses.iter().copied())
    };
    assert!(is_layout(32, 0) || is_layout(56, 16));
}

/// A line of source text, the size, the release, and then the records.
fn strided_records(input: &[u8]) -> Option<()> {
    let (text, rest) = input.split_at(input.iter().take(64).position(|&byte| byte == b'\n')?);
    let [_, size, release, words @ ..] = rest else { return None };
    let mut words = words.as_chunks().0.iter().copied().map(usize::from_le_bytes);
    let mut word = || words.next().unwrap_or(7);
    let records: [_; MAX_RECORDS] =
        std::array::from_fn(|_| Record { offset: word(), count: word(), stride: word() });
    let subscripts = str::from_utf8(text).ok().and_then(Subscripts::of);
    let (size, release) = (usize::from(*size), || Some(u32::from(*release)));
    let shape = Shape::read(|index| records[index], size, release, subscripts.as_ref()).ok()?;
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
