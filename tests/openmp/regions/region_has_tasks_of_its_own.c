// A region's own task is not an explicit one, though those that it creates are.
#include "../../check.h"
int main(void) {
  int inner = 0, outer = 1;
#pragma omp task shared(inner, outer)
#pragma omp target map(inner, outer)
  {
#pragma omp task shared(inner)
    inner = omp_in_explicit_task();
#pragma omp taskwait
    outer = omp_in_explicit_task();
  }
#pragma omp taskwait
  CHECK(inner && !outer);
}
