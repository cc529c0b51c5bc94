// error runtime-error -
#include "mistake.h"

int main(void) {
  int value = 0;
#pragma omp target map(PICK(present, always), tofrom : value) // AT
  value = 1;
  CHECK(value == 1);
}
