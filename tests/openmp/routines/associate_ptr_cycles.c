// An associated buffer is present with an infinite count, honours its offset, and can be reused after disassociation.
#include "../../check.h"
int main(void) {
  int h[4], *d = omp_target_alloc(8 * sizeof(int), 0);
  for (int i = 0; i < 1000; i++) {
    CHECK(omp_target_associate_ptr(h, d, sizeof h, sizeof h, 0) == 0);
    CHECK(omp_target_associate_ptr(h, d, sizeof h, sizeof h, 0) == 0); // the same pair again: no effect
    CHECK(omp_get_mapped_ptr(h, 0) == d + 4);
    h[0] = -1;
#pragma omp target map(tofrom : h)
    h[0] = i;
#pragma omp target exit data map(delete : h)
    CHECK(h[0] == -1 && omp_target_is_present(h, 0));
#pragma omp target update from(h)
    CHECK(h[0] == i && omp_target_disassociate_ptr(h, 0) == 0 && !omp_target_is_present(h, 0));
  }
  omp_target_free(d, 0);
}
