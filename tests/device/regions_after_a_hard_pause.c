// A region that is launched from a parallel region still runs after libomp has been paused.
#include "../check.h"

// A function of its own, since the compiler keeps libomp's thread number for a whole function.
__attribute__((noinline)) static void offload_from_threads(void) {
#pragma omp parallel num_threads(2)
  {
    int sum = 0;
#pragma omp target parallel for reduction(+ : sum) num_threads(2)
    for (int i = 0; i < 10; i++) sum += i;
    CHECK(sum == 45);
  }
}

__attribute__((noinline)) static void fork_on_the_host(void) {
#pragma omp parallel num_threads(2)
  CHECK(omp_get_num_threads() == 2);
}

__attribute__((noinline)) static void defer(void) {
  int value = 0;
#pragma omp target map(value) nowait
  value = 1;
#pragma omp taskwait
  CHECK(value == 1);
}

int main(void) {
  for (int round = 0; round < 3; round++) {
    offload_from_threads();
    CHECK(!omp_pause_resource(omp_pause_soft, 0) && omp_pause_resource(omp_pause_soft, 99));
    CHECK(!omp_pause_resource_all(omp_pause_hard));
  }
  // The host's own work ends a soft pause.
  offload_from_threads();
  CHECK(!omp_pause_resource_all(omp_pause_soft));
  fork_on_the_host();
  CHECK(!omp_pause_resource_all(omp_pause_hard));
  // A pause that libomp refuses must leave its helper threads alone.
  for (int round = 0; round < 2; round++) {
    offload_from_threads();
    defer();
    CHECK(!omp_pause_resource_all(omp_pause_soft) && omp_pause_resource_all(omp_pause_hard));
  }
}
