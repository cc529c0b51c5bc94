// error freed-while-mapped old
#include "mistake.h"

int main(void) {
  int got = 0, *old = malloc(100 * sizeof *old);
  old[50] = 1;
#pragma omp target enter data map(to : old[0 : 100])
#pragma omp target exit data map(delete : old[0 : 100]) if (PICK(0, 1))
  free(old); // AT
  int *fresh = malloc(100 * sizeof *fresh);
  fresh[50] = 2;
#pragma omp target map(to : fresh[0 : 100]) map(from : got)
  got = fresh[50];
  CHECK(got == 2);
}
