// omp_target_alloc returns NULL when it cannot allocate, and the device stays usable.
#include "../../check.h"
int main(void) {
  CHECK(!omp_target_alloc((size_t)1 << 60, 0));
  CHECK(!omp_target_alloc(SIZE_MAX, 0));
  CHECK(omp_target_alloc(64, 0));
}
