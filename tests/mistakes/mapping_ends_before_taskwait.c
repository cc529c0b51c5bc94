// error data-race values
#include "mistake.h"

int main(void) {
  static int values[64];
#pragma omp target data map(values) // AT
  {
#pragma omp target nowait
    values[9] = 1;
#ifdef FIXED
#pragma omp taskwait
#endif
  }
#pragma omp taskwait
  CHECK(values[9] == 1);
}
