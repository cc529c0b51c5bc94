// A firstprivate copy has the original's type, and so its value and alignment.
#include "../../check.h"
typedef struct { _Alignas(64) double v[8]; } Lanes;
int main(void) {
  char odd[3] = {1, 2, 3};
  Lanes a = {{4}}, b = {{5}};
  uintptr_t at[2];
  double sum;
#pragma omp target firstprivate(odd, a, b) map(from : at, sum)
  {
    void *volatile pa = &a, *volatile pb = &b;
    at[0] = (uintptr_t)pa, at[1] = (uintptr_t)pb;
    sum = odd[2] + a.v[0] + b.v[0];
  }
  CHECK(sum == 12 && at[0] % 64 == 0 && at[1] % 64 == 0);
}
