// omp_target_memcpy_async is a target task ordered by its depend objects and awaited by taskwait.
#include "../../check.h"
#include <unistd.h>
int main(void) {
  int h = omp_get_initial_device(), in = 0, out = 0, *d = omp_target_alloc(sizeof in, 0);
  omp_depend_t order;
#pragma omp depobj(order) depend(inout : in)
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(inout : in)
    usleep(50000), in = 6;
    CHECK(!omp_target_memcpy_async(d, &in, sizeof in, 0, 0, 0, h, 1, &order));
    CHECK(!omp_target_memcpy_async(&out, d, sizeof in, 0, 0, h, 0, 1, &order));
#pragma omp taskwait
    CHECK(out == 6);
  }
}
