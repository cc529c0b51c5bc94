//! The files of `davit record` and of `LIBOMPTARGET_RECORD`, and the moving of their pointers.
//! Each input is read as it is, and again with its checksums put right. No recorded code runs.
#![no_main]
#![allow(dead_code, reason = "the product's modules are compiled in whole")]

#[path = "../../crates/davit-record/src/description.rs"]
mod description;
#[path = "../../crates/davit-record/src/format.rs"]
mod format;
#[path = "../../crates/davit-record/src/memory.rs"]
mod memory;
#[path = "../../crates/davit-record/src/moves.rs"]
mod moves;
#[path = "../../crates/davit-record/src/tool_launch.rs"]
mod tool_launch;

use description::{Block, Description};
use format::Recording;
use moves::{Moves, Places};
use tool_launch::ToolLaunch;

type Result<T> = std::result::Result<T, String>;

const HEAD_BYTES: usize = 16;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = Recording::parse(input, true);
    let file = with_right_checksums(input);
    if let Ok(recording) = Recording::parse(&file, true).or(Recording::parse(&file, false)) {
        davits_own(&recording, &file);
    }
    llvms(&file);
});

fn with_right_checksums(input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    let mut rest = file.get_mut(HEAD_BYTES..).unwrap_or_default();
    while let Some(length) = rest.split_off_mut(..8)
        && let Some(frame) = rest.split_off_mut(..memory::word_at(length, 0))
        && let Some(sum) = rest.split_off_mut(..8)
    {
        sum.copy_from_slice(&format::checksum(frame).to_le_bytes());
    }
    file
}

fn davits_own(Recording { description, inputs, outputs, .. }: &Recording<'_>, file: &[u8]) {
    let mut head = Vec::new();
    format::write_head(&mut head, description).unwrap();
    assert!(file.starts_with(&head), "a description has one encoding");
    for contents in outputs.iter().chain([inputs]) {
        let sizes = contents.iter().map(|bytes| bytes.len());
        assert!(sizes.eq(description.blocks.iter().map(|block| block.bytes)));
    }
    replay(description, inputs, outputs.as_ref().unwrap_or(inputs));
}

/// The tool's arena is what follows the description, or the whole file if there is none.
fn llvms(file: &[u8]) {
    let (recorded, arena) = format::read_head(file).unwrap_or((Description::default(), file));
    let mut words = memory::words(0, arena).map(|(_, word)| word);
    let first_block = recorded.blocks.first().map(|block| block.address);
    let launch = ToolLaunch {
        key: 0,
        device: 0,
        address: first_block.or(words.next()).unwrap_or(0),
        arena,
        arguments: words.take(recorded.parameters.len() + arena.len() % 2).collect(),
        grid: [1, 1],
        trip_count: 0,
        saves_output: true,
    };
    let described = tool_launch::from_layout(file, &launch);
    let Ok(description) = described.or_else(|_| tool_launch::whole_arena(&launch)) else { return };
    let contents = |block: &Block| &arena[block.address - launch.address..][..block.bytes];
    let inputs: Vec<_> = description.blocks.iter().map(contents).collect();
    replay(&description, &inputs, &inputs);
}

/// Moves the blocks as a replay does. A kernel that changes nothing must verify.
fn replay(description: &Description, inputs: &[&[u8]], outputs: &[&[u8]]) {
    let recorded = Places::as_recorded(description);
    let blocks = (1..=inputs.len()).map(|index| index << 32).collect();
    let placed = Places { blocks, image_shift: 1 << 50 };
    let forth = Moves::new(description, &recorded, &placed);
    let back = Moves::new(description, &placed, &recorded);
    for &[word, target] in &description.parameters {
        assert_eq!(back.carry([forth.carry([word, target]), target]), word);
    }
    for (index, Block { pointers, .. }) in description.blocks.iter().enumerate() {
        let moved = forth.input(pointers, inputs[index]);
        let mut unchanged = moved.to_vec();
        back.output(index, pointers, &moved, &mut unchanged);
        assert!(unchanged == inputs[index], "{}", description.block_title(index));
        forth.output(index, pointers, inputs[index], &mut outputs[index].to_vec());
    }
}
