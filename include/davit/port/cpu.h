/* davit/device.h on the CPU device. Build with `cc -O2 -shared -fPIC`.
 * docs/cpu-kernels.md describes the calling convention. */
#ifndef DAVIT_PORT_CPU_H
#define DAVIT_PORT_CPU_H

#include <poll.h>
#include <sched.h>

/* The second parameter of every kernel. Later releases may append fields. */
typedef struct davit_cpu_item {
  uint32_t local_id[3], group_id[3], group_size[3], group_count[3];
  void *dynamic_shared;
  void (*barrier)(const struct davit_cpu_item *item);
  void (*fail)(const struct davit_cpu_item *item, const char *message);
} davit_cpu_item;

/* A group stays on one thread, where one record describes whichever work-item is running. */
__attribute__((weak, visibility("hidden"))) __thread const davit_cpu_item *davit_cpu_current;

#define DAVIT_EXPORT __attribute__((used, visibility("protected")))
#define DAVIT_GLOBAL
#define DAVIT_LOCAL
#define DAVIT_SHARED static __thread

/* Besides the kernel, this defines the sizes of its parameters, which the runtime checks, and a
 * loop over a row of work-items, in which the compiler can inline it. A barrier sets *row_end to 0.
 */
#define DAVIT_CPU_FIELD(type, name) type name;
#define DAVIT_CPU_ARGUMENT(type, name) block->name
#define DAVIT_CPU_LAYOUT(type, name) sizeof(type), __alignof__(type),
#define DAVIT_KERNEL(name, ...)                                                                    \
  struct davit_block_##name {                                                                      \
    DAVIT_EACH(DAVIT_CPU_FIELD, __VA_ARGS__) char davit_end;                                       \
  };                                                                                               \
  static inline void davit_body_##name(DAVIT_LIST(DAVIT_PARAMETER, __VA_ARGS__));                  \
  DAVIT_EXTERN_C DAVIT_EXPORT const size_t __davit_argument_bytes_##name =                         \
      offsetof(struct davit_block_##name, davit_end);                                              \
  DAVIT_EXTERN_C DAVIT_EXPORT const uint32_t __davit_parameters_##name[] = {                       \
      DAVIT_EACH(DAVIT_CPU_LAYOUT, __VA_ARGS__) 0, 0};                                             \
  DAVIT_EXTERN_C DAVIT_EXPORT __attribute__((noinline)) void __davit_row_##name(                   \
      const struct davit_block_##name *__restrict block, davit_cpu_item *item,                     \
      const size_t *row_end) {                                                                     \
    size_t x = item->local_id[0];                                                                  \
    (void)block;                                                                                   \
    davit_cpu_current = item;                                                                      \
    do {                                                                                           \
      item->local_id[0] = (uint32_t)x;                                                             \
      davit_body_##name(DAVIT_LIST(DAVIT_CPU_ARGUMENT, __VA_ARGS__));                              \
    } while (++x < *row_end);                                                                      \
  }                                                                                                \
  DAVIT_EXTERN_C DAVIT_EXPORT void name(const struct davit_block_##name *arguments,                \
                                        davit_cpu_item *item) {                                    \
    const size_t no_more = 0;                                                                      \
    __davit_row_##name(arguments, item, &no_more);                                                 \
  }                                                                                                \
  static inline void davit_body_##name(DAVIT_LIST(DAVIT_PARAMETER, __VA_ARGS__))

static inline uint32_t davit_local_id(int d) { return davit_cpu_current->local_id[d]; }
static inline uint32_t davit_group_id(int d) { return davit_cpu_current->group_id[d]; }
static inline uint32_t davit_group_size(int d) { return davit_cpu_current->group_size[d]; }
static inline uint32_t davit_group_count(int d) { return davit_cpu_current->group_count[d]; }
static inline void *davit_dynamic_shared(void) { return davit_cpu_current->dynamic_shared; }
static inline void davit_barrier(void) { davit_cpu_current->barrier(davit_cpu_current); }

static inline uint32_t davit_atomic_add(uint32_t *word, uint32_t value) {
  return __atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

/* On the CPU device only: ends this group, and fails the launch with the message. */
__attribute__((noreturn)) static inline void davit_cpu_fail(const char *message) {
  davit_cpu_current->fail(davit_cpu_current, message);
  __builtin_unreachable();
}

#ifndef DAVIT_PORT_LANES
#define DAVIT_PORT_LANES 1
#endif
#define davit_port_lane() 0u
#define davit_port_active_lanes() UINT64_C(1)
#define davit_port_sync(lanes) ((void)(lanes))
#define davit_port_from_first(lanes, value) ((void)(lanes), (value))
#define davit_port_any(lanes, condition) ((void)(lanes), (condition))
#define davit_port_load(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define davit_port_store(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#define davit_port_or(word, bits) __atomic_fetch_or(word, bits, __ATOMIC_ACQ_REL)
#define davit_port_and(word, bits) __atomic_fetch_and(word, bits, __ATOMIC_ACQ_REL)

/* The server may need this very core, and a call such as a read may take long. */
static inline void davit_port_pause(uint32_t attempts) {
  if (attempts < 64)
    __builtin_ia32_pause();
  else if (attempts < 20000)
    sched_yield();
  else
    poll(NULL, 0, 1);
}

#endif
