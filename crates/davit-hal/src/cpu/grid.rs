//! Runs a kernel once for each work-item: groups in parallel, and the work-items of one group in
//! turn on one thread. `include/davit/port/cpu.h` is the kernel's side of this convention.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use davit_process::{pool, thread};

use super::stack;
use crate::{Error, ErrorKind, Grid, Result};

/// Groups are split into this many chunks for each core, so that cores finish close together.
const RUNS_PER_CORE: u64 = 64;

/// A kernel, or a loop that calls one for each x from that of `item` while it is below `row_end`.
type Entry = unsafe extern "C" fn(arguments: *const c_void, item: *mut Item, row_end: *const usize);

/// Aligned for any type.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

const ZEROS: Line = Line([0; 64]);

/// `davit_cpu_item`.
#[repr(C)]
struct Item {
    local_id: [u32; 3],
    group_id: [u32; 3],
    group_size: [u32; 3],
    group_count: [u32; 3],
    dynamic_shared: *mut Line,
    barrier: unsafe extern "C" fn(*mut Item),
    fail: unsafe extern "C" fn(*mut Item, *const c_char),
}

/// One thread's state. Kernels call back with its address, so it is reached only by pointer.
#[repr(C)]
struct Group {
    item: Item,
    entry: Entry,
    arguments: *const c_void,
    /// The first work-item that has not begun; past the last plane once all have.
    unstarted: [u32; 3],
    /// 0 unless `entry` is running work-items that have not met a barrier.
    row_end: usize,
    stack_base: *const u64,
    /// The work-items at a barrier, in order of arrival, with their frames.
    waiting: VecDeque<([u32; 3], Vec<u64>)>,
    spare_frames: Vec<u64>,
    failure: Option<String>,
}

impl Group {
    /// Notes how far `entry` has come, and stops it from beginning another work-item.
    #[inline]
    fn end_row(&mut self) {
        if std::mem::take(&mut self.row_end) > 0 {
            self.unstarted = after(self.item.local_id, self.item.group_size);
        }
    }
}

/// # Safety
/// The function follows the convention, and is sound on the arguments.
pub(super) unsafe fn run(function: usize, grid: &Grid, block: &[u8]) -> Result<()> {
    let (mut small, mut large) = ([ZEROS; 2], Vec::new());
    let aligned: &mut [Line] = if block.len() <= size_of_val(&small) {
        &mut small
    } else {
        large.resize(block.len().div_ceil(size_of::<Line>()), ZEROS);
        &mut large
    };
    // SAFETY: the copy has room for the block.
    unsafe { aligned.as_mut_ptr().cast::<u8>().copy_from(block.as_ptr(), block.len()) };
    let arguments = aligned.as_ptr() as usize;

    let groups = grid.groups.iter().try_fold(1_u64, |product, &n| product.checked_mul(n.into()));
    let groups = groups.filter(|&n| n > 0 && !grid.group_size.contains(&0)).ok_or_else(|| {
        Error::new(ErrorKind::InvalidSize, format!("cannot run a grid of {grid:?}"))
    })?;
    let failure = OnceLock::new();
    let per_run = groups.div_ceil(u64::from(pool::width()) * RUNS_PER_CORE);
    let run = |index: usize| {
        let first = index as u64 * per_run;
        let count = per_run.min(groups - first);
        if (grid.is_cooperative || failure.get().is_none())
            // SAFETY: the caller's promise.
            && let Err(error) = unsafe { run_groups(function, arguments, grid, first, count) }
        {
            let _ = failure.set(error);
        }
    };
    let runs = groups.div_ceil(per_run) as usize;
    if grid.is_cooperative {
        // The pool would run two in turn if a worker were busy.
        thread::all_at_once(c"davit-group", runs, &run).map_err(|cause| {
            let message = format!("cannot start a thread for each group: {cause}");
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
    } else {
        pool::for_each(runs, &run);
    }
    failure.into_inner().map_or(Ok(()), Err)
}

/// # Safety
/// As for [`run`]. `arguments` is the address of an aligned copy of the block.
unsafe fn run_groups(
    function: usize,
    arguments: usize,
    grid: &Grid,
    first: u64,
    count: u64,
) -> Result<()> {
    let mut shared = Vec::<Line>::new();
    let lines = grid.shared_bytes.div_ceil(size_of::<Line>());
    crate::heap::reserve(&mut shared, lines, "shared memory")?;
    let [width, height, _] = grid.groups.map(u64::from);
    let mut group = Group {
        item: Item {
            local_id: [0; 3],
            group_id: [first % width, first / width % height, first / width / height]
                .map(|id| id as u32),
            group_size: grid.group_size,
            group_count: grid.groups,
            dynamic_shared: if grid.shared_bytes == 0 { null_mut() } else { shared.as_mut_ptr() },
            barrier,
            fail,
        },
        // SAFETY: the caller passes a function that follows the convention.
        entry: unsafe { std::mem::transmute::<usize, Entry>(function) },
        arguments: arguments as _,
        unstarted: [0; 3],
        row_end: 0,
        stack_base: null(),
        waiting: VecDeque::new(),
        spare_frames: Vec::new(),
        failure: None,
    };
    for _ in 0..count {
        // SAFETY: the caller's promise.
        unsafe { run_group(&raw mut group) };
        if let Some(cause) = group.failure.take() {
            let Item { local_id, group_id, .. } = group.item;
            let message = format!("work-item {local_id:?} of group {group_id:?} failed: {cause}");
            return Err(Error::new(ErrorKind::KernelFault, message));
        }
        group.item.group_id = after(group.item.group_id, grid.groups);
    }
    Ok(())
}

/// The next position in a box, counting along x first.
#[inline]
fn after([x, y, z]: [u32; 3], [width, height, _]: [u32; 3]) -> [u32; 3] {
    match (x + 1 < width, y + 1 < height) {
        (true, _) => [x + 1, y, z],
        (false, true) => [0, y + 1, z],
        (false, false) => [0, 0, z + 1],
    }
}

/// Every work-item begins before any goes on from a barrier, and they go on in the order in which
/// they arrived, so none passes a barrier that another has yet to reach.
///
/// # Safety
/// The group belongs to this thread, and its kernel is sound on its arguments.
#[inline(never)]
unsafe fn run_group(group: *mut Group) {
    // SAFETY: the group is this thread's, and no reference to it is held while a kernel runs.
    // Every `enter` is made from this frame, so the base is the same.
    unsafe {
        (*group).unstarted = [0; 3];
        while (*group).failure.is_none() {
            let (mut saved, mut words) = (null(), 0);
            if (*group).unstarted[2] == (*group).item.group_size[2] {
                let Some((id, frames)) = (*group).waiting.pop_front() else { return };
                (saved, words) = (frames.as_ptr(), frames.len());
                ((*group).item.local_id, (*group).spare_frames) = (id, frames);
            }
            stack::enter(group.cast(), start_items, &raw mut (*group).stack_base, saved, words);
        }
    }
}

/// # Safety
/// Only `stack::enter` calls it, with the group that `run_group` passed.
unsafe extern "C" fn start_items(group: *mut c_void, _: *const u64) {
    let group = group.cast::<Group>();
    // SAFETY: as in `run_group`; the launch's caller answers for the kernel.
    unsafe {
        while (*group).unstarted[2] < (*group).item.group_size[2] {
            (*group).item.local_id = (*group).unstarted;
            (*group).row_end = (*group).item.group_size[0] as usize;
            ((*group).entry)((*group).arguments, group.cast(), &raw const (*group).row_end);
            (*group).end_row();
        }
    }
}

/// # Safety
/// The item is the one that the calling kernel was given.
unsafe extern "C" fn barrier(item: *mut Item) {
    /// # Safety
    /// Only `stack::leave` calls it, with the running group and the lowest address of its frames.
    unsafe extern "C" fn save(group: *mut c_void, lowest: *const u64) {
        // SAFETY: no kernel runs meanwhile, and the work-item's frames lie between the two.
        unsafe {
            let group = &mut *group.cast::<Group>();
            group.end_row();
            let words = group.stack_base.offset_from_unsigned(lowest);
            let mut frames = std::mem::take(&mut group.spare_frames);
            frames.clear();
            frames.reserve(words);
            frames.as_mut_ptr().copy_from_nonoverlapping(lowest, words);
            frames.set_len(words);
            group.waiting.push_back((group.item.local_id, frames));
        }
    }
    // SAFETY: an item is the first field of its group, whose `enter` is running.
    unsafe { stack::leave(item.cast(), save, (*item.cast::<Group>()).stack_base) }
}

/// # Safety
/// As for [`barrier`], and the message is null or a C string.
unsafe extern "C" fn fail(item: *mut Item, message: *const c_char) {
    extern "C" fn abandon(_: *mut c_void, _: *const u64) {}
    let group = item.cast::<Group>();
    // SAFETY: as in `barrier`; the kernel passes a C string or null.
    unsafe {
        let message = if message.is_null() { c"no cause given" } else { CStr::from_ptr(message) };
        (*group).failure = Some(message.to_string_lossy().into_owned());
        stack::leave(group.cast(), abandon, (*group).stack_base);
    }
}
