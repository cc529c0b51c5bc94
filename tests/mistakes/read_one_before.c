// error out-of-bounds data
#include "mistake.h"

int main(void) {
  double *data = calloc(400, sizeof *data), sum = 0;
#pragma omp target map(to : data[PICK(2 : 398, 1 : 399)]) map(sum)
  for (int i = 399; i >= 2; i--)
    sum += data[i - 1]; // AT
  CHECK(sum == 0);
}
