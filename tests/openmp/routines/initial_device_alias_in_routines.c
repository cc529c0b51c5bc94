// OpenMP 5.2: omp_initial_device (-1) names the host in every device memory routine.
#include "../../check.h"
int main(void) {
  int in = 5, out = 0, h = -1;
  int *d = omp_target_alloc(sizeof in, 0);
  CHECK(omp_target_memcpy(d, &in, sizeof in, 0, 0, 0, h) == 0);
  CHECK(omp_target_memcpy(&out, d, sizeof in, 0, 0, h, 0) == 0 && out == 5);
  CHECK(omp_target_is_present(&in, h) && omp_get_mapped_ptr(&in, h) == &in);
  int *p = omp_target_alloc(sizeof in, h);
  CHECK(p);
  omp_target_free(p, h);
  omp_target_free(d, 0);
}
