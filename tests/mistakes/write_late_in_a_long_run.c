// error out-of-bounds data
#include "mistake.h"

// By then launches run free, and the canaries catch it.
int main(void) {
  int *data = calloc(64, sizeof *data);
#pragma omp target data map(tofrom : data[1 : 60])
  for (int step = 0; step < 3000; step++) {
    int index = PICK(step == 2900 || step == 2950 ? 0 : 1, 1);
#pragma omp target // AT, unless it is caught in the act
    data[index] = step; // AT, if it is caught in the act
  }
  CHECK(data[1] == 2999);
}
