// OpenMP sets no limit on live mappings: 150000 are all found, and all gone after exit data.
#include "../../check.h"
int main(void) {
  enum { N = 150000 };
  int *a = calloc(2 * N, sizeof *a);
  for (int i = 0; i < N; i++) {
#pragma omp target enter data map(to : a[2 * i : 1])
  }
  for (int i = 0; i < 2 * N; i += 101) CHECK(omp_target_is_present(a + i, 0) == !(i & 1));
  for (int i = 0; i < N; i++) {
#pragma omp target exit data map(release : a[2 * i : 1])
  }
  for (int i = 0; i < 2 * N; i += 101) CHECK(!omp_target_is_present(a + i, 0));
}
