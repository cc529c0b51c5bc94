// warning results-overwritten data
#include "mistake.h"

int main(void) {
  int data[64] = {0};
#pragma omp target data map(tofrom : data)
  {
#pragma omp target
    data[9] = 1;
#pragma omp target update from(data) if (PICK(0, 1))
    data[0] = 2;
#pragma omp target update to(data) // AT
  }
  CHECK(data[9] == 1);
}
