//! The `omp_*` routines that libomp leaves to the offload runtime.

use std::ffi::c_int;

use davit_omp::routines::{self, Operand, Rectangle};

use super::tasks::{self, DependObject};
use super::{array, entry_points};

const FAILED: c_int = -1;

fn status(outcome: Option<()>) -> c_int {
    outcome.map_or(FAILED, |()| 0)
}

/// The arguments of `omp_target_memcpy_rect`, copied so that a task can outlive them.
struct RectangleCopy {
    arrays: [Operand; 2],
    element_bytes: usize,
    /// The volume, both offsets and both dimensions, one after another.
    numbers: Vec<usize>,
}

impl RectangleCopy {
    /// The error is what the routine returns instead of copying.
    ///
    /// # Safety
    /// Each list is null or has `rank` numbers.
    unsafe fn new(
        arrays: [Operand; 2],
        element_bytes: usize,
        rank: c_int,
        lists: [*const usize; 5],
    ) -> Result<Self, c_int> {
        if arrays.iter().all(|array| array.address == 0) {
            // The program asks how many dimensions are supported.
            return Err(c_int::MAX);
        }
        if rank < 1 || element_bytes == 0 || lists.iter().any(|list| list.is_null()) {
            return Err(FAILED);
        }
        // SAFETY: each list has a number for each dimension.
        let numbers = lists.map(|list| unsafe { array(list, rank as usize) }).concat();
        Ok(Self { arrays, element_bytes, numbers })
    }

    /// # Safety
    /// The arrays are valid, with the dimensions that were given.
    unsafe fn run(&self) -> c_int {
        let rank = self.numbers.len() / 5;
        let list = |index: usize| &self.numbers[index * rank..][..rank];
        let [to, from] = [0, 1].map(|i| Rectangle {
            array: self.arrays[i],
            offsets: list(1 + i),
            dimensions: list(3 + i),
        });
        // SAFETY: the program answers for its arrays.
        status(unsafe { routines::copy_rectangle(to, from, self.element_bytes, list(0)) })
    }
}

fn operands(to: usize, to_device: c_int, from: usize, from_device: c_int) -> [Operand; 2] {
    [Operand { address: to, device: to_device }, Operand { address: from, device: from_device }]
}

/// A task cannot report its result, so what can be checked is checked before it is made.
fn are_usable(operands: &[Operand]) -> bool {
    operands.iter().all(|operand| routines::exists(operand.device) && operand.address != 0)
}

entry_points! {
    fn omp_get_num_devices() -> c_int {
        davit_omp::device_count() as c_int
    }

    fn omp_target_alloc(bytes: usize, device: c_int) -> usize {
        routines::allocate(bytes, device).unwrap_or(0)
    }

    fn omp_target_free(address: usize, device: c_int) {
        // SAFETY: the program has finished with the memory that it frees.
        unsafe { routines::free(address, device) };
    }

    fn omp_target_is_present(host: usize, device: c_int) -> c_int {
        routines::mapped_address(host, device).is_some().into()
    }

    fn omp_get_mapped_ptr(host: usize, device: c_int) -> usize {
        routines::mapped_address(host, device).unwrap_or(0)
    }

    fn omp_target_is_accessible(host: usize, bytes: usize, device: c_int) -> c_int {
        routines::is_accessible(host, bytes, device).into()
    }

    fn omp_target_associate_ptr(host: usize, on_device: usize, bytes: usize, offset: usize, device: c_int) -> c_int {
        // SAFETY: the program keeps both ranges valid for as long as they are associated.
        status(unsafe { routines::associate(host, on_device, bytes, offset, device) })
    }

    fn omp_target_disassociate_ptr(host: usize, device: c_int) -> c_int {
        status(routines::disassociate(host, device))
    }

    fn omp_target_memcpy(
        to: usize, from: usize, bytes: usize, to_offset: usize, from_offset: usize,
        to_device: c_int, from_device: c_int,
    ) -> c_int {
        let [to, from] = operands(to, to_device, from, from_device);
        // SAFETY: the program answers for its addresses and sizes.
        status(unsafe { routines::copy(to, from, bytes, [to_offset, from_offset]) })
    }

    fn omp_target_memcpy_async(
        to: usize, from: usize, bytes: usize, to_offset: usize, from_offset: usize,
        to_device: c_int, from_device: c_int, count: c_int, objects: *const DependObject,
    ) -> c_int {
        let [to, from] = operands(to, to_device, from, from_device);
        if bytes > 0 && !are_usable(&[to, from]) {
            return FAILED;
        }
        // SAFETY: the program answers for its depend objects, and for its memory until the task has run.
        unsafe { tasks::defer(to_device, count, objects, move || _ = routines::copy(to, from, bytes, [to_offset, from_offset])) };
        0
    }

    fn omp_target_memcpy_rect(
        to: usize, from: usize, element_bytes: usize, rank: c_int, volume: *const usize,
        to_offsets: *const usize, from_offsets: *const usize,
        to_dimensions: *const usize, from_dimensions: *const usize, to_device: c_int, from_device: c_int,
    ) -> c_int {
        let lists = [volume, to_offsets, from_offsets, to_dimensions, from_dimensions];
        // SAFETY: each list has `rank` numbers, and the program answers for its arrays.
        unsafe {
            RectangleCopy::new(operands(to, to_device, from, from_device), element_bytes, rank, lists)
                .map_or_else(|answer| answer, |copy| copy.run())
        }
    }

    fn omp_target_memcpy_rect_async(
        to: usize, from: usize, element_bytes: usize, rank: c_int, volume: *const usize,
        to_offsets: *const usize, from_offsets: *const usize,
        to_dimensions: *const usize, from_dimensions: *const usize, to_device: c_int, from_device: c_int,
        count: c_int, objects: *const DependObject,
    ) -> c_int {
        let lists = [volume, to_offsets, from_offsets, to_dimensions, from_dimensions];
        // SAFETY: each list has `rank` numbers.
        match unsafe { RectangleCopy::new(operands(to, to_device, from, from_device), element_bytes, rank, lists) } {
            Ok(copy) if are_usable(&copy.arrays) => {
                // SAFETY: the program answers for its depend objects, and for its memory until the task has run.
                unsafe { tasks::defer(to_device, count, objects, move || _ = copy.run()) };
                0
            }
            refused => refused.err().unwrap_or(FAILED),
        }
    }

    fn omp_target_memset(address: usize, value: c_int, bytes: usize, device: c_int) -> usize {
        // SAFETY: the program answers for its addresses and sizes.
        unsafe { routines::fill(address, value as u8, bytes, device) };
        address
    }

    fn omp_target_memset_async(
        address: usize, value: c_int, bytes: usize, device: c_int, count: c_int, objects: *const DependObject,
    ) -> usize {
        // SAFETY: the program answers for its depend objects, and for its memory until the task has run.
        unsafe { tasks::defer(device, count, objects, move || _ = routines::fill(address, value as u8, bytes, device)) };
        address
    }
}
