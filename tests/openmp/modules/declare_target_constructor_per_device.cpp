// Each device has its own copy of a declare target object, constructed before its first region.
#include "../../check.h"
#pragma omp begin declare target
struct Tally { int n; Tally() { volatile int seed = 30; n = seed; } };
Tally tally;
#pragma omp end declare target
int main() {
  for (int d = 0; d < omp_get_num_devices(); d++) {
    int got = 0;
#pragma omp target device(d) map(from : got)
    got = ++tally.n;
    CHECK(got == 31);
  }
  CHECK(tally.n == 30);
}
