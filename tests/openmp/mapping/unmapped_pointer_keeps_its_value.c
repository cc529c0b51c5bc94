// OpenMP 5.2: a pointer with no matching mapping keeps its value, in use_device_ptr and in a region.
#include "../../check.h"
int main(void) {
  int x, *p = &x;
  uintptr_t seen = 0;
#pragma omp target data use_device_ptr(p)
  seen = (uintptr_t)p;
  CHECK(seen == (uintptr_t)&x);
#pragma omp target map(from : seen)
  seen = (uintptr_t)p;
  CHECK(seen == (uintptr_t)&x);
}
