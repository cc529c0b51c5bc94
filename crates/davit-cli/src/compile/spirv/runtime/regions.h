// Kernels, parallel regions, barriers, and the routines that ask about them.
#pragma once
#include "thread.h"

struct KernelEnvironment {
  i8 uses_state_machine, may_nest, mode;
};
constexpr i8 SPMD = 2;

// The host fills it in.
struct DeviceEnvironment {
  u32 debug_mask, device_count, device_number, unused[9];
};
extern "C" {
__attribute__((visibility("protected"))) GLOBAL DeviceEnvironment __omp_rtl_device_environment;
}

// The linker calls it first in each kernel.
API void __davit_start(const KernelEnvironment *kernel) {
  Thread &thread = *__davit_thread();
  thread.is_spmd = kernel->mode & SPMD;
  thread.has_team_variable = thread.has_last_block = false;
  thread.region.level = thread.region.active_level = 0;
  thread.region.max_threads = group_size();
}

// Tells every work-item to run the kernel's body.
API i32 __kmpc_target_init(void *, void *launch) {
  __davit_thread()->launch_environment = launch;
  return -1;
}
API void __kmpc_target_deinit() { join_paths(); }

// Chooses the place of a variable that a parallel region shares. Every work-item of an SPMD kernel runs
// the code around the outermost region. Any other region has one thread.
API void *__davit_shared_variable(void *of_thread, void *of_team, i32 fits_local_memory) {
  Thread &thread = *__davit_thread();
  if (!thread.is_spmd || thread.region.level > 0)
    return of_thread;
  if (!fits_local_memory) {
    // That leaves the team one thread.
    __davit_words_for_each_thread(1 << 30);
    return of_thread;
  }
  thread.has_team_variable = true;
  return of_team;
}

// The linker makes one for each region, which unpacks the captured variables.
using Outlined = void (*)(i32 *thread_number, void **captured);

API void __kmpc_parallel_60(void *, i32, i32 condition, i32 threads, i32, Outlined body, Outlined,
                            void **captured, i64, i32) {
  const Region outer = region();
  const bool has_team = __davit_thread()->is_spmd && outer.level == 0;
  i32 number = 0;
  if (has_team && __davit_thread()->has_team_variable)
    group_barrier();
  region().level++;
  // Every work-item must reach every barrier, so a region has all of them or one. The host has already
  // sized the group by a `num_threads` clause. The two calls are apart, so that the second has no barrier.
  if (has_team && condition && (threads <= 0 || u32(threads) >= group_size())) {
    region().active_level = 1;
    body(&number, captured);
    group_barrier();
  } else if (!has_team || local_id() == 0) {
    body(&number, captured);
  }
  region() = outer;
  join_paths();
}

API void __kmpc_barrier(void *, i32) {
  if (is_parallel())
    group_barrier();
}
API void __kmpc_flush(void *) { __spirv_MemoryBarrier(DEVICE, ACQUIRE_RELEASE); }

API i32 __kmpc_master(void *, i32) { return thread_number() == 0; }
API i32 __kmpc_single(void *, i32) { return thread_number() == 0; }
API i32 __kmpc_masked(void *, i32, i32 filter) { return thread_number() == u32(filter); }
API void __kmpc_end_master(void *, i32) {}
API void __kmpc_end_single(void *, i32) {}
API void __kmpc_end_masked(void *, i32) {}

// The compiler only hands this number back to the runtime, which has no use for it.
API i32 __kmpc_global_thread_num(void *) { return 0; }

API i32 omp_is_initial_device() { return 0; }
API i32 omp_get_device_num() { return __omp_rtl_device_environment.device_number; }
API i32 omp_get_num_devices() { return __omp_rtl_device_environment.device_count; }
API i32 omp_get_initial_device() { return omp_get_num_devices(); }
API i32 omp_get_team_num() { return group_id(); }
API i32 omp_get_num_teams() { return group_count(); }
API i32 omp_get_thread_num() { return thread_number(); }
API i32 omp_get_num_threads() { return thread_count(); }
API i32 omp_get_num_procs() { return group_size(); }
API i32 omp_get_thread_limit() { return group_size(); }
API i32 omp_get_teams_thread_limit() { return group_size(); }
API i32 omp_get_max_threads() { return region().max_threads; }
API void omp_set_num_threads(i32 threads) { region().max_threads = threads; }
API i32 omp_get_level() { return region().level; }
API i32 omp_in_parallel() { return region().active_level > 0 && group_size() > 1; }
API i32 omp_get_active_level() { return omp_in_parallel(); }
API i32 omp_get_max_active_levels() { return 1; }
API i32 omp_get_supported_active_levels() { return 1; }
API void omp_set_max_active_levels(i32) {}
API i32 omp_get_nested() { return 0; }
API void omp_set_nested(i32) {}
API i32 omp_get_dynamic() { return 0; }
API void omp_set_dynamic(i32) {}
API i32 omp_get_cancellation() { return 0; }
API i32 omp_in_final() { return 0; }

static i32 at_level(i32 level, i32 if_active, i32 otherwise) {
  if (level < 0 || level > region().level)
    return -1;
  return level > 0 && level == region().active_level ? if_active : otherwise;
}
API i32 omp_get_ancestor_thread_num(i32 level) { return at_level(level, local_id(), 0); }
API i32 omp_get_team_size(i32 level) { return at_level(level, group_size(), 1); }
