/* davit/device.h on NVIDIA and AMD GPUs, for clang 20 or later. docs/gpus.md has the commands.
 * Calls to the host need sm_70 or later. */
#ifndef DAVIT_PORT_GPU_H
#define DAVIT_PORT_GPU_H

#include <gpuintrin.h>

#define DAVIT_EXPORT __attribute__((used, visibility("protected")))
#define DAVIT_GLOBAL
#define DAVIT_LOCAL __gpu_local
#define DAVIT_SHARED static __attribute__((loader_uninitialized)) __gpu_local

#define DAVIT_KERNEL(name, ...)                                                                    \
  DAVIT_EXTERN_C __gpu_kernel void name(DAVIT_LIST(DAVIT_PARAMETER, __VA_ARGS__))

static inline uint32_t davit_local_id(int d) { return __gpu_thread_id(d); }
static inline uint32_t davit_group_id(int d) { return __gpu_block_id(d); }
static inline uint32_t davit_group_size(int d) { return __gpu_num_threads(d); }
static inline uint32_t davit_group_count(int d) { return __gpu_num_blocks(d); }
static inline void davit_barrier(void) { __gpu_sync_threads(); }

/* Both vendors place an external shared array of no size at the launch's dynamic shared memory. */
extern __attribute__((aligned(16))) __gpu_local char davit_gpu_dynamic_shared[];
static inline DAVIT_LOCAL void *davit_dynamic_shared(void) { return davit_gpu_dynamic_shared; }

static inline uint32_t davit_atomic_add(uint32_t *word, uint32_t value) {
  return __scoped_atomic_fetch_add(word, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

#ifdef __NVPTX__
#define DAVIT_PORT_LANES 32
#else
#define DAVIT_PORT_LANES 64
#endif

#define davit_port_pause(attempts) ((void)(attempts), __gpu_thread_suspend())
#define davit_port_lane() __gpu_lane_id()
#define davit_port_active_lanes() __gpu_lane_mask()
#define davit_port_from_first(lanes, value) __gpu_read_first_lane_u32(lanes, value)
#define davit_port_any(lanes, condition) (__gpu_ballot(lanes, condition) != 0)
#define davit_port_load(word) __scoped_atomic_load_n(word, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_SYSTEM)
#define davit_port_store(word, value)                                                              \
  __scoped_atomic_store_n(word, value, __ATOMIC_RELEASE, __MEMORY_SCOPE_SYSTEM)
/* These words are the client's locks, which are in device memory. */
#define davit_port_or(word, bits)                                                                  \
  __scoped_atomic_fetch_or(word, bits, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_DEVICE)
#define davit_port_and(word, bits)                                                                 \
  __scoped_atomic_fetch_and(word, bits, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_DEVICE)

/* One lane hands over the packets of all, so each first makes its own visible to the host. */
static inline void davit_port_sync(uint64_t lanes) {
  __scoped_atomic_thread_fence(__ATOMIC_ACQ_REL, __MEMORY_SCOPE_SYSTEM);
  __gpu_sync_lane(lanes);
}

#endif
