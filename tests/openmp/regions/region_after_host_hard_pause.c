// Regions go on working after a hard pause, of the host alone or of everything.
#include "../../check.h"

// A function of its own, since the compiler keeps libomp's thread number for a whole function.
__attribute__((noinline)) static void offload_from_threads(void) {
  int sum = 0;
#pragma omp parallel num_threads(2) reduction(+ : sum)
#pragma omp target parallel for reduction(+ : sum) map(sum)
  for (int i = 0; i < 100; i++) sum += i;
  CHECK(sum == 2 * 4950);
}

int main(void) {
  for (int round = 0; round < 4; round++) {
    offload_from_threads();
    CHECK(!omp_pause_resource(omp_pause_soft, 0) && omp_pause_resource(omp_pause_soft, 99));
    CHECK(!(round % 2 ? omp_pause_resource_all(omp_pause_hard) : omp_pause_resource(omp_pause_hard, omp_get_initial_device())));
  }
}
