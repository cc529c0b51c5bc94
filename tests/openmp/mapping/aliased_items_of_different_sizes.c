// Items of one construct that overlap share one device copy, whichever comes first.
#include "../../check.h"
static void shift(int *inner, int *outer) {
#pragma omp target map(from : inner[0 : 2]) map(to : outer[0 : 8])
  inner[0] = outer[7], inner[1] = outer[3];
}
int main(void) {
  int a[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  shift(a + 3, a);
  CHECK(a[3] == 7 && a[4] == 7 && a[5] == 5 && !omp_target_is_present(a + 3, 0));
}
