//! The calls that clang emits for `kernel<<<...>>>(...)` under `-foffload-via-llvm`.
//!
//! A launch finishes before it returns, which is a valid order for any stream.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use davit::Grid;
use davit_omp::Site;

use super::{array, entry_points};

#[repr(C)]
#[derive(Clone, Copy)]
struct Dimensions([u32; 3]);

struct Configuration {
    groups: Dimensions,
    group_size: Dimensions,
    shared_bytes: usize,
    stream: usize,
}

struct Pending(Configuration, Option<Box<Pending>>);

thread_local! {
    /// A stack, since working out a launch's arguments may launch other kernels. It has no
    /// destructor, so that the program's own destructors can still launch.
    static PENDING: ManuallyDrop<Cell<Option<Box<Pending>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// The arguments as a C struct, given the size of the kernel's parameters if that is known.
///
/// Nothing marks the layout. Up to clang 22 it is {u64 bytes, struct*, null}. From 23 on it is
/// {u32 count, pointers to the members of such a struct}, and the count is below the size unless
/// every member is one byte.
///
/// # Safety
/// `header` is one of those, in the caller's stack frame with all that it points to.
unsafe fn block<'a>(header: *const usize, needed: Option<usize>) -> &'a [u8] {
    const NEARBY: usize = 1 << 16;
    if header.is_null() || needed == Some(0) {
        return &[];
    }
    // SAFETY: the caller's promise. A word read past the shorter layout is still on the stack.
    unsafe {
        let word = |list: *const usize, index| list.add(index).read_volatile();
        let (size, list) = (word(header, 0), word(header, 1) as *const usize);
        let count = size as u32 as usize;
        let fits_old = size == count && word(header, 2) == 0;
        let lists_bytes = || {
            let first = word(list, 0);
            first.abs_diff(header as usize) < NEARBY
                && (count > 1 || !fits_old)
                && (1..count).all(|index| word(list, index) == first + index)
        };
        match needed {
            Some(bytes) if count < bytes || count == bytes && lists_bytes() => {
                array(if count == 0 { std::ptr::null() } else { word(list, 0) as _ }, bytes)
            }
            None if !fits_old => davit_omp::refuse(
                "a launch from clang 23 needs the kernel's parameter sizes, which the driver does not give".into(),
                "update the driver (CUDA gives them from 12.4), or build for this very GPU",
                Site::NONE,
            ),
            _ => array(list.cast(), count),
        }
    }
}

entry_points! {
    fn __llvmPushCallConfiguration(groups: Dimensions, group_size: Dimensions, shared_bytes: usize, stream: usize) -> u32 {
        let configuration = Configuration { groups, group_size, shared_bytes, stream };
        PENDING.with(|top| top.set(Some(Box::new(Pending(configuration, top.take())))));
        0
    }

    fn __llvmPopCallConfiguration(groups: *mut Dimensions, group_size: *mut Dimensions, shared_bytes: *mut usize, stream: *mut usize) -> u32 {
        let Some(Pending(last, earlier)) = PENDING.with(|top| top.take()).map(|top| *top) else {
            davit_omp::refuse("a kernel was called without a launch configuration".into(), "launch it with <<<...>>>", Site::NONE)
        };
        PENDING.with(|top| top.set(earlier));
        (*groups, *group_size, *shared_bytes, *stream) = (last.groups, last.group_size, last.shared_bytes, last.stream);
        0
    }

    fn llvmLaunchKernel(key: usize, groups: Dimensions, group_size: Dimensions, arguments: *const usize, shared_bytes: usize) -> u32 {
        // clang's `dim3` leaves the dimensions that are not given at 0.
        let [groups, group_size] = [groups, group_size].map(|Dimensions([x, y, z])| [x, y.max(1), z.max(1)]);
        davit_omp::launch_kernel(key, &Grid::new(groups, group_size).with_shared_bytes(shared_bytes), |needed| block(arguments, needed));
        0
    }
}
