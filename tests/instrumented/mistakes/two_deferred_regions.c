// error data-race values
#include "../../mistakes/mistake.h"

int main(void) {
  int values[64] = {0};
#pragma omp target nowait map(values) depend(out : values)
  for (int i = 0; i < 64; i++) values[i] = i;
#pragma omp target nowait map(values) PICK(, depend(inout : values))
  for (int i = 0; i < 64; i++) values[i] *= 2; // AT
#pragma omp taskwait
  CHECK(values[63] == 126);
}
