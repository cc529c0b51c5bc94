// The host's threadprivate values last from one parallel region to the next of the same size, whatever is offloaded between them.
#include "../../check.h"
static int *mine(void) {
  static int value;
#pragma omp threadprivate(value)
  return &value;
}
int main(void) {
  omp_set_dynamic(0);
#pragma omp parallel num_threads(4)
  *mine() = omp_get_thread_num() + 1;
#pragma omp target parallel num_threads(2)
  for (volatile int i = 0; i < 1; i++);
#pragma omp target parallel num_threads(2) nowait
  for (volatile int i = 0; i < 1; i++);
#pragma omp taskwait
#pragma omp parallel num_threads(4)
  CHECK(*mine() == omp_get_thread_num() + 1);
}
