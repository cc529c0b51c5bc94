// The base of a section that starts late translates, as a pointer and as an array, without counting.
#include "../../check.h"
int main(void) {
  static int big[1 << 20];
  int *p = big, *on_device = 0, seen = 0, array[4] = {0, 6};
  big[900001] = 5;
#pragma omp target enter data map(to : p[900000 : 4], array)
#pragma omp target data use_device_ptr(p)
  on_device = p;
  CHECK(on_device + 900000 == omp_get_mapped_ptr(big + 900000, 0));
#pragma omp target map(from : seen)
  seen = p[900001];
  CHECK(seen == 5);
#pragma omp target data use_device_addr(array)
  on_device = array;
  CHECK(on_device == omp_get_mapped_ptr(array, 0));
#pragma omp target exit data map(release : p[900000 : 4], array)
  CHECK(!omp_target_is_present(big + 900000, 0) && !omp_target_is_present(array, 0));
}
