// warning results-discarded result
#include "../../mistakes/mistake.h"

int main(void) {
  int result[64] = {0};
#pragma omp target map(PICK(to, tofrom) : result)
  for (int i = 0; i < 64; i++) result[i] = i;
  volatile int last = result[63]; // AT
  CHECK(last == 63);
}
