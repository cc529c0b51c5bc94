// error use-after-unmap data
#include "mistake.h"

int main(void) {
  int *data = calloc(64, sizeof *data), got = 1;
#pragma omp target enter data map(to : data[0 : 64])
#pragma omp target exit data map(release : data[0 : 64]) if (PICK(1, 0))
#pragma omp target map(from : got)
  got = data[5]; // AT
#pragma omp target exit data map(release : data[0 : 64])
  CHECK(got == 0);
}
