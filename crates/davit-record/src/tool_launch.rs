//! A launch that `llvm-omp-kernel-replay` 22 asks for, and the description that goes with it.
#![forbid(unsafe_code)]

use davit_omp::Convention;

use crate::description::{CONVENTIONS, NO_TARGET};
use crate::{Block, Description, Result, format, memory};

/// What the tool asks for.
pub struct ToolLaunch<'a> {
    /// The key that it registered the kernel under.
    pub key: usize,
    /// The device's number.
    pub device: usize,
    /// Where the arena was.
    pub address: usize,
    /// The arena before the launch.
    pub arena: &'a [u8],
    /// With the launch environment.
    pub arguments: Vec<usize>,
    /// Teams and threads.
    pub grid: [u32; 2],
    /// The iterations of the kernel's loop.
    pub trip_count: u64,
    /// Whether to leave the arena in `KERNEL.replay.output`.
    pub saves_output: bool,
}

/// For LLVM's own recordings: one block, in which whatever looks like a pointer is one.
pub(crate) fn whole_arena(launch: &ToolLaunch<'_>) -> Result<Description> {
    let ToolLaunch { address, arena, grid: [teams, threads], .. } = *launch;
    let is_inside = |word: usize| word.wrapping_sub(address) <= arena.len() && word != 0;
    let pointers = memory::words(address, arena).filter(|&(_, word)| is_inside(word));
    let pointers = pointers.map(|(offset, _)| [offset, 0]).collect();
    let parameter = |&word| [word, if is_inside(word) { 0 } else { NO_TARGET }];
    let description = Description {
        teams: [teams, 0, 0],
        threads: [threads, 0, 0],
        parameters: launch.arguments.iter().map(parameter).collect(),
        blocks: vec![Block { address, bytes: arena.len(), pointers, ..Block::default() }],
        ..Description::default()
    };
    let refusal = || format!("the .json file puts the memory at {address:#x}, where none can be");
    Some(description).filter(Description::is_sound).ok_or_else(refusal)
}

/// For davit's own, by the contents of the `.layout` file.
pub(crate) fn from_layout(file: &[u8], launch: &ToolLaunch<'_>) -> Result<Description> {
    let (mut description, _) = format::read_head(file)?;
    let environment = environment_position(&description);
    let arguments = launch.arguments.iter().enumerate().filter(|(at, _)| Some(*at) != environment);
    let fits = |block: &Block| {
        block.address >= launch.address
            && block.address - launch.address + block.bytes <= launch.arena.len()
    };
    if arguments.clone().count() != description.parameters.len()
        || !description.blocks.iter().all(fits)
    {
        return Err("the .json or .memory file is truncated, or from another recording".into());
    }
    description.parameters.iter_mut().zip(arguments).for_each(|(it, (_, value))| it[0] = *value);
    Ok(description)
}

/// The tool's list of arguments has a place for the launch environment.
pub(crate) fn environment_position(description: &Description) -> Option<usize> {
    match CONVENTIONS[description.convention] {
        Some(Convention::NoEnvironment) => None,
        Some(Convention::EnvironmentFirst) => Some(0),
        Some(Convention::Indirect) | None => Some(description.parameters.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arena_at_an_impossible_address_is_refused() {
        let at = |address| {
            whole_arena(&ToolLaunch {
                key: 0,
                device: 0,
                address,
                arena: &[0; 64],
                arguments: Vec::new(),
                grid: [1, 1],
                trip_count: 0,
                saves_output: false,
            })
        };
        assert!(at(0x7f00_0000_0000).is_ok());
        assert!(at(usize::MAX - 8).unwrap_err().contains("at 0xfffffffffffffff7"));
    }
}
