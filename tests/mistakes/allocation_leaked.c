// warning allocation-leaked buffer
#include "mistake.h"

int main(void) {
  double *buffer = (double *)omp_target_alloc(800, 0); // AT
  PICK(, omp_target_free(buffer, 0));
  CHECK(buffer);
}
