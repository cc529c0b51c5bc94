// warning host-change-lost steps
#include "../../mistakes/mistake.h"

int main(void) {
  int steps = 0, values[8] = {0};
#pragma omp target data map(values) PICK(map(steps), ) // AT
  for (int k = 0; k < 3; k++) {
#pragma omp target
    values[1]++;
    steps++;
  }
  CHECK(steps == 3 && values[1] == 3);
}
