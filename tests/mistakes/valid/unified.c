// Under unified_shared_memory, each side may follow the other's pointers.
#define FIXED
#include "../mistake.h"
#pragma omp requires unified_shared_memory

int main(void) {
  int *data = calloc(64, sizeof *data), *buffer = omp_target_alloc(4, 0);
  *buffer = 3;
#pragma omp target is_device_ptr(buffer)
  data[63] = *buffer;
  CHECK(data[63] == 3);
  omp_target_free(buffer, 0);
}
