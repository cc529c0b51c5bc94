// Also through a pointer, which no header can see through, and in each thread of a nested launch.
#include "../../check.h"
int main(void) {
#pragma omp parallel num_threads(3)
  for (int round = 0; round < 20; round++) {
    int device = omp_get_thread_num(), right = 0;
    double before = device + 0.5;
#pragma omp target device(device) map(tofrom : right, before)
    {
      int (*volatile is_host)(void) = omp_is_initial_device;
      before *= 2;
#pragma omp parallel num_threads(2) reduction(+ : right)
      right += !is_host() && omp_get_device_num() == device && omp_get_level() == 1;
      before += 1;
    }
    CHECK(right == 2 && before == 2 * device + 2 && omp_get_thread_num() == device);
  }
  CHECK(omp_is_initial_device());
}
