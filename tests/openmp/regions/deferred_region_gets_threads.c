// Not in the spec: a parallel region inside `target nowait` gets the threads that it gets without nowait.
#include "../../check.h"
int main(void) {
  int threads = 0;
#pragma omp target map(from : threads) nowait
#pragma omp parallel num_threads(2)
#pragma omp single
  threads = omp_get_num_threads();
#pragma omp taskwait
  CHECK(threads == 2);
}
