// error data-race values
#include "../../mistakes/mistake.h"

int main(void) {
  int *values = calloc(64, sizeof *values);
#pragma omp target nowait map(values[0 : 64]) depend(out : values)
  for (int i = 0; i < 64; i++) values[i] = i;
#pragma omp taskwait depend(in : PICK(stdin, values))
  volatile int last = values[63]; // AT
#pragma omp taskwait
  CHECK(last == 63);
}
