// error data-race largest
#include "../../mistakes/mistake.h"

int main(void) {
  int *largest = calloc(1, sizeof *largest);
#ifdef FIXED
#pragma omp target teams distribute parallel for map(largest[0:1]) reduction(max: largest[0:1])
#else
#pragma omp target teams distribute parallel for map(largest[0:1])
#endif
  for (int i = 1; i < 100; i++)
    if (i > largest[0]) largest[0] = i; // AT
  CHECK(*largest == 99);
}
