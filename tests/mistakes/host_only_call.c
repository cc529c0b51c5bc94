// warning host-only-call -
#include "mistake.h"

int main(void) {
  int is_set = 0, known = getenv("PATH") != 0;
#pragma omp target map(from : is_set)
  is_set = PICK(getenv("PATH") != 0, known); // AT
  if (is_set != known) return 1;
}
