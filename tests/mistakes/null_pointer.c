// error device-crash -
#include "mistake.h"

int main(void) {
  int value = 0, *pointer = PICK(NULL, &value);
#pragma omp target map(pointer[0 : PICK(0, 1)])
  *pointer = 1; // AT
  CHECK(value == 1);
}
