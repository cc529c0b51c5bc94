// Under unified_shared_memory only `close` makes a device copy, and globals are the host's own.
#include "../../check.h"
#pragma omp requires unified_shared_memory
int global = 1;
#pragma omp declare target enter(global)
int main(void) {
  int shared[2] = {0}, copied[2] = {0};
  global = 5;
#pragma omp target map(present, to : shared) map(close, to : copied)
  shared[0] = copied[0] = global++;
  CHECK(shared[0] == 5 && copied[0] == 0 && global == 6);
}
