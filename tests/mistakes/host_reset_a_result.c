// warning stale-read sum
#include "mistake.h"

int main(void) {
  int sum = 5;
#pragma omp target data map(tofrom : sum)
  for (int step = 0; step < 2; step++) {
#pragma omp target map(sum)
    sum += 10; // AT
#pragma omp target update from(sum) if (PICK(0, 1))
    sum = 0;
#pragma omp target update to(sum) if (PICK(0, 1))
  }
  CHECK(sum == 0);
}
