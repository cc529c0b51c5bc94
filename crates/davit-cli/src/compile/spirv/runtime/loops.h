// `distribute`, `for` and `sections`. Every schedule is carried out statically.
#pragma once
#include "thread.h"

// Values of libomp's `sched_type`, which may have modifiers in its high bits.
enum Schedule : i32 {
  STATIC = 34,
  DISTRIBUTE = 92,
  // From clang 23 on, one loop may stand for `distribute` and `for` together.
  WHOLE_LEAGUE = 93,
  // The linker's own form of that, in which the loop ends at the upper bound that it is given.
  BLOCK_OF_LEAGUE = 193,
  MODIFIERS = 3 << 29
};

// clang asks for this only as the chunk of a combined loop that has no `dist_schedule`. Each team then
// takes one block, so it starts one parallel region and makes one reduction.
constexpr i32 ONE_BLOCK = -1;
API i32 __kmpc_get_hardware_num_threads_in_block() { return ONE_BLOCK; }

// Narrows the bounds to the first chunk of one of `members`. clang numbers iterations from 0 in steps of
// 1, and `T` is unsigned here, since an empty part may start one past the largest bound.
template <class T>
static void share(T member, T members, bool is_blocked, T chunk, i32 *is_last, T *lower, T *upper, T *stride) {
  const T first = *lower, count = *upper - first + 1;
  if (is_blocked) {
    // With `chunk` a block is a multiple of it.
    const T chunks = (count - 1) / chunk + 1, each = chunks / members, extra = chunks % members;
    const auto start_of = [=](T nth) {
      const T before = nth * each + min(nth, extra);
      return before < chunks ? before * chunk : count;
    };
    const T start = start_of(member), end = start_of(member + 1);
    *lower = first + start, *upper = first + end - 1, *stride = count - start;
    *is_last = end == count && start < end;
    return;
  }
  *is_last = (count - 1) / chunk % members == member;
  if (chunk == 1) {
    // The usual case is kept plain, so that a driver sees that neighbours touch neighbouring elements.
    *lower = *upper = first + member, *stride = members;
    return;
  }
  chunk = min(chunk, count);
  const T chunks = (count - 1) / chunk + 1, start = member < chunks ? member * chunk : count;
  *lower = first + start, *upper = first + start + min(chunk, count - start) - 1;
  // A member with no second chunk is sent just past the end, where a whole round might overflow.
  *stride = member + members < chunks ? members * chunk : count - start;
}

template <class T> static void share_in_team(i32 schedule, T chunk, i32 *is_last, T *lower, T *upper, T *stride) {
  const T thread = thread_number(), threads = thread_count();
  if (schedule == WHOLE_LEAGUE)
    return share<T>(group_id() * threads + thread, group_count() * threads, false, 1, is_last, lower, upper, stride);
  if (schedule != BLOCK_OF_LEAGUE)
    return share<T>(thread, threads, schedule == STATIC, schedule == STATIC ? 1 : chunk, is_last, lower, upper, stride);
  share<T>(group_id(), group_count(), true, threads, is_last, lower, upper, stride);
  __davit_thread()->has_last_block = *is_last;
  *is_last = *is_last && (*upper - *lower) % threads == thread;
  *lower += thread, *stride = threads;
}

// The linker calls it for the `lastprivate` of a `BLOCK_OF_LEAGUE` loop.
API i32 __davit_has_last_block() { return __davit_thread()->has_last_block; }

template <class T>
static void start_dispatch(T lower, T upper, i64 step, i64 chunk) {
  const u64 size = chunk > 0 ? chunk : 1;
  region().loop = {u64(lower), thread_number() * size, lower <= upper ? u64(upper - lower) + 1 : 0, size, step};
}

template <class T, class Step>
static i32 next_dispatch(i32 *is_last, T *lower, T *upper, Step *stride) {
  Dispatch &loop = region().loop;
  if (loop.next >= loop.count)
    return 0;
  const u64 end = loop.next + min(loop.chunk, loop.count - loop.next);
  *lower = loop.first + loop.next, *upper = loop.first + end - 1, *stride = loop.step;
  *is_last = end == loop.count;
  loop.next += loop.chunk * thread_count();
  return 1;
}

#define LOOPS(suffix, T, Unsigned, Step)                                                           \
  API void __kmpc_distribute_static_init_##suffix(void *, i32, i32 schedule, i32 *is_last,         \
                                                  Unsigned *lower, Unsigned *upper,                \
                                                  Unsigned *stride, Step, Step chunk) {            \
    const bool is_blocked = (schedule & ~MODIFIERS) == DISTRIBUTE || chunk == ONE_BLOCK;           \
    share<Unsigned>(group_id(), group_count(), is_blocked,                                         \
                    chunk == ONE_BLOCK ? group_size() : is_blocked || chunk < 1 ? 1 : chunk,       \
                    is_last, lower, upper, stride);                                                \
  }                                                                                                \
  API void __kmpc_for_static_init_##suffix(void *, i32, i32 schedule, i32 *is_last,                \
                                           Unsigned *lower, Unsigned *upper, Unsigned *stride,     \
                                           Step, Step chunk) {                                     \
    share_in_team<Unsigned>(schedule & ~MODIFIERS, chunk < 1 ? 1 : chunk, is_last, lower, upper,   \
                            stride);                                                               \
  }                                                                                                \
  API void __kmpc_dispatch_init_##suffix(void *, i32, i32, T lower, T upper, Step step,            \
                                         Step chunk) {                                             \
    start_dispatch(lower, upper, step, chunk);                                                     \
  }                                                                                                \
  API i32 __kmpc_dispatch_next_##suffix(void *, i32, i32 *is_last, T *lower, T *upper,             \
                                        Step *stride) {                                            \
    return next_dispatch(is_last, lower, upper, stride);                                           \
  }

LOOPS(4, i32, u32, i32)
LOOPS(4u, u32, u32, i32)
LOOPS(8, i64, u64, i64)
LOOPS(8u, u64, u64, i64)

API void __kmpc_distribute_static_fini(void *, i32) { join_paths(); }
API void __kmpc_for_static_fini(void *, i32) {}
API void __kmpc_dispatch_deinit(void *, i32) {}
