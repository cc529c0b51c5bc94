// A region's allocators keep their alignment, pool and fallback, and one that the host made works too.
#include "../../check.h"
#pragma omp requires dynamic_allocators
int main(void) {
  int right = 0;
#pragma omp target map(right)
  {
    omp_alloctrait_t small[] = {{omp_atk_alignment, 512}, {omp_atk_pool_size, 1000}, {omp_atk_fallback, omp_atv_null_fb}};
    omp_allocator_handle_t pool = omp_init_allocator(omp_default_mem_space, 3, small);
    omp_alloctrait_t chained[] = {{omp_atk_pool_size, 1}, {omp_atk_fallback, omp_atv_allocator_fb}, {omp_atk_fb_data, pool}};
    omp_allocator_handle_t front = omp_init_allocator(omp_default_mem_space, 3, chained);
    char *block = omp_calloc(200, 3, front);
    right += block && (uintptr_t)block % 512 == 0 && !block[599] && !omp_alloc(600, pool);
    block[7] = 7;
    block = omp_realloc(block, 300, omp_null_allocator, omp_null_allocator);
    void *second = omp_alloc(600, pool);
    right += block[7] == 7 && second && !omp_alloc(0, pool);
    omp_free(block, omp_null_allocator), omp_free(second, pool);
    omp_set_default_allocator(pool);
#pragma omp parallel num_threads(3) allocate(block) private(block) reduction(+ : right)
    right += omp_get_default_allocator() == pool;
    omp_destroy_allocator(front), omp_destroy_allocator(pool);
  }
  CHECK(right == 5);

  omp_alloctrait_t trait = {omp_atk_alignment, 8192};
  // Not the default space, whose number differs between clang 22's header and libomp 19.
  omp_allocator_handle_t hosts = omp_init_allocator(omp_low_lat_mem_space, 1, &trait);
  uintptr_t address = 0;
  CHECK(hosts != omp_null_allocator);
#pragma omp target map(address)
  omp_free((void *)(address = (uintptr_t)omp_alloc(8, hosts)), hosts);
  CHECK(address && address % 8192 == 0);
}
