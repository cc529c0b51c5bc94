// A little of everything in OpenMP. It exits with 2 if a routine reports failure, and with 3 if a
// value is wrong.
#include <omp.h>
#include <stdlib.h>

#define RIGHT(condition) if (!(condition)) _Exit(3)
#define WORKS(condition) if (!(condition)) _Exit(2)

enum { LARGE = 1 << 20, SOME = 10000 };
static int large[LARGE], some[SOME];
int offset = 1;
#pragma omp declare target(offset)

typedef struct { int length, *values; } vector;
#pragma omp declare mapper(vector it) map(it, it.values[0 : it.length])

int main(void) {
  // The host's value must never pass for the device's.
  offset = 5;
  int value = 0, threads = 0;
#pragma omp target update to(offset)
#pragma omp target map(tofrom : value)
  value = offset++;
#pragma omp target update from(offset)
  RIGHT(value == 5 && offset == 6);

  vector list = {SOME, some};
#pragma omp target enter data map(to : large, list)
#pragma omp target
  large[LARGE - 1] = list.values[SOME - 1] = offset;
#pragma omp target update from(large[1 : LARGE / 2 : 2])
  RIGHT(large[LARGE - 1] == 6);
#pragma omp target map(tofrom : value) firstprivate(some) nowait
  value += large[LARGE - 1] + some[0];
#pragma omp taskwait
#pragma omp target exit data map(from : large, list)
  RIGHT(value == 11 && some[SOME - 1] == 6 && list.values == some);

#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp target parallel for reduction(+ : threads) num_threads(2) device(1)
  for (int i = 0; i < 10; i++) threads += i;
  RIGHT(threads == 45);

  int host = omp_get_initial_device(), *there = omp_target_alloc(sizeof some, 0);
  WORKS(there && !omp_target_memcpy(there, &value, sizeof value, 0, 0, 0, host));
#pragma omp target is_device_ptr(there)
  ++*there;
  WORKS(!omp_target_memcpy(&value, there, sizeof value, 0, 0, host, 0));
  omp_target_free(there, 0);
  RIGHT(value == 12);
}
