// error unwritten-read input
#include "mistake.h"

int main(void) {
  int input[64], sum = 0;
  for (int i = 0; i < 64; i++) input[i] = 3;
#pragma omp target map(PICK(alloc, to) : input) map(tofrom : sum)
  for (int i = 0; i < 64; i++)
    sum += input[i]; // AT
  CHECK(sum == 192);
}
