// With `unified_shared_memory`, kernels follow the host's pointers, and the host the device's.
#include "../../check.h"
#pragma omp requires unified_shared_memory

int main(void) {
  static const int steps[] = {1, 2, 3};
  int on_stack = 5, *on_heap = calloc(3, sizeof *on_heap), *on_device = omp_target_alloc(sizeof(int), 0);
  int *pointers[] = {&on_stack, on_heap, on_device, (int *)steps};
#pragma omp target
  *pointers[0] += 1, pointers[1][2] = pointers[3][2], *pointers[2] = 9;
  CHECK(on_stack == 6 && on_heap[2] == 3 && *on_device == 9);
  omp_target_free(on_device, 0);
}
