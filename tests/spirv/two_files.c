// A region calls a function, and uses a variable, of a static library.
#include <stdio.h>

#pragma omp begin declare target
extern long base;
long shifted(int);
#ifdef LIB
long base = 1L << 40;
long shifted(int x) { return base + x; }
#endif
#pragma omp end declare target

#ifndef LIB
int main(void) {
#pragma omp target
  printf("%s: %zu, %lld, %.1f%%\n", "on the device", sizeof base, (long long)shifted(1), 2.5);
}
#endif
