// warning stale-read data
#include "mistake.h"

int main(void) {
  enum { COUNT = 1 << 18 };
  int *data = calloc(COUNT, sizeof *data), sum = 0;
#pragma omp target data map(to : data[0 : COUNT])
  {
    data[COUNT / 3] = 7;
#pragma omp target update to(data[0 : PICK(COUNT / 3, COUNT)])
#pragma omp target map(sum)
    for (int i = 0; i < COUNT; i++)
      sum += data[i]; // AT
  }
  CHECK(sum == 7);
}
