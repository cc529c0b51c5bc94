// A library that the program is linked with starts the GPU's driver before `main`. The exit
// handlers of that time run with their libraries' destructors, in the loader's order.
#include "../check.h"
#ifdef LIB
int twice(int x) {
#pragma omp target map(tofrom : x)
  x *= 2;
  return x;
}
#else
__attribute__((weak)) int twice(int);
int main(void) { CHECK(twice(21) == 42); }
#endif
