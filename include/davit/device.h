/* Kernels in portable C or C++: their position in the grid, barriers and shared memory.
 *
 *     DAVIT_KERNEL(scale, (float, factor), (DAVIT_GLOBAL float *, values)) {
 *       values[davit_global_id(0)] *= factor;
 *     }
 *
 * A kernel has up to 16 (type, name) parameters. The host passes them as one block, laid out as a
 * C struct of them would be. Dimensions are 0, 1 and 2.
 *
 * Each file under port/ defines these for one kind of device:
 *
 *   DAVIT_KERNEL(name, parameters...)  begins a kernel's definition
 *   DAVIT_EXPORT                       marks a global variable or function that the host looks up
 *   DAVIT_GLOBAL, DAVIT_LOCAL          qualify what a pointer to device or shared memory points at
 *   DAVIT_SHARED                       declares, in a kernel, an array that each group has one of
 *   davit_dynamic_shared()             in a kernel, the launch's dynamic shared memory
 *   davit_local_id(d), davit_group_id(d), davit_group_size(d), davit_group_count(d)
 *   davit_barrier()                    waits for the group, and makes its writes visible to it
 *   davit_atomic_add(pointer, value)   on a uint32_t of device memory; gives the old value
 *
 * and, for rpc.h alone, the lanes that execute in lockstep and words shared with the host:
 *
 *   DAVIT_PORT_LANES                   1, 32 or 64: at least the lanes of any kernel
 *   davit_port_lane(), davit_port_active_lanes(), davit_port_sync(lanes)
 *   davit_port_from_first(lanes, u32), davit_port_any(lanes, condition)
 *   davit_port_load(word), davit_port_store(word, value)    acquire and release, system-wide
 *   davit_port_or(word, bits), davit_port_and(word, bits)   likewise; give the old value
 *   davit_port_pause(attempts)         rests between two polls
 */
#ifndef DAVIT_DEVICE_H
#define DAVIT_DEVICE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define DAVIT_EXTERN_C extern "C"
#else
#define DAVIT_EXTERN_C
#endif

/* DAVIT_EACH(F, (a, b), (c, d)) is F(a, b) F(c, d); DAVIT_LIST puts commas between them. */
#define DAVIT_EACH(F, ...) __VA_OPT__(DAVIT_SCAN16(DAVIT_EACH_STEP(F, __VA_ARGS__)))
#define DAVIT_EACH_STEP(F, head, ...) F head __VA_OPT__(DAVIT_EACH_NEXT DAVIT_CALL(F, __VA_ARGS__))
#define DAVIT_EACH_NEXT() DAVIT_EACH_STEP
#define DAVIT_LIST(F, ...) __VA_OPT__(DAVIT_SCAN16(DAVIT_LIST_STEP(F, __VA_ARGS__)))
#define DAVIT_LIST_STEP(F, head, ...) F head __VA_OPT__(, DAVIT_LIST_NEXT DAVIT_CALL(F, __VA_ARGS__))
#define DAVIT_LIST_NEXT() DAVIT_LIST_STEP
#define DAVIT_CALL ()
#define DAVIT_SCAN16(...) DAVIT_SCAN4(DAVIT_SCAN4(DAVIT_SCAN4(DAVIT_SCAN4(__VA_ARGS__))))
#define DAVIT_SCAN4(...) DAVIT_SCAN(DAVIT_SCAN(DAVIT_SCAN(DAVIT_SCAN(__VA_ARGS__))))
#define DAVIT_SCAN(...) __VA_ARGS__
#define DAVIT_PARAMETER(type, name) type name

#if defined(__x86_64__) && !defined(__NVPTX__) && !defined(__AMDGPU__) && !defined(__SPIRV__)
#include "port/cpu.h"
#elif defined(__NVPTX__) || defined(__AMDGPU__)
#include "port/gpu.h"
#elif defined(__SPIRV__)
#include "port/spirv.h"
#else
#error "davit/device.h has no port for this target"
#endif

/* This work-item's place among all those of the launch. */
static inline size_t davit_global_id(int dimension) {
  return (size_t)davit_group_id(dimension) * davit_group_size(dimension) + davit_local_id(dimension);
}

static inline size_t davit_global_size(int dimension) {
  return (size_t)davit_group_count(dimension) * davit_group_size(dimension);
}

#endif
