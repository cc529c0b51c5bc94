//! The calls that clang emits for `kernel<<<...>>>(...)` under `-foffload-via-llvm`.
//!
//! A launch finishes before it returns, which is a valid order for any stream.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use davit::Grid;
use davit_llvm::launch::{StubArguments, StubLayout};
use davit_omp::Site;

use super::{array, entry_points};

/// CUDA's `dim3`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Dimensions([u32; 3]);

/// What is between the angle brackets.
struct Configuration {
    groups: Dimensions,
    group_size: Dimensions,
    shared_bytes: usize,
    stream: usize,
}

/// A configuration that has been pushed, and those pushed before it.
struct Pending(Configuration, Option<Box<Pending>>);

thread_local! {
    /// A stack, since working out a launch's arguments may launch other kernels. It has no
    /// destructor, so that the program's own destructors can still launch.
    static PENDING: ManuallyDrop<Cell<Option<Box<Pending>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// The arguments of the kernel whose host stub is at `stub`, as a C struct. `parameter_bytes` is the
/// size of its parameters, if the driver gives that.
///
/// # Safety
/// `passed` is what that stub passed, and all that it points to outlives the result.
unsafe fn block<'a>(
    stub: usize,
    passed: Option<&StubArguments>,
    parameter_bytes: Option<usize>,
) -> &'a [u8] {
    let Some(&StubArguments { count, data }) = passed else { return &[] };
    if count == 0 || parameter_bytes == Some(0) {
        return &[];
    }
    let implied = parameter_bytes.and_then(|bytes| StubLayout::implied_by(count, bytes));
    match (implied.unwrap_or_else(|| layout_of_module(stub)), parameter_bytes) {
        // SAFETY: the struct has this size.
        (StubLayout::Struct, _) => unsafe { array(data, count as usize) },
        // SAFETY: there is a first pointer, and it is to the start of the struct.
        (StubLayout::Pointers, Some(bytes)) => unsafe { array(*data.cast(), bytes) },
        (StubLayout::Pointers, None) => davit_omp::refuse(
            "a launch from this clang needs the kernel's parameter sizes, which the driver does not give".into(),
            "update the driver (CUDA gives them from 12.4), or build for this very GPU",
            Site::NONE,
        ),
    }
}

fn layout_of_module(stub: usize) -> StubLayout {
    let dialect = davit_omp::dialect_at(stub);
    dialect.stubs().unwrap_or_else(|| {
        davit_omp::refuse(
            format!("cannot tell how a kernel's arguments are laid out, since it may have been built by {dialect}"),
            "build the whole executable or library with one clang, and keep its `.comment` section",
            Site::NONE,
        )
    })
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

    fn llvmLaunchKernel(key: usize, groups: Dimensions, group_size: Dimensions, arguments: Option<&StubArguments>, shared_bytes: usize) -> u32 {
        // clang's `dim3` leaves the dimensions that are not given at 0.
        let [groups, group_size] = [groups, group_size].map(|Dimensions([x, y, z])| [x, y.max(1), z.max(1)]);
        // SAFETY: the key and the arguments are those of the kernel's stub, which waits meanwhile.
        unsafe { davit_omp::launch_kernel(key, &Grid::new(groups, group_size).with_shared_bytes(shared_bytes), |needed| block(key, arguments, needed)) };
        0
    }
}
