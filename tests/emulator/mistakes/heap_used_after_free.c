// error use-after-unmap -
#include "../../mistakes/mistake.h"

int main(int count, char **arguments) {
  int value = 0;
#pragma omp target map(from : value)
  {
    volatile int *volatile cell = malloc(count * sizeof *cell);
    *cell = 3;
    if (PICK(count, 0)) free((void *)cell);
    value = *cell; // AT
  }
  CHECK(value == 3);
}
