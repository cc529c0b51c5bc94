// Under unified_shared_memory a device can reach host storage, so omp_target_is_accessible is true.
// Compilers: 18, 20, 21, 22, 23. 19's is linked with LLVM's own library, which lacks this routine.
#include "../../check.h"
#pragma omp requires unified_shared_memory
int main(void) {
  int a[4] = {0}, *p = a;
#pragma omp target
  p[1] = 2;
  CHECK(a[1] == 2);
  CHECK(omp_target_is_accessible(a, sizeof a, 0));
}
