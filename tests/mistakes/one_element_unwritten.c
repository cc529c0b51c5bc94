// error unwritten-read field
#include "mistake.h"

int main(void) {
  enum { COUNT = 1 << 20 };
  double *field = omp_target_alloc(COUNT * sizeof *field, 0), sum = 0;
#pragma omp target teams distribute parallel for is_device_ptr(field)
  for (int i = 0; i < COUNT; i++)
    if (PICK(i != 777777, 1)) field[i] = 1;
#pragma omp target teams distribute parallel for is_device_ptr(field) reduction(+ : sum)
  for (int i = 0; i < COUNT; i++)
    sum += field[i]; // AT
  omp_target_free(field, 0);
  CHECK(sum == COUNT);
}
