// warning results-discarded result
#include "mistake.h"

int main(void) {
  int result[64] = {0};
#pragma omp target map(PICK(to, tofrom) : result) // AT
  for (int i = 0; i < 64; i++) result[i] += i;
  CHECK(result[63] == 63);
}
