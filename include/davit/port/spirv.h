/* davit/device.h on OpenCL and Level Zero devices.
 * Build with `clang --target=spirv64 -ffreestanding -O2 -c`. */
#ifndef DAVIT_PORT_SPIRV_H
#define DAVIT_PORT_SPIRV_H

#define DAVIT_EXPORT __attribute__((visibility("default")))
#define DAVIT_GLOBAL __attribute__((address_space(1)))
#define DAVIT_LOCAL __attribute__((address_space(3)))
#define DAVIT_SHARED __attribute__((loader_uninitialized)) static DAVIT_LOCAL

/* A pointer to local memory takes no place in the block of arguments: the runtime points it at the
 * launch's dynamic shared memory. */
#define DAVIT_KERNEL(name, ...)                                                                    \
  DAVIT_EXTERN_C __attribute__((device_kernel)) void name(                                         \
      DAVIT_LIST(DAVIT_PARAMETER, __VA_ARGS__) __VA_OPT__(, ) __attribute__((unused))              \
      DAVIT_LOCAL uint64_t *davit_spirv_shared)
#define davit_dynamic_shared() ((DAVIT_LOCAL void *)davit_spirv_shared)

/* The compiler turns calls of these into instructions. */
#define DAVIT_SPIRV_BUILTIN __attribute__((overloadable, convergent, nothrow))
#define DAVIT_SPIRV_WORD DAVIT_GLOBAL uint32_t *
DAVIT_SPIRV_BUILTIN void __spirv_ControlBarrier(int execution, int memory, int semantics);
DAVIT_SPIRV_BUILTIN uint32_t __spirv_AtomicLoad(DAVIT_SPIRV_WORD, int scope, int semantics);
DAVIT_SPIRV_BUILTIN void __spirv_AtomicStore(DAVIT_SPIRV_WORD, int, int, uint32_t);
DAVIT_SPIRV_BUILTIN uint32_t __spirv_AtomicIAdd(DAVIT_SPIRV_WORD, int, int, uint32_t);
DAVIT_SPIRV_BUILTIN uint32_t __spirv_AtomicOr(DAVIT_SPIRV_WORD, int, int, uint32_t);
DAVIT_SPIRV_BUILTIN uint32_t __spirv_AtomicAnd(DAVIT_SPIRV_WORD, int, int, uint32_t);

enum { DAVIT_SPIRV_SYSTEM, DAVIT_SPIRV_DEVICE, DAVIT_SPIRV_GROUP, DAVIT_SPIRV_SUB_GROUP };
/* Each orders both local and global memory. */
enum { DAVIT_SPIRV_ACQUIRE = 0x302, DAVIT_SPIRV_RELEASE = 0x304, DAVIT_SPIRV_BOTH = 0x308 };

/* clang 22 miscompiles these unless the dimension is a constant. */
#define DAVIT_SPIRV_ALONG(name, d)                                                                 \
  (d == 0 ? __builtin_spirv_##name(0) : d == 1 ? __builtin_spirv_##name(1) : __builtin_spirv_##name(2))
static inline uint32_t davit_local_id(int d) { return DAVIT_SPIRV_ALONG(local_invocation_id, d); }
static inline uint32_t davit_group_id(int d) { return DAVIT_SPIRV_ALONG(workgroup_id, d); }
static inline uint32_t davit_group_size(int d) { return DAVIT_SPIRV_ALONG(workgroup_size, d); }
static inline uint32_t davit_group_count(int d) { return DAVIT_SPIRV_ALONG(num_workgroups, d); }

static inline void davit_barrier(void) {
  __spirv_ControlBarrier(DAVIT_SPIRV_GROUP, DAVIT_SPIRV_GROUP, DAVIT_SPIRV_BOTH);
}

static inline uint32_t davit_atomic_add(DAVIT_GLOBAL uint32_t *word, uint32_t value) {
  return __spirv_AtomicIAdd(word, DAVIT_SPIRV_DEVICE, 0, value);
}

/* The work-items of a sub-group share a port, or those that hold one would wait for ever for those
 * that find none. PoCL runs them one after another and makes barriers of these instructions, so
 * there the runtime narrows their scope, a specialization constant, to one work-item and removes
 * them. Each then takes a port of its own. */
typedef uint32_t davit_spirv_mask __attribute__((ext_vector_type(4)));
#ifdef __cplusplus
typedef bool davit_spirv_bool;
#else
typedef _Bool davit_spirv_bool;
#endif
__attribute__((overloadable, const)) int __spirv_SpecConstant(int id, int value);
DAVIT_SPIRV_BUILTIN davit_spirv_mask __spirv_GroupNonUniformBallot(int, davit_spirv_bool);
DAVIT_SPIRV_BUILTIN uint32_t __spirv_GroupNonUniformShuffle(int, uint32_t value, uint32_t lane);
DAVIT_SPIRV_BUILTIN void __spirv_MemoryBarrier(int scope, int semantics);
#define DAVIT_SPIRV_LANES __spirv_SpecConstant(0x64617669, DAVIT_SPIRV_SUB_GROUP)
/* With == the compiler would put a plain constant in its place. */
#define DAVIT_SPIRV_LOCKSTEP (DAVIT_SPIRV_LANES <= DAVIT_SPIRV_SUB_GROUP)

static inline uint64_t davit_spirv_ballot(davit_spirv_bool condition) {
  if (!DAVIT_SPIRV_LOCKSTEP)
    return condition;
  davit_spirv_mask mask = __spirv_GroupNonUniformBallot(DAVIT_SPIRV_LANES, condition);
  return mask.x | (uint64_t)mask.y << 32;
}

static inline uint32_t davit_port_from_first(uint64_t lanes, uint32_t value) {
  if (!DAVIT_SPIRV_LOCKSTEP)
    return value;
  return __spirv_GroupNonUniformShuffle(DAVIT_SPIRV_LANES, value, __builtin_ctzll(lanes));
}

#define DAVIT_PORT_LANES 64
#define DAVIT_PORT_ONCE
/* PoCL puts barriers in a loop that every work-item runs alike, and so would start the next
 * work-item's call in the middle of this one's. It cannot see that this is the same for all. */
#define DAVIT_PORT_ZERO(port) ((port)->flag >> 1)
#define davit_port_lane() (DAVIT_SPIRV_LOCKSTEP ? __builtin_spirv_subgroup_local_invocation_id() : 0)
#define davit_port_active_lanes() davit_spirv_ballot(1)
#define davit_port_sync(lanes) __spirv_MemoryBarrier(DAVIT_SPIRV_SYSTEM, DAVIT_SPIRV_BOTH)
#define davit_port_any(lanes, condition) ((davit_spirv_ballot(condition) & (lanes)) != 0)
#define davit_port_pause(attempts) ((void)(attempts))

/* clang 22 makes plain loads and stores of __atomic_load_n and __atomic_store_n. */
#define davit_port_load(word) __spirv_AtomicLoad(word, DAVIT_SPIRV_SYSTEM, DAVIT_SPIRV_ACQUIRE)
#define davit_port_store(word, value)                                                              \
  __spirv_AtomicStore(word, DAVIT_SPIRV_SYSTEM, DAVIT_SPIRV_RELEASE, value)
#define davit_port_or(word, bits) __spirv_AtomicOr(word, DAVIT_SPIRV_DEVICE, DAVIT_SPIRV_BOTH, bits)
#define davit_port_and(word, bits)                                                                 \
  __spirv_AtomicAnd(word, DAVIT_SPIRV_DEVICE, DAVIT_SPIRV_BOTH, bits)

#endif
