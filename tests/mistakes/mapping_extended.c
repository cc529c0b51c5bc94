// error mapping-extended data
#include "mistake.h"

int main(void) {
  int *data = calloc(64, sizeof *data);
#pragma omp target data map(tofrom : data[0 : PICK(32, 64)])
#pragma omp target map(tofrom : data[0 : 64]) // AT
  data[63] = 1;
  CHECK(data[63] == 1);
}
