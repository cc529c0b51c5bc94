//! The GPU-style entry points that flang's and clang 23's CPU images import, and nothing else defines.
#![expect(unsafe_op_in_unsafe_fn, reason = "each body only passes on what the compiler gave it")]

use std::ffi::c_int;

use davit_omp::cpu_device::league::{self, Share};

use super::{array, entry_points};

/// The start of a kernel's `_kernel_environment`.
#[repr(C)]
struct KernelEnvironment {
    uses_state_machine: u8,
    may_nest: u8,
    mode: u8,
    least_threads: i32,
    most_threads: i32,
}

entry_points! {
    fn __kmpc_target_init(environment: &KernelEnvironment, _: usize) -> c_int {
        const GENERIC: u8 = 1;
        const RUN_THE_BODY: c_int = -1;
        // What the compiler writes when no clause limits the threads.
        const UNLIMITED: i32 = 256;
        let limit = if environment.most_threads == UNLIMITED { 0 } else { environment.most_threads.max(0) };
        league::start_kernel(environment.mode & GENERIC == 0, limit);
        RUN_THE_BODY
    }

    fn __kmpc_parallel_60(
        _: usize, _: c_int, condition: c_int, threads: c_int, binding: c_int, body: usize, _: usize,
        arguments: *const usize, count: usize,
    ) {
        league::parallel(condition != 0, threads, binding, body, array(arguments, count));
    }

    // Threads share one address space here, so memory that a team shares is any memory.
    fn __kmpc_alloc_shared(bytes: usize) -> usize {
        libc::malloc(bytes) as usize
    }

    fn __kmpc_free_shared(address: usize) {
        libc::free(address as _);
    }

    // Loading an image binds its own calls to its device's table; host code needs no translation.
    fn __llvm_omp_indirect_call_lookup(address: usize) -> usize {
        address
    }
}

/// The three loops for one type of counter. The thread count and the one-iteration flag that the
/// compiler passes are hints for GPUs.
macro_rules! static_loops {
    ($($counter:ty: $both:ident, $distribute:ident, $for:ident;)*) => {$(entry_points! {
        fn $both(
            _: usize, body: unsafe extern "C" fn($counter, usize), argument: usize, count: $counter,
            _: $counter, team_chunk: $counter, thread_chunk: $counter,
        ) {
            let shares = [Share::of_team(team_chunk as u64), Share::of_thread(thread_chunk as u64)];
            iterate(count.try_into().unwrap_or(0), shares, |index| body(index as $counter, argument));
        }

        fn $distribute(_: usize, body: unsafe extern "C" fn($counter, usize), argument: usize, count: $counter, chunk: $counter) {
            let shares = [Share::of_team(chunk as u64), Share::ALL];
            iterate(count.try_into().unwrap_or(0), shares, |index| body(index as $counter, argument));
        }

        fn $for(
            _: usize, body: unsafe extern "C" fn($counter, usize), argument: usize, count: $counter,
            _: $counter, chunk: $counter,
        ) {
            let shares = [Share::ALL, Share::of_thread(chunk as u64)];
            iterate(count.try_into().unwrap_or(0), shares, |index| body(index as $counter, argument));
            // flang 22 emits no barrier after the loop, with `nowait` or without.
            league::barrier();
        }
    })*};
}

fn iterate(count: u64, [team, thread]: [Share; 2], body: impl Fn(u64)) {
    team.parts(0..count).flat_map(|part| thread.parts(part)).for_each(|part| part.for_each(&body));
}

static_loops! {
    i32: __kmpc_distribute_for_static_loop_4, __kmpc_distribute_static_loop_4, __kmpc_for_static_loop_4;
    u32: __kmpc_distribute_for_static_loop_4u, __kmpc_distribute_static_loop_4u, __kmpc_for_static_loop_4u;
    i64: __kmpc_distribute_for_static_loop_8, __kmpc_distribute_static_loop_8, __kmpc_for_static_loop_8;
    u64: __kmpc_distribute_for_static_loop_8u, __kmpc_distribute_static_loop_8u, __kmpc_for_static_loop_8u;
}
