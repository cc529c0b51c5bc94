// A strided update finds a `link` variable, though the compiler passes only a pointer to it.
// Compilers: 22 or later. Earlier ones send a strided section of one dimension as contiguous.
#include "../../check.h"

int a[8];
#pragma omp declare target link(a)

int main(void) {
#pragma omp target data map(to : a)
  {
#pragma omp target
    for (int i = 0; i < 8; i++) a[i] = 1;
#pragma omp target update from(a[1 : 3 : 2])
  }
  for (int i = 0; i < 8; i++) CHECK(a[i] == (i == 1 || i == 3 || i == 5));
}
