// error out-of-bounds data
#include "mistake.h"

int main(void) {
  int *data = calloc(64, sizeof *data);
#pragma omp target map(tofrom : data[0 : PICK(60, 64)])
  for (int i = 0; i < 64; i++)
    data[i] = i; // AT
  CHECK(data[63] == 63);
}
