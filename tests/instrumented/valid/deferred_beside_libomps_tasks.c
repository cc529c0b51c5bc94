// `nowait` regions that are ordered by an asynchronous copy, and by the end of a task reduction.
#define FIXED
#include "../../mistakes/mistake.h"
enum { N = 1 << 18 };

static void around_a_copy(void) {
  int device = omp_get_default_device(), filled, copied, last = 0;
  int *from = omp_target_alloc(N * sizeof *from, device), *to = omp_target_alloc(N * sizeof *to, device);
  omp_depend_t order[2];
#pragma omp depobj(order[0]) depend(in : filled)
#pragma omp depobj(order[1]) depend(out : copied)
  for (int round = 1; round <= 10; round++) {
#pragma omp target is_device_ptr(from) nowait depend(out : filled)
    memset(from, round, N * sizeof *from);
    omp_target_memcpy_async(to, from, N * sizeof *to, 0, 0, device, device, 2, order);
#pragma omp target is_device_ptr(from, to) map(last) nowait depend(in : copied)
    last = to[N - 1], from[0] = 0;
#pragma omp taskwait
    CHECK(last == round * 0x01010101);
  }
  omp_target_free(from, device), omp_target_free(to, device);
}

int main(void) {
  around_a_copy();
  int sum = 0;
#pragma omp taskgroup task_reduction(+ : sum)
  {
#pragma omp target in_reduction(+ : sum) nowait
    sum += 2;
  }
  CHECK(sum == 2);
}
