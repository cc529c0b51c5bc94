// Reductions. Values are combined in the same order in every run. No barrier is within a loop, where
// it would cost a CPU driver much.
#pragma once
#include "thread.h"

// The compiler's helper for a warp. It passes each word of a list of variables through a shuffle, and
// with `COMBINE` combines the list with what came back.
using Shuffle = void (*)(void *list, i16 lane, i16 distance, i16 algorithm);
enum Algorithm : i16 { COMBINE = 0, ONLY_SHUFFLE = 3 };
// Between a list and one of the launch's records.
using Record = void (*)(void *records, i32 index, void *list);
// The helper that copies between warps.
using Unused = void (*)();

// This many threads combine a part each, and the first of them combines the parts.
constexpr u32 WIDTH = 16;

API i32 __kmpc_get_warp_size() { return 0; }

// With no distance it publishes the thread's word, and with one it reads another thread's.
API i32 __kmpc_shuffle_int32(i32 value, i16 distance, i16) {
  Thread &thread = *__davit_thread();
  LOCAL i32 *word = thread.columns + thread.row++ * group_size() + local_id() + distance;
  return distance == 0 ? *word = value : *word;
}
API i64 __kmpc_shuffle_int64(i64 value, i16 distance, i16) {
  const u32 low = __kmpc_shuffle_int32(value, distance, 0);
  return u64(__kmpc_shuffle_int32(value >> 32, distance, 0)) << 32 | low;
}

static void exchange(void *list, Shuffle shuffle, i16 distance) {
  __davit_thread()->row = 0;
  shuffle(list, 0, distance, distance == 0 ? ONLY_SHUFFLE : COMBINE);
}

// The linker has replaced the size of the list by the number of its words.
API i32 __kmpc_nvptx_parallel_reduce_nowait_v2(void *, u64 words, void *list, Shuffle shuffle, Unused) {
  if (!is_parallel())
    return 1;
  __davit_thread()->columns = __davit_words_for_each_thread(words);
  const u32 lane = local_id(), lanes = group_size();
  if (lanes > WIDTH && lane >= WIDTH)
    exchange(list, shuffle, 0);
  group_barrier();
  if (lanes > 1 && lane < WIDTH) {
    for (u32 distance = WIDTH; lane + distance < lanes; distance += WIDTH)
      exchange(list, shuffle, distance);
    exchange(list, shuffle, 0);
  }
  group_barrier();
  if (lane == 0)
    for (u32 distance = 1; distance < min(lanes, WIDTH); distance++)
      exchange(list, shuffle, distance);
  // The next reduction uses the same memory.
  group_barrier();
  return lane == 0;
}

// Each team leaves its part in a record of its own, and the last to finish combines them. So no team
// waits for another, which a device need not run at the same time.
static i32 reduce_teams(void *records, u32 *finished, void *list, Record store, Record load, Record combine) {
  SHARED u32 earlier_teams;
  const bool is_spmd = __davit_thread()->is_spmd;
  const u32 lane = local_id(), teams = group_count(), lanes = min(min(group_size(), teams), 2 * WIDTH);
  u32 earlier = 0;
  join_paths();
  if (lane == 0) {
    store(records, group_id(), list);
    earlier = __spirv_AtomicIAdd((GLOBAL u32 *)finished, DEVICE, ACQUIRE_RELEASE, 1);
    if (is_spmd)
      earlier_teams = earlier;
  }
  if (is_spmd) {
    group_barrier();
    earlier = earlier_teams;
  }
  const bool is_last = earlier == teams - 1;
  if (is_last && lane < lanes) {
    __spirv_MemoryBarrier(DEVICE, ACQUIRE);
    load(records, lane, list);
    for (u32 team = lane + lanes; team < teams; team += lanes)
      combine(records, team, list);
    store(records, lane, list);
  }
  if (is_spmd)
    group_barrier();
  if (!is_last || lane != 0)
    return 0;
  for (u32 other = 1; other < lanes; other++)
    combine(records, other, list);
  return 1;
}

// clang 22, whose launch environment this is.
struct SharedRecordsLaunch {
  u32 finished, unused;
  void *records;
};

API void *__kmpc_reduction_get_fixed_buffer() {
  return ((SharedRecordsLaunch *)__davit_thread()->launch_environment)->records;
}

API i32 __kmpc_nvptx_teams_reduce_nowait_v2(void *, void *records, u32, u64, void *list, Unused, Unused,
                                            Record store, Record, Record load, Record combine) {
  auto *launch = (SharedRecordsLaunch *)__davit_thread()->launch_environment;
  return reduce_teams(records, &launch->finished, list, store, load, combine);
}

// clang 23.
struct RecordPerTeamLaunch {
  void *records, *unused;
  u32 finished;
};

API i32 __kmpc_gpu_xteam_reduce_nowait(void *, void *list, Unused, Unused, Record store, Record load,
                                       Record combine) {
  auto *launch = (RecordPerTeamLaunch *)__davit_thread()->launch_environment;
  return reduce_teams(launch->records, &launch->finished, list, store, load, combine);
}
