// What can be wrong inside a region, and settings that change how one runs. The argument names a case.
#define _GNU_SOURCE
#include "../check.h"
#include <sched.h>
#include <signal.h>
#include <unistd.h>
#define IS(name) !strcmp(argv[1], name)

#pragma omp begin declare target
static int descend(long depth, int allocates) {
  volatile char frame[200];
  frame[0] = 1;
  if (allocates) free(*(void *volatile *)&(void *){malloc(5000)});
  return depth ? descend(depth - 1, allocates) + frame[0] : 0;
}
__attribute__((noinline)) static int large_frame(void) {
  volatile char frame[30 << 20];
  for (int i = 0; i < sizeof frame; i += 1 << 20) frame[i] = 1;
  return frame[0];
}
static void barrier(void) {
#pragma omp barrier
}
#pragma omp end declare target

static void on_fault(int signal) { _exit(42); }

int main(int argc, char **argv) {
  int number = argc > 2 ? atoi(argv[2]) : 0, other = argc > 3 ? atoi(argv[3]) : 0, count = 0;
  if (IS("teams")) {
#pragma omp target teams num_teams(number) reduction(+ : count) // teams
    count++;
  } else if (IS("threads")) {
#pragma omp target parallel num_threads(number) reduction(+ : count) // threads
    count++;
  } else if (IS("limit")) {
#pragma omp target teams thread_limit(number) reduction(+ : count) // limit
    count++;
  } else if (IS("target_limit")) {
#pragma omp target parallel thread_limit(number) reduction(+ : count) // target_limit
    count += omp_get_num_threads();
  } else if (IS("recursion")) {
#pragma omp target parallel num_threads(8) reduction(+ : count) // recursion
    {
      barrier();
      if (omp_get_thread_num() == number) count = descend(-1, other);
    }
  } else if (IS("frame")) {
#pragma omp target parallel num_threads(number) reduction(+ : count) // frame
    barrier(), count = large_frame(), barrier();
  } else if (IS("barrier")) {
#pragma omp target teams num_teams(other) // barrier
#pragma omp parallel num_threads(5)
    if (omp_get_thread_num() != number) barrier();
  } else if (IS("critical")) {
#pragma omp target parallel num_threads(number) // critical
#pragma omp critical
    barrier();
  } else if (IS("lock")) {
#pragma omp target // lock
    {
      omp_lock_t lock;
      omp_init_lock(&lock), omp_set_lock(&lock), omp_set_lock(&lock);
    }
  } else if (IS("slow")) {
    // No deadlock: the others wait at a barrier, and another launch for the lock, for a thread that is only slow.
#pragma omp parallel num_threads(2) reduction(+ : count)
#pragma omp target parallel num_threads(4) reduction(+ : count)
    {
#pragma omp critical
      usleep(10000), count++;
      barrier();
    }
  } else if (IS("crash")) {
    if (number) signal(SIGSEGV, on_fault);
#pragma omp target
    *(volatile int *)16 = 1;
  } else if (IS("cancel")) {
#pragma omp target parallel num_threads(number) map(count)
    {
#pragma omp for schedule(static, 1)
      for (int i = 0; i < 1000; i++) {
#pragma omp cancel for if (i == 0)
        while (omp_get_cancellation()) {
#pragma omp cancellation point for
        }
      }
#pragma omp for
      for (int i = 0; i < 100; i++) {
#pragma omp cancellation point for
#pragma omp atomic
        count++;
      }
#pragma omp single
#pragma omp taskgroup
      for (int i = 0; i < 20; i++)
#pragma omp task depend(inout : count)
      {
        count += 1000;
#pragma omp cancel taskgroup
      }
#pragma omp cancel parallel if (omp_get_thread_num() == number - 1)
#pragma omp barrier
#pragma omp atomic
      count += 100000;
    }
  } else if (IS("icvs")) {
#pragma omp target device(number)
#pragma omp parallel
#pragma omp masked
#pragma omp parallel
#pragma omp masked
    {
      omp_sched_t kind;
      int chunk;
      char text[40];
      omp_get_schedule(&kind, &chunk), omp_capture_affinity(text, sizeof text, NULL);
      printf("%d %d %d,%d %s ", omp_get_team_size(1), omp_get_num_threads(), kind, chunk, text);
    }
  } else if (IS("places")) {
    int cpus[2], places[2];
    for (int round = 0; round < 20; round++) {
#pragma omp target parallel num_threads(2) map(from : cpus, places)
      cpus[omp_get_thread_num()] = sched_getcpu(), places[omp_get_thread_num()] = omp_get_place_num();
      printf("%d@%d %d@%d\n", places[0], cpus[0], places[1], cpus[1]);
    }
  } else if (IS("print")) {
#pragma omp target teams num_teams(3)
    printf("device ");
    _exit(0);
  }
  printf("%d", count);
}
