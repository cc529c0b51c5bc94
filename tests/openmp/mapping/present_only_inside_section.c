// Only the mapped section is present; on the host device every pointer maps to itself.
#include "../../check.h"
int main(void) {
  int a[100];
#pragma omp target data map(alloc : a[50 : 10])
  {
    CHECK(!omp_target_is_present(a, 0) && !omp_target_is_present(a + 49, 0) && !omp_target_is_present(a + 60, 0));
    CHECK(omp_target_is_present(a + 59, 0) && !omp_get_mapped_ptr(a + 60, 0));
    CHECK((int *)omp_get_mapped_ptr(a + 59, 0) == (int *)omp_get_mapped_ptr(a + 50, 0) + 9);
  }
  CHECK(omp_get_mapped_ptr(a, omp_get_initial_device()) == a);
}
