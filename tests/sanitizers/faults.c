// Runs right with no argument. Otherwise a region has the fault that the argument names.
#include <limits.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
int table[10];
#pragma omp declare target(table)

int is_positive(int value) {
  return value > 0; // counted
}

int main(int count, char **words) {
  const char *fault = count > 1 ? words[1] : "";
  int n = strcmp(fault, "large") ? 10 : 1 << 20, past = !strcmp(fault, "small") || n > 10;
  int start = strcmp(fault, "overflow") ? 0 : INT_MAX, races = !strcmp(fault, "race"), sum = 0, shared = 0;
  int *a = calloc(n, sizeof *a);
#pragma omp target teams distribute parallel for map(a[0:n]) reduction(+: sum)
  for (int i = 0; i < n + past; i++) {
    a[i] = start + table[1] + 1; // writes
    sum += is_positive(a[i]);
  }
#pragma omp target parallel num_threads(4) map(shared, a[0:n])
  {
    a[omp_get_thread_num()] = 2;
#pragma omp barrier
#pragma omp critical
    shared += a[3 - omp_get_thread_num()];
#pragma omp barrier
#pragma omp single
    for (int i = 0; i < 4; i++) {
#pragma omp task depend(inout: shared)
      shared++;
    }
    for (int i = 0; i < races * 3000000; i++) *(volatile int *)&shared += 1; // races
  }
  free(a);
  return !*fault && (sum != n || shared != 12);
}
