// error out-of-bounds data
#include "mistake.h"

int main(void) {
  int count = 100, bytes = count * sizeof(float);
  float *data = calloc(count, sizeof *data), *after = malloc(4 * bytes), sum = 0;
#pragma omp target map(to : data[0 : PICK(bytes, count)]) map(sum) // AT
  for (int i = 0; i < count; i++) sum += data[i];
  CHECK(sum == 0 && after);
}
