// The deferred routines copy their arguments, and the host is a device like any other to them.
#include "../../check.h"
int main(void) {
  int host = omp_get_initial_device();
  char *d = omp_target_alloc(12, 1), out[3][4] = {{0}}, again[3][4] = {{0}};
  size_t dims[] = {3, 4}, volume[] = {2, 2}, at[] = {1, 1};
  omp_depend_t order;
#pragma omp depobj(order) depend(inout : out)
  CHECK(omp_target_memset_async(d, 9, 12, 1, 1, &order) == d);
  CHECK(!omp_target_memcpy_rect_async(out, d, 1, 2, volume, at, at, dims, dims, host, 1, 1, &order));
  at[1] = 0;
#pragma omp taskwait
  CHECK(!omp_target_memcpy_rect(again, out, 1, 2, volume, at, at, dims, dims, -1, host));
  for (int i = 0; i < 12; i++) CHECK(out[i / 4][i % 4] == (i > 4 && (i % 4 == 1 || i % 4 == 2) ? 9 : 0));
  for (int i = 0; i < 12; i++) CHECK(again[i / 4][i % 4] == (i == 5 || i == 9 ? 9 : 0));
}
