//! Finding room on a device for the blocks of a launch. It is never given back.
//!
//! On a CPU, a block goes back to its recorded address if that is free, so nothing rests on having
//! told pointers from numbers. Otherwise it moves, with its neighbours and keeping its alignment.

use davit::{Kernel, MemoryKind};

use crate::moves::Places;
use crate::{BlockKind, Description, Result};

const PAGE: usize = 4096;
/// The largest alignment that a moved block keeps.
const LARGEST_ALIGNMENT: usize = 2 << 20;

pub(crate) fn place(
    description: &Description,
    kernel: &Kernel,
    keep_addresses: bool,
) -> Result<Places> {
    let (program, blocks) = (kernel.program(), &description.blocks);
    let is_cpu = program.device().capabilities().runs_host_code;
    let kernel_address = program.symbol(kernel.name()).ok().filter(|_| is_cpu).map(|it| it.address);
    let kernel_address = kernel_address.filter(|_| description.kernel_address != 0);
    let mut places = Places::as_recorded(description);
    places.image_shift =
        kernel_address.map_or(0, |now| now.wrapping_sub(description.kernel_address));

    let (globals, mut others): (Vec<_>, Vec<_>) =
        (0..blocks.len()).partition(|&at| blocks[at].kind == BlockKind::Global);
    for at in globals {
        places.blocks[at] = match kernel_address {
            Some(address) => address.wrapping_add(blocks[at].distance),
            None => program.symbol(&blocks[at].name).map_err(|cause| cause.to_string())?.address,
        };
    }

    others.sort_unstable_by_key(|&at| blocks[at].address);
    let mut rest = &others[..];
    while let Some(&first) = rest.first() {
        let start = blocks[first].address / PAGE * PAGE;
        let mut end = start + PAGE;
        let is_near = |&&at: &&usize| {
            let is_near = blocks[at].address <= end;
            if is_near {
                end = end.max((blocks[at].address + blocks[at].bytes).next_multiple_of(PAGE));
            }
            is_near
        };
        let neighbours;
        (neighbours, rest) = rest.split_at(rest.iter().take_while(is_near).count());
        if !(is_cpu && keep_addresses && claim(start, end - start)) {
            let align = (end - start).next_power_of_two().min(LARGEST_ALIGNMENT);
            let lead = start % align;
            let memory = program.device().allocate(MemoryKind::Device, lead + end - start, align);
            let memory =
                memory.map_err(|cause| format!("there is no room for its data: {cause}"))?;
            let address = memory.address() + lead;
            neighbours
                .iter()
                .for_each(|&at| places.blocks[at] = address + (blocks[at].address - start));
            std::mem::forget(memory);
        }
    }
    Ok(places)
}

/// Maps these pages of the process, if nothing is there.
fn claim(start: usize, bytes: usize) -> bool {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: no mapping is replaced, and only the new one is advised on or removed.
    unsafe {
        let mapped = libc::mmap(start as _, bytes, access, flags, -1, 0);
        if mapped as usize == start {
            libc::madvise(mapped, bytes, libc::MADV_HUGEPAGE);
        } else if mapped != libc::MAP_FAILED {
            // Kernels before 4.17 take the address as a hint.
            libc::munmap(mapped, bytes);
        }
        mapped as usize == start
    }
}
