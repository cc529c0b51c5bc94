// The second kernel is first launched while the first is running, and waiting for it.
#include "../check.h"

void *llvm_omp_target_alloc_host(size_t, int);

int main(void) {
  int *stage = llvm_omp_target_alloc_host(sizeof *stage, 0);
  *stage = 0;
#pragma omp target nowait is_device_ptr(stage)
  for (*(volatile int *)stage = 1; *(volatile int *)stage != 2;) {}
  while (*(volatile int *)stage != 1) {}
#pragma omp target nowait is_device_ptr(stage)
  *(volatile int *)stage = 2;
#pragma omp taskwait
}
