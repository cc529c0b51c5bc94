// A region makes an allocator for the default memory space, whichever libomp numbers it.
#include "../check.h"
#pragma omp requires dynamic_allocators
int main(void) {
  uintptr_t address = 1;
#pragma omp target map(address)
  {
    omp_alloctrait_t trait = {omp_atk_alignment, 512};
    omp_allocator_handle_t allocator = omp_init_allocator(omp_default_mem_space, 1, &trait);
    void *block = omp_alloc(8, allocator);
    address = (uintptr_t)block;
    omp_free(block, allocator);
    omp_destroy_allocator(allocator);
  }
  CHECK(address && address % 512 == 0);
}
