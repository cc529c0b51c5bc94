// What one OpenMP thread knows. A team is a work-group, and a thread is a work-item.
#pragma once
#include "spirv.h"

// The part of a loop with a dynamic schedule that is still to be given to this thread.
struct Dispatch {
  u64 first, next, count, chunk;
  i64 step;
};

// What a parallel region changes, and puts back at its end.
struct Region {
  i32 level;
  // The level of the one region that has the whole team, or 0. Every other has one thread.
  i32 active_level;
  i32 max_threads;
  Dispatch loop;
};

struct Thread {
  void *launch_environment;
  // Whether the work-group has other work-items. Those of a generic kernel do not.
  bool is_spmd;
  // Whether there is a variable in local memory, which the code around a parallel region may use.
  bool has_team_variable;
  // Whether its team had the last iteration of a loop over the whole league.
  bool has_last_block;
  Region region;
  // Where a reduction has got to in its local memory, which has a column for each thread.
  LOCAL i32 *columns;
  u32 row;
};

static_assert(sizeof(Thread) <= THREAD_BYTES);

// The linker gives each kernel a private variable in place of this call. Once all is inlined, the fields
// are constants, so no state is shared and no barrier is left that the code cannot reach.
extern "C" __attribute__((const)) Thread *__davit_thread();
static inline Region &region() { return __davit_thread()->region; }

// The linker gives each kernel this much local memory, and lowers its limit of threads until that fits.
extern "C" LOCAL i32 *__davit_words_for_each_thread(u64 words);

static inline bool is_parallel() { return region().level > 0 && region().level == region().active_level; }
static inline u32 thread_number() { return is_parallel() ? local_id() : 0; }
static inline u32 thread_count() { return is_parallel() ? group_size() : 1; }

// Where a path with barriers joins one without, PoCL 7.1 needs a barrier. Otherwise it may have all
// work-items branch as the first one does, or crash.
static inline void join_paths() {
  if (__davit_thread()->is_spmd && region().level == 0)
    group_barrier();
}
