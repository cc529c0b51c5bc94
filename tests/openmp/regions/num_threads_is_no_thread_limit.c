// The clauses of a combined `target parallel` bind that construct alone, and a region's default
// allocator is its own.
#include "../../check.h"
#pragma omp begin declare target
static int width(void) {
  int threads;
#pragma omp parallel num_threads(3)
#pragma omp single
  threads = omp_get_num_threads();
  return threads;
}
#pragma omp end declare target
int main(int argc, char **argv) {
  int threads = 0, was_default = 0;
#pragma omp target parallel if (parallel : argc > 5) map(threads)
  threads = width();
  CHECK(threads == 3);
  omp_set_default_allocator(omp_high_bw_mem_alloc);
#pragma omp target map(was_default)
  was_default = omp_get_default_allocator() == omp_default_mem_alloc, omp_set_default_allocator(omp_low_lat_mem_alloc);
  CHECK(was_default && omp_get_default_allocator() == omp_high_bw_mem_alloc);
}
