// warning unwritten-copy output
#include "mistake.h"

int main(void) {
  int output[64] = {[63] = 7};
#pragma omp target map(PICK(from, tofrom) : output) // AT
  for (int i = 0; i < 63; i++) output[i] = i;
  CHECK(output[63] == 7);
}
