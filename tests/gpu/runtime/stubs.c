/* Lets GPU images link where LLVM's device runtime is not packaged. The test driver loads those
 * images and runs only their twins, so these bodies never execute. */
#ifndef FUNCTIONS_ONLY
__attribute__((used, visibility("protected"))) char __omp_rtl_device_environment[48];
#endif

static volatile int unknown;
int __kmpc_target_init(void *kernel, void *launch) { return unknown; }
/* The optimizer adds calls to this one, which nvlink holds against its signature. */
int __kmpc_get_hardware_thread_id_in_block(void) { return unknown; }

#define STUB(name) __attribute__((weak)) void name(void) {}
STUB(__kmpc_alloc_shared)
STUB(__kmpc_barrier)
STUB(__kmpc_barrier_simple_generic)
STUB(__kmpc_barrier_simple_spmd)
STUB(__kmpc_distribute_static_fini)
STUB(__kmpc_distribute_static_init_4)
STUB(__kmpc_end_single)
STUB(__kmpc_for_static_fini)
STUB(__kmpc_for_static_init_4)
STUB(__kmpc_free_shared)
STUB(__kmpc_get_hardware_num_threads_in_block)
STUB(__kmpc_get_warp_size)
STUB(__kmpc_global_thread_num)
STUB(__kmpc_kernel_end_parallel)
STUB(__kmpc_kernel_parallel)
STUB(__kmpc_nvptx_parallel_reduce_nowait_v2)
STUB(__kmpc_nvptx_teams_reduce_nowait_v2)
STUB(__kmpc_parallel_60)
STUB(__kmpc_reduction_get_fixed_buffer)
STUB(__kmpc_shuffle_int32)
STUB(__kmpc_shuffle_int64)
STUB(__kmpc_single)
STUB(__kmpc_target_deinit)
STUB(__llvm_omp_indirect_call_lookup)
STUB(omp_get_device_num)
STUB(omp_get_level)
STUB(omp_get_num_devices)
STUB(omp_get_num_threads)
STUB(omp_get_thread_num)
