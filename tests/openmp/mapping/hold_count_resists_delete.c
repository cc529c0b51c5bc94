// ompx_hold has a count of its own, which exit data cannot lower.
#include "../../check.h"
int main(void) {
  int x = 1;
#pragma omp target data map(ompx_hold, tofrom : x)
  {
#pragma omp target exit data map(delete : x)
    CHECK(omp_target_is_present(&x, 0));
#pragma omp target map(x)
    x = 2;
    CHECK(x == 1);
  }
  CHECK(x == 2 && !omp_target_is_present(&x, 0));
}
