//! The GPU-style entry points that flang's and clang 23's CPU images import, and nothing else defines.

use davit_omp::Site;

use super::entry_points;

entry_points! {
    // The target of every name that is exported only so that images link. When an image is loaded,
    // its imports of those names are bound to davit's device runtime instead.
    fn only_in_a_region() {
        let what = "device code of flang's was called outside an OpenMP program's own region";
        davit_omp::refuse(what.into(), "run its kernels through their target constructs", Site::NONE)
    }

    // Threads share one address space here, so memory that a team shares is any memory.
    fn __kmpc_alloc_shared(bytes: usize) -> usize {
        // SAFETY: it has no preconditions.
        unsafe { libc::malloc(bytes) as usize }
    }

    fn __kmpc_free_shared(address: usize) {
        // SAFETY: the address came from `__kmpc_alloc_shared`.
        unsafe { libc::free(address as _) };
    }

    // Loading an image binds its own calls to its device's table; host code needs no translation.
    fn __llvm_omp_indirect_call_lookup(address: usize) -> usize {
        address
    }
}
