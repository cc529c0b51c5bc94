// warning results-discarded result
#include "mistake.h"

int main(void) {
  double *result = calloc(5000, sizeof *result);
#pragma omp target enter data map(alloc : result[0 : 5000])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < 5000; i++) result[i] = i;
#pragma omp target exit data map(PICK(delete, from) : result[0 : 5000]) // AT
  CHECK(result[63] == 63);
}
