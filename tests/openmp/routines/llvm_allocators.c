// Host and shared memory are reached from both sides, directly or through libomp's allocators.
#include "../../check.h"
void *llvm_omp_target_alloc_host(size_t, int), *llvm_omp_target_alloc_shared(size_t, int);
void llvm_omp_target_free_host(void *, int), llvm_omp_target_free_shared(void *, int);

static int *exercised(int *p) {
  CHECK(p);
  p[999] = 1;
#pragma omp target is_device_ptr(p)
  p[999]++;
  CHECK(p[999] == 2);
  return p;
}

int main(void) {
  for (int device = 0; device <= omp_get_num_devices(); device++) {
    llvm_omp_target_free_host(exercised(llvm_omp_target_alloc_host(4000, device)), device);
    llvm_omp_target_free_shared(exercised(llvm_omp_target_alloc_shared(4000, device)), device);
    omp_target_free(llvm_omp_target_alloc_shared(1, device), device);
    CHECK(!llvm_omp_target_alloc_host(0, device) && !llvm_omp_target_alloc_shared(1ul << 62, device));
  }
  long before = rss_kib();
  for (int round = 0; round < 200; round++)
    llvm_omp_target_free_host(memset(llvm_omp_target_alloc_host(1 << 20, 0), 1, 1 << 20), 0);
  CHECK(rss_kib() - before < 50000);

  omp_free(exercised(omp_alloc(4000, llvm_omp_target_device_mem_alloc)), llvm_omp_target_device_mem_alloc);
  int *shared = exercised(omp_alloc(4000, llvm_omp_target_shared_mem_alloc));
  omp_set_default_device(1);
  omp_free(shared, llvm_omp_target_shared_mem_alloc);
}
