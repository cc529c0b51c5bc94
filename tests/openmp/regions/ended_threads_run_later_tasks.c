// Threads that have reached the end of their region still run the tasks that another creates afterwards.
#include "../../check.h"
#include <sched.h>

int main(void) {
  const int sizes[] = {2, 3, 12};
  for (int round = 0; round < 6; round++) {
    int threads = sizes[round / 2], creator = round % 2, ended = 0, started = 0;
#pragma omp target map(ended, started)
#pragma omp parallel num_threads(threads)
    if (omp_get_thread_num() != creator) {
      __atomic_fetch_add(&ended, 1, __ATOMIC_RELAXED);
    } else {
      while (__atomic_load_n(&ended, __ATOMIC_RELAXED) < threads - 1) sched_yield();
      // No task ends before all have started, so each needs a thread of its own.
      for (int task = 1; task < threads; task++)
#pragma omp task
      {
        __atomic_fetch_add(&started, 1, __ATOMIC_RELAXED);
        while (__atomic_load_n(&started, __ATOMIC_RELAXED) < threads - 1) sched_yield();
      }
      while (__atomic_load_n(&started, __ATOMIC_RELAXED) < threads - 1) sched_yield();
    }
    CHECK(started == threads - 1);
  }
}
