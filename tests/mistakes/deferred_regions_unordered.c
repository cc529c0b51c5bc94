// warning data-race values
#include "mistake.h"

int main(void) {
  int values[64] = {0};
#pragma omp target nowait map(values) depend(out : values)
  values[9] = 1;
#pragma omp target nowait map(values) PICK(, depend(inout : values)) // AT
  values[9] *= 2;
#pragma omp taskwait
  CHECK(values[9] == 2);
}
