// error data-race value
#include "../../mistakes/mistake.h"

int main(void) {
  int value = 0, seen[2][1024] = {0};
  // The optimizer makes this an SPMD kernel, whose sequential code gets some leeway.
#pragma omp target map(value, seen)
  for (int t = 0; t < 2; t++) {
#pragma omp parallel
    {
#pragma omp masked
      value = t + 1;
#ifdef FIXED
#pragma omp barrier
#endif
      seen[t][omp_get_thread_num()] = value; // AT
    }
  }
  CHECK(seen[1][0] == 2);
}
