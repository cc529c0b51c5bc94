// What the runtime uses of SPIR-V. The compiler turns calls of these into instructions.
#pragma once

using i8 = __INT8_TYPE__;
using i16 = __INT16_TYPE__;
using i32 = __INT32_TYPE__;
using i64 = __INT64_TYPE__;
using u32 = __UINT32_TYPE__;
using u64 = __UINT64_TYPE__;

// Weak, so that a program may have a function of its own with the name of one of the C library's.
#define API extern "C" __attribute__((weak))
#define GLOBAL __attribute__((address_space(1)))
#define LOCAL __attribute__((address_space(3)))
#define SHARED [[clang::loader_uninitialized]] static LOCAL

enum Scope : int { DEVICE = 1, GROUP = 2 };
// All but the first order both local and global memory.
enum Order : int { RELAXED = 0, ACQUIRE = 0x302, ACQUIRE_RELEASE = 0x308 };

[[clang::convergent]] void __spirv_ControlBarrier(int execution, int memory, int order);
[[clang::convergent]] void __spirv_MemoryBarrier(int scope, int order);
u32 __spirv_AtomicIAdd(GLOBAL u32 *, int scope, int order, u32);

static inline u32 local_id() { return __builtin_spirv_local_invocation_id(0); }
static inline u32 group_size() { return __builtin_spirv_workgroup_size(0); }
static inline u32 group_id() { return __builtin_spirv_workgroup_id(0); }
static inline u32 group_count() { return __builtin_spirv_num_workgroups(0); }
static inline void group_barrier() { __spirv_ControlBarrier(GROUP, GROUP, ACQUIRE_RELEASE); }

template <class T> static inline T min(T a, T b) { return b < a ? b : a; }
