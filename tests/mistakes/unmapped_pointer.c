// error unmapped-pointer data
#include "mistake.h"

int main(void) {
  int *other = calloc(64, sizeof *other), *data = calloc(64, sizeof *data);
#pragma omp target map(to : other[0 : 64]) PICK(, map(tofrom : data[0 : 64]))
  for (int i = 0; i < 64; i++)
    data[i] = other[i] + i; // AT
  CHECK(data[63] == 63);
}
