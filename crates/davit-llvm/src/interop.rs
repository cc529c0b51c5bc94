//! What `__tgt_interop_get`, `__tgt_interop_use60` and `__tgt_interop_release` take.

use bitflags::bitflags;

/// `interop_spec_t`: one entry of a `prefer_type` modifier.
#[repr(C)]
pub struct Preference {
    /// The foreign runtime, as an `omp_interop_fr_t`.
    pub runtime: i32,
    attributes: [u32; 3],
}

/// `interop_ctx_t`: who asks for an object.
#[repr(C)]
pub struct Context {
    version: u32,
    /// How the object is used.
    pub flags: ContextFlags,
    /// libomp's global number of the calling thread.
    pub thread: i32,
}

bitflags! {
    /// `interop_flags_t`.
    #[repr(transparent)]
    #[derive(Clone, Copy)]
    pub struct ContextFlags: u32 {
        /// The runtime keeps the object, for the thread's `dispatch` constructs.
        const IMPLICIT = 1;
    }
}

/// `dep_pack_t`: the lists of a `depend` clause, as libomp takes them.
#[repr(C)]
#[derive(Default)]
pub struct Dependences {
    /// The length of `list`.
    pub count: i32,
    /// The length of `unaliased_list`.
    pub unaliased_count: i32,
    /// The address of the dependences.
    pub list: usize,
    /// The address of those that alias no others.
    pub unaliased_list: usize,
}
