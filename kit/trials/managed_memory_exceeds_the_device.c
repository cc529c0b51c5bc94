// With more managed memory than the GPU has, a region can still map an array. The memory is never touched.
#include "../../tests/check.h"

void *llvm_omp_target_alloc_shared(size_t, int);

int main(void) {
  size_t bytes = strtoull(getenv("KIT_DEVICE_BYTES"), NULL, 10);
  for (int i = 0; i < 5; i++) CHECK(llvm_omp_target_alloc_shared(bytes / 4, 0));
  static int values[1 << 20];
#pragma omp target map(values)
  values[5] = 1;
  CHECK(values[5] == 1);
}
