// Nothing in OpenMP ends the device data environment before the program's own destructor functions.
#include "../../check.h"
static int kept[4];
__attribute__((destructor)) static void last(void) {
#pragma omp target exit data map(from : kept)
  CHECK(kept[2] == 5);
  _Exit(0);
}
int main(void) {
#pragma omp target enter data map(to : kept)
#pragma omp target
  kept[2] = 5;
  return 1; // the destructor gives the verdict
}
