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

/// What both layouts of a launch's arguments start with, though nothing marks which it is. Up to
/// clang 22, `count` is the size of a C struct of them, and `data` points to that. From 23 on it is
/// their number, and `data` points to pointers to the members of such a struct.
#[repr(C)]
struct Header {
    count: u32,
    data: *const u8,
}

const FIRST_WITH_POINTERS: u32 = 23;

/// Whether the file that holds a kernel's host stub was built by clang 23 or later.
fn is_built_with_pointers(stub: usize) -> bool {
    let releases = davit_omp::clang_releases(stub);
    let is_new = |&release: &u32| release >= FIRST_WITH_POINTERS;
    match (releases.iter().any(is_new), releases.iter().all(is_new)) {
        (true, true) => true,
        (false, false) => false,
        _ => davit_omp::refuse(
            "cannot tell whether a kernel's arguments are laid out as clang 22 or as clang 23 does"
                .into(),
            "build the whole executable or library with one clang, and keep its `.comment` section",
            Site::NONE,
        ),
    }
}

/// The arguments as a C struct, given the size of the kernel's parameters if that is known.
///
/// # Safety
/// The header is what `stub` passed, and all that it points to outlives the result.
unsafe fn block<'a>(stub: usize, header: Option<&Header>, needed: Option<usize>) -> &'a [u8] {
    let Some(&Header { count: count @ 1.., data }) = header.filter(|_| needed != Some(0)) else {
        return &[];
    };
    let (count, pointers) = (count as usize, data.cast::<[usize; 2]>());
    // A struct is no smaller than the parameters, and they are no more than their bytes. So only an
    // equal count is in doubt, and as a number it would mean that every member is one byte.
    let may_list_bytes = || {
        count < size_of::<[usize; 2]>() || {
            // SAFETY: in either layout, at least `count` bytes are there.
            let [first, second] = unsafe { pointers.read_volatile() };
            second == first.wrapping_add(1)
        }
    };
    let has_pointers = match needed {
        Some(bytes) if count != bytes => count < bytes,
        _ => (needed.is_none() || may_list_bytes()) && is_built_with_pointers(stub),
    };
    match (has_pointers, needed) {
        // SAFETY: the struct has this size.
        (false, _) => unsafe { array(data, count) },
        // SAFETY: there is a first pointer, which is to the start of the struct.
        (true, Some(bytes)) => unsafe { array(*data.cast(), bytes) },
        (true, None) => davit_omp::refuse(
            "a launch from clang 23 needs the kernel's parameter sizes, which the driver does not give".into(),
            "update the driver (CUDA gives them from 12.4), or build for this very GPU",
            Site::NONE,
        ),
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
        // SAFETY: the kernel's stub passes four places on its stack.
        unsafe { (*groups, *group_size, *shared_bytes, *stream) = (last.groups, last.group_size, last.shared_bytes, last.stream) };
        0
    }

    fn llvmLaunchKernel(key: usize, groups: Dimensions, group_size: Dimensions, arguments: Option<&Header>, shared_bytes: usize) -> u32 {
        // clang's `dim3` leaves the dimensions that are not given at 0.
        let [groups, group_size] = [groups, group_size].map(|Dimensions([x, y, z])| [x, y.max(1), z.max(1)]);
        // SAFETY: the key and the arguments are those of the kernel's stub, which waits meanwhile.
        unsafe { davit_omp::launch_kernel(key, &Grid::new(groups, group_size).with_shared_bytes(shared_bytes), |needed| block(key, arguments, needed)) };
        0
    }
}
