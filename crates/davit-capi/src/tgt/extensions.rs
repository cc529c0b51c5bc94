//! Queries about devices, LLVM's allocators of pinned and managed memory, and RPC callbacks.

use std::ffi::{CStr, c_char, c_int};

use davit::{MemoryKind, RpcFunction};
use davit_omp::routines::{host_memory, queries};

use super::entry_points;

/// `omp_invalid_device`.
const INVALID_DEVICE: c_int = -2;
/// What libomp passes for `omp_pause_resource_all`.
const ALL_DEVICES: c_int = -11;
/// `omp_access_cgroup`.
const CONTENTION_GROUP: c_int = 0;

entry_points! {
    fn omp_get_uid_from_device(device: c_int) -> *const c_char {
        queries::uid(device).map_or(std::ptr::null(), CStr::as_ptr)
    }

    fn omp_get_device_from_uid(uid: *const c_char) -> c_int {
        // SAFETY: the program passes a C string or null.
        let uid = (!uid.is_null()).then(|| unsafe { CStr::from_ptr(uid) });
        uid.and_then(queries::number_of).unwrap_or(INVALID_DEVICE)
    }

    fn omp_get_gprivate_limit(device: c_int, access: c_int) -> usize {
        if access == CONTENTION_GROUP { queries::team_memory_bytes(device) } else { 0 }
    }

    // libomp calls it before it pauses itself. A device's data outlives either kind of pause.
    fn tgt_pause_resource(_: c_int, device: c_int) -> c_int {
        let exists = usize::try_from(device).is_ok_and(|number| number < davit_omp::device_count());
        c_int::from(device != ALL_DEVICES && !exists)
    }

    fn __tgt_print_device_info(device: i64) -> c_int {
        let Some(text) = queries::description(device.try_into().unwrap_or(INVALID_DEVICE)) else {
            return false.into();
        };
        // Through the C library, to keep its place among the program's own output.
        // SAFETY: the format takes a length and that much text.
        unsafe { libc::printf(c"%.*s".as_ptr(), text.len() as c_int, text.as_ptr()) };
        true.into()
    }

    // PyOMP's own addition to the libomptarget that it ships.
    fn __tgt_get_device_info(device: c_int, copy: Option<extern "C" fn(*const u8, usize)>) -> c_int {
        let Some((text, copy)) = queries::description_for_pyomp(device).zip(copy) else {
            return false.into();
        };
        copy(text.as_ptr(), text.len());
        true.into()
    }

    fn __tgt_register_rpc_callback(callback: Option<RpcFunction>) {
        let Some(callback) = callback else { return };
        for platform in davit::platforms() {
            // SAFETY: the interface has the caller pass a function that follows LLVM's protocol.
            unsafe { platform.register_rpc_function(callback) };
        }
    }

    fn llvm_omp_target_alloc_host(bytes: usize, device: c_int) -> usize {
        host_memory::allocate(MemoryKind::Host, bytes, device).unwrap_or(0)
    }

    fn llvm_omp_target_alloc_shared(bytes: usize, device: c_int) -> usize {
        host_memory::allocate(MemoryKind::Managed, bytes, device).unwrap_or(0)
    }

    fn llvm_omp_target_free_host(address: usize, device: c_int) {
        // SAFETY: the program has finished with the memory that it frees.
        unsafe { host_memory::free(address, device) };
    }

    fn llvm_omp_target_lock_mem(address: usize, bytes: usize, device: c_int) -> usize {
        // SAFETY: the program keeps the range allocated until it unlocks it.
        unsafe { host_memory::lock(address, bytes, device) }.unwrap_or(0)
    }

    fn llvm_omp_target_unlock_mem(address: usize, device: c_int) {
        host_memory::unlock(address, device);
    }

    // Only a GPU's teams have such memory, and its images have their own version of this.
    fn llvm_omp_target_dynamic_shared_alloc() -> usize {
        0
    }
}

super::behind_libomp! {
    omp_get_uid_from_device = omp_get_uid_from_device(device: c_int) -> *const c_char;
    omp_get_device_from_uid = omp_get_device_from_uid(uid: *const c_char) -> c_int;
}
