// error wrong-device data
#include "mistake.h"

int main(void) {
  int *data = calloc(64, sizeof *data);
#pragma omp target data map(tofrom : data[0 : 64]) device(1)
#pragma omp target device(PICK(0, 1))
  data[3] = 1; // AT
  CHECK(data[3] == 1);
}
