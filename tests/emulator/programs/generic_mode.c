// A team's main thread runs serial code and hands parallel regions to waiting workers.
// Needs indirect calls, a barrier reached from different places, and locals moved to shared memory.
#include "../../check.h"

enum { TEAMS = 4, N = 150 };
#pragma omp declare target
// Stays a call, so that the optimizer is less likely to turn the kernel into an SPMD one.
__attribute__((noinline, optnone)) static void count(volatile int *steps) { ++*steps; }
#pragma omp end declare target

int main(void) {
  int steps[TEAMS] = {0}, singles[TEAMS] = {0}, nested[TEAMS] = {0};
  long totals[TEAMS] = {0};
#pragma omp target teams distribute num_teams(TEAMS) thread_limit(70) map(steps, singles, nested, totals)
  for (int t = 0; t < TEAMS; t++) {
    int row[N];
    long total = 0;
    count(&steps[t]);
#pragma omp parallel for schedule(static, 7)
    for (int i = 0; i < N; i++) row[i] = t + i;
    count(&steps[t]);
#pragma omp parallel num_threads(64)
    {
#pragma omp single
      singles[t]++;
#pragma omp for reduction(+ : total)
      for (int i = 0; i < N; i++) total += row[N - 1 - i];
#pragma omp masked
#pragma omp parallel num_threads(1)
      nested[t] = omp_get_level();
    }
    count(&steps[t]);
    totals[t] = total;
  }
  for (int t = 0; t < TEAMS; t++) {
    CHECK(steps[t] == 3 && singles[t] == 1 && nested[t] == 2);
    CHECK(totals[t] == t * N + N * (N - 1) / 2);
  }
}
