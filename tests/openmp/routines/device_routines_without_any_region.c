// Device memory routines work on every reported device in a program that has no target region.
#include "../../check.h"
int main(void) {
  int h = omp_get_initial_device();
  CHECK(h == omp_get_num_devices());
  for (int d = 0; d <= h; d++) {
    int in = 3, out = 0, *p = omp_target_alloc(sizeof in, d);
    CHECK(p && !omp_target_memcpy(p, &in, sizeof in, 0, 0, d, h));
    CHECK(!omp_target_memcpy(&out, p, sizeof in, 0, 0, h, d) && out == 3);
    omp_target_free(p, d);
  }
}
