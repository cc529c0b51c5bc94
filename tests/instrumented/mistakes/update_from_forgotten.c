// warning stale-host-read error
#include "../../mistakes/mistake.h"

int main(void) {
  volatile double error = 1;
  int steps = 0;
#pragma omp target data map(to : error)
  do {
    error = 1;
#pragma omp target PICK(map(from : error), map(always, from : error))
    error = 1.0 / (2 << steps);
  } while (++steps < 20 && error > 0.1); // AT
  CHECK(steps == 4);
}
