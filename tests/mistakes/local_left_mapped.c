// warning freed-while-mapped local
#include "mistake.h"

__attribute__((noinline)) static void step(void) {
  int local[4096] = {0};
#pragma omp target enter data map(to : local) // AT
#ifdef FIXED
#pragma omp target exit data map(release : local)
#endif
}

int main(void) {
  step();
#pragma omp target
  ;
}
